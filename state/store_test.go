package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/maintd/maintd/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns an owned store with a table "numbers".
func open(t *testing.T, dir string) *state.Store {
	t.Helper()
	s, err := state.Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	must(t, exec(s, "CREATE TABLE IF NOT EXISTS numbers (n INTEGER PRIMARY KEY, filler BLOB);\n"))
	return s
}

func exec(s *state.Store, query string, args ...any) error {
	return s.Write(func(tx *state.Tx) error {
		_, err := tx.Exec(query, args...)
		return err
	})
}

const insert = "INSERT INTO numbers (n) VALUES (?)"

func numbers(t *testing.T, s *state.Store) []int {
	t.Helper()
	all, err := state.Column[int](s, "SELECT n FROM numbers ORDER BY n")
	must(t, err)
	return all
}

func TestOneOwnerManyReaders(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a #1 100% ü")
	if _, err := state.OpenReadOnly(dir); !errors.Is(err, state.ErrNoState) {
		t.Fatalf("reading an unused directory: %v", err)
	}
	owner := open(t, dir)
	must(t, exec(owner, insert, 1))
	_, err := state.Open(dir)
	if !errors.Is(err, state.ErrLocked) {
		t.Fatalf("second owner: %v", err)
	}
	for _, when := range []string{"with an owner", "without"} {
		reader, err := state.OpenReadOnly(dir)
		must(t, err)
		if got := numbers(t, reader); !slices.Equal(got, []int{1}) {
			t.Errorf("%s: read %v", when, got)
		}
		if _, err := reader.DB().Exec(insert, 2); err == nil || exec(reader, insert, 2) == nil {
			t.Errorf("%s: a reader could write", when)
		}
		must(t, reader.Close())
		must(t, owner.Close())
	}
	if err := exec(owner, insert, 3); !errors.Is(err, state.ErrClosed) {
		t.Errorf("write after Close: %v", err)
	}
	must(t, exec(open(t, dir), insert, 3))
}

func TestCommitsAreSyncedToTheLog(t *testing.T) {
	var mode string
	var synchronous int
	must(t, open(t, t.TempDir()).Write(func(tx *state.Tx) error {
		return tx.QueryRow("SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous)
	}))
	if mode != "wal" || synchronous != 2 {
		t.Errorf("journal_mode %s, synchronous %d", mode, synchronous)
	}
}

func TestWaitingWritesShareACommitAndFailAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		refused := errors.New("refused")
		gate := make(chan struct{})
		var ran int
		var hooks []int
		var writers sync.WaitGroup
		for n := range 6 {
			writers.Go(func() {
				err := s.Write(func(tx *state.Tx) error {
					<-gate
					ran++
					tx.AfterCommit(func() { hooks = append(hooks, ran) })
					if _, err := tx.Exec(insert, n); err != nil || n%2 == 1 {
						return err
					}
					return refused
				})
				if errors.Is(err, refused) != (n%2 == 0) {
					t.Errorf("write %d: %v", n, err)
				}
			})
			synctest.Wait()
		}
		close(gate)
		writers.Wait()
		if got := numbers(t, s); !slices.Equal(got, []int{1, 3, 5}) {
			t.Errorf("kept %v", got)
		}
		if !slices.Equal(hooks, []int{6, 6, 6}) {
			t.Errorf("writes run when each hook was called: %v, want one commit after all 6", hooks)
		}
	})
}

func TestRefusedStatementLeavesTheStoreWorking(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, exec(s, insert, 1))
	if exec(s, insert, 1) == nil || exec(s, "not SQL") == nil {
		t.Error("a bad statement passed")
	}
	must(t, exec(s, insert, 2))
}

func TestFilesStayBounded(t *testing.T) {
	s := open(t, t.TempDir())
	for range 12 {
		must(t, exec(s, "INSERT INTO numbers VALUES (1, zeroblob(2000000))"))
		must(t, exec(s, "DELETE FROM numbers"))
	}
	for _, name := range []string{"maintd.db", "maintd.db-wal"} {
		info, err := os.Stat(filepath.Join(s.Dir(), name))
		must(t, err)
		if info.Size() > 8<<20 {
			t.Errorf("%s has grown to %d bytes", name, info.Size())
		}
	}
}

func TestPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists instead")
	}
	for other, want := range map[string]os.FileMode{"maintd.db": 0o700, "someone-elses-file": 0o755} {
		dir := t.TempDir()
		must(t, os.Chmod(dir, 0o755))
		must(t, os.WriteFile(filepath.Join(dir, other), nil, 0o644))
		open(t, dir)
		for name, want := range map[string]os.FileMode{
			".": want, "maintd.db": 0o600, "maintd.db-wal": 0o600, "maintd.db-shm": 0o600, "maintd.lock": 0o600,
		} {
			info, err := os.Stat(filepath.Join(dir, name))
			must(t, err)
			if got := info.Mode().Perm(); got != want {
				t.Errorf("beside %s: %s has mode %o, want %o", other, name, got, want)
			}
		}
	}
}

func TestDefaultDir(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the XDG rules are for Linux")
	}
	t.Setenv("HOME", "/home/dba")
	for xdg, want := range map[string]string{"": "/home/dba/.local/state/maintd", "/srv": "/srv/maintd"} {
		t.Setenv("XDG_STATE_HOME", xdg)
		if got, err := state.DefaultDir(); got != want || err != nil {
			t.Errorf("XDG_STATE_HOME=%q: %q, %v", xdg, got, err)
		}
	}
}
