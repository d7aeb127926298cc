// Package state is maintd's SQLite file: the owner's lock, the migrations and
// the one writer through which every change is committed.
package state

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

const (
	readerSettings = "mode=ro&_pragma=busy_timeout(5000)"

	// Freed pages are reused and the log is cut back after a large
	// transaction, so the files never outgrow the most they have had to hold.
	writerSettings = "mode=rw&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)" +
		"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)" +
		"&_pragma=journal_size_limit(16777216)&_pragma=temp_store(MEMORY)&_pragma=cache_size(-8192)"
)

// Store is an open state directory. It is safe for concurrent use.
type Store struct {
	dir     string
	readers *sql.DB

	// Nil in a read-only store.
	lock   *flock.Flock
	writer *writer

	// prepared holds the *sql.Stmt of each query that a View has run.
	prepared sync.Map

	// outdated is set in a read-only store whose file had an older format. See View.
	outdated    bool
	convertOnce sync.Once
	converted   *sql.DB
	convertErr  error

	closeOnce sync.Once
	closeErr  error
}

// Open makes the caller the owner of dir, creating and migrating it as needed.
// It returns an error that wraps ErrLocked if the directory has an owner already.
func Open(dir string) (*Store, error) { return open(dir, (*Store).own) }

// OpenReadOnly opens dir for queries, whether or not it has an owner. It
// returns an error that wraps ErrNoState if no owner has ever set it up.
func OpenReadOnly(dir string) (*Store, error) { return open(dir, (*Store).visit) }

func open(dir string, enter func(*Store) error) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir}
	if err := enter(s); err != nil {
		_ = s.Close()
		return nil, s.Explain(err)
	}
	return s, nil
}

func (s *Store) own() (err error) {
	files, err := makePrivateDir(s.dir)
	if err != nil {
		return err
	}
	s.lock, err = tryLock(filepath.Join(s.dir, lockFile))
	if err != nil {
		return err
	}
	if err := makePrivateFiles(s.dir, files); err != nil {
		return err
	}
	s.writer, err = startWriter(s.dir)
	if err != nil {
		return err
	}
	s.readers, err = openDatabase(s.dir, readerSettings)
	return err
}

func (s *Store) visit() (err error) {
	if _, err := os.Stat(filepath.Join(s.dir, databaseFile)); errors.Is(err, fs.ErrNotExist) {
		return ErrNoState
	} else if err != nil {
		return err
	}
	s.readers, err = openDatabase(s.dir, readerSettings)
	if err != nil {
		return err
	}
	version, err := readFormat(context.Background(), s.readers)
	if err == nil && version == 0 {
		return ErrNoState
	}
	s.outdated = version < format
	return err
}

func addressOf(dir, settings string) string {
	// The leading slash is for Windows, whose paths start with a drive letter.
	path := "/" + strings.TrimPrefix(filepath.ToSlash(filepath.Join(dir, databaseFile)), "/")
	address := url.URL{Scheme: "file", Path: path, RawQuery: settings}
	return address.String()
}

func openDatabase(dir, settings string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", addressOf(dir, settings))
	if err == nil {
		db.SetMaxOpenConns(8) // each has a cache and a schema of its own, and a fleet's runs read at once
	}
	return db, err
}

// Dir returns the absolute path of the state directory.
func (s *Store) Dir() string { return s.dir }

// DB returns a read-only handle that sees what has been committed and never
// waits for the writer. The Store closes it.
func (s *Store) DB() *sql.DB { return s.readers }

// Write runs fn in a transaction and returns once that is durable. Concurrent
// calls share one commit; an error from fn undoes only what fn did.
//
// All functions run one at a time on the writer's goroutine, so fn must not
// block or call Write. One that runs no statement costs no commit.
func (s *Store) Write(fn func(*Tx) error) error {
	if s.writer == nil {
		return errReadOnly
	}
	return s.writer.submit(fn)
}

// Check fails the store if its files have been deleted or replaced, which
// otherwise shows only at the next commit.
func (s *Store) Check() {
	_ = s.Write(func(*Tx) error { // Failed says what came of it
		s.writer.checkFiles()
		return nil
	})
}

// Failed is closed when the file could not be written. That is final: every
// later Write returns Err.
func (s *Store) Failed() <-chan struct{} {
	if s.writer == nil {
		return nil
	}
	return s.writer.failed
}

// Err returns why the store failed and what to do about it, or nil.
func (s *Store) Err() error {
	select {
	case <-s.Failed():
		return s.writer.failure
	default:
		return nil
	}
}

// Close waits for the commit in progress and gives up ownership. Closing twice
// is safe.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		// The last connection to close folds the log into the file, which only
		// the writer can do.
		if s.readers != nil {
			s.closeErr = s.readers.Close()
		}
		if s.converted != nil {
			s.closeErr = errors.Join(s.closeErr, s.converted.Close())
		}
		if s.writer != nil {
			s.closeErr = errors.Join(s.closeErr, s.writer.stop())
		}
		if s.lock != nil {
			s.closeErr = errors.Join(s.closeErr, s.lock.Unlock())
		}
	})
	return s.closeErr
}
