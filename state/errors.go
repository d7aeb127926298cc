package state

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

var (
	// ErrNoState is wrapped by OpenReadOnly for a directory never used.
	ErrNoState = errors.New("nothing has run here yet")

	// ErrLocked is wrapped by Open for a directory that another process owns.
	ErrLocked = errors.New("another maintd owns it; wait for that one to end, or use another --state")

	// ErrClosed is returned by Write after Close.
	ErrClosed = errors.New("the state directory is closed")

	errReadOnly = errors.New("the state directory was opened for reading only")
	errDamaged  = errors.New("the check of its pages failed")
	errMoved    = errors.New("was deleted or replaced while maintd was running")
)

// Explain adds the directory, and the next step where one is known, to an
// error from a query on DB. It returns nil for nil.
func (s *Store) Explain(err error) error { return explain(s.dir, err) }

// Verify reads the whole file, to find damage that no query has met yet.
func (s *Store) Verify() error {
	var verdict string
	err := s.readers.QueryRow("PRAGMA quick_check(1)").Scan(&verdict)
	if err == nil && verdict != "ok" {
		err = fmt.Errorf("%w: %s", errDamaged, verdict)
	}
	return s.Explain(err)
}

func explain(dir string, err error) error {
	if err == nil {
		return nil
	}
	if advice := adviceFor(err); advice != "" {
		return fmt.Errorf("state directory %s: %w; %s", dir, err, advice)
	}
	return fmt.Errorf("state directory %s: %w", dir, err)
}

// adviceFor returns the next step for a fault of the files or the disk, and ""
// for any other error.
func adviceFor(err error) string {
	switch code := resultCode(err); {
	case code == sqlite3.SQLITE_FULL, errors.Is(err, syscall.ENOSPC):
		return "the disk is full: free some space, then start maintd again"
	case code == sqlite3.SQLITE_CORRUPT, code == sqlite3.SQLITE_NOTADB, errors.Is(err, errDamaged):
		return databaseFile + " is damaged: restore the directory from a copy, or move it aside to start " +
			"afresh (history is lost, and backup files written so far will no longer expire)"
	case code == sqlite3.SQLITE_READONLY, code == sqlite3.SQLITE_CANTOPEN, code == sqlite3.SQLITE_PERM,
		errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return "it is read-only or belongs to another user: run maintd as its owner, make it writable, or use another --state"
	case code == sqlite3.SQLITE_IOERR:
		return "check the disk, its free space and quotas, then start maintd again"
	case code == sqlite3.SQLITE_BUSY:
		return "another program is writing to " + databaseFile + ": close it, then start maintd again"
	case errors.Is(err, errMoved):
		return "put the directory back if you can, then start maintd again"
	case errors.Is(err, syscall.ENOTDIR):
		return "give --state a directory"
	}
	return ""
}

// isFault tells a fault of the file from a refused statement, such as one that
// breaks a constraint.
func isFault(err error) bool {
	return err != nil && resultCode(err) != sqlite3.SQLITE_OK && adviceFor(err) != ""
}

func resultCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff // without the extended part
	}
	return sqlite3.SQLITE_OK
}
