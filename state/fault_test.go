package state_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/maintd/maintd/state"
)

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error %v does not say %q", err, part)
		}
	}
}

func TestFaultsWhileRunningAreFinal(t *testing.T) {
	pragma := func(setting string) func(*state.Store) error {
		return func(s *state.Store) error { return exec(s, "PRAGMA "+setting) }
	}
	remove := func(name string) func(*state.Store) error {
		return func(s *state.Store) error { return os.RemoveAll(filepath.Join(s.Dir(), name)) }
	}
	for name, fault := range map[string]struct {
		cause   func(*state.Store) error
		message string
		unlinks bool
	}{
		"full disk":         {pragma("max_page_count = 1"), "free some space", false},
		"directory deleted": {remove("."), "maintd.db was deleted or replaced", true},
		"log deleted":       {remove("maintd.db-wal"), "maintd.db-wal was deleted", true},
		"lock deleted":      {remove("maintd.lock"), "maintd.lock was deleted", true},
		"file replaced": {func(s *state.Store) error {
			other := filepath.Join(s.Dir(), "other")
			return errors.Join(os.WriteFile(other, nil, 0o600), os.Rename(other, filepath.Join(s.Dir(), "maintd.db")))
		}, "maintd.db was deleted or replaced", true},
		"read-only": {func(s *state.Store) error {
			return s.Write(func(tx *state.Tx) error {
				_, err := tx.Exec("PRAGMA query_only = 1")
				return err
			})
		}, "make it writable", false},
	} {
		t.Run(name, func(t *testing.T) {
			if fault.unlinks && runtime.GOOS == "windows" {
				t.Skip("Windows does not delete open files")
			}
			s := open(t, filepath.Join(t.TempDir(), "state"))
			must(t, fault.cause(s))
			must(t, s.Err())
			first := s.Write(func(tx *state.Tx) error {
				tx.AfterCommit(func() { t.Error("a hook ran") })
				_, _ = tx.Exec("INSERT INTO numbers VALUES (1, zeroblob(100000))")
				return nil // swallowing the error must not hide the fault
			})
			wantMessage(t, first, s.Dir(), fault.message)
			<-s.Failed()
			later := s.Write(func(*state.Tx) error {
				t.Error("a write ran after the failure")
				return nil
			})
			if !errors.Is(later, first) || !errors.Is(s.Err(), first) {
				t.Errorf("later: %v; Err: %v", later, s.Err())
			}
		})
	}
}

func TestFailedOwnerLeavesItsSuccessorAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not delete open files")
	}
	dir := filepath.Join(t.TempDir(), "state")
	old := open(t, dir)
	must(t, os.RemoveAll(dir))
	successor := open(t, dir)
	wantMessage(t, exec(old, insert, 1), "deleted or replaced")
	must(t, old.Close())
	must(t, exec(successor, insert, 2))
}

func TestUnusableFilesAreRefusedAndKept(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Close())
	good, err := os.ReadFile(filepath.Join(s.Dir(), "maintd.db"))
	must(t, err)
	newer := bytes.Clone(good)
	newer[63] = 99 // the low byte of user_version

	for name, file := range map[string]struct {
		content []byte
		message string
	}{
		"not a database": {bytes.Repeat([]byte("text\n"), 1000), "is damaged: restore"},
		"cut short":      {good[:len(good)/2], "is damaged: restore"},
		"newer":          {newer, "format 99; this one knows up to"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "maintd.db")
			must(t, os.WriteFile(path, file.content, 0o600))
			for _, open := range []func(string) (*state.Store, error){state.Open, state.OpenReadOnly, state.Open} {
				_, err := open(dir)
				wantMessage(t, err, dir, file.message)
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(after, file.content) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestUnusableDirectories(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the errors are those of Unix")
	}
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	_, err := state.Open(file)
	wantMessage(t, err, file, "give --state a directory")

	if os.Geteuid() != 0 { // root writes anywhere
		dir := t.TempDir()
		must(t, os.Chmod(dir, 0o500))
		_, err = state.Open(dir)
		wantMessage(t, err, dir, "make it writable")
	}
}
