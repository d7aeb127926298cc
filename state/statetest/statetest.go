// Package statetest makes state directories for tests.
package statetest

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

const databaseFile = "maintd.db"

// Open owns a state directory for as long as the test lasts.
func Open(t testing.TB, dir string) *state.Store {
	t.Helper()
	store, err := state.Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// OpenReadOnly reads a state directory for as long as the test lasts.
func OpenReadOnly(t testing.TB, dir string) *state.Store {
	t.Helper()
	store, err := state.OpenReadOnly(dir)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// Format1 returns a directory that the first release might have left, with these facts and nothing else.
func Format1(t testing.TB, facts ...history.Fact) (dir string) {
	t.Helper()
	dir = t.TempDir()
	store, err := state.Open(dir)
	must(t, err)
	must(t, history.New(store).Record(facts...))
	tables, err := state.Column[string](store, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%backup%'")
	must(t, err)
	must(t, store.Close())
	for _, table := range tables {
		Exec(t, dir, "DROP TABLE "+table)
	}
	Exec(t, dir, "ALTER TABLE runs DROP COLUMN aborting")
	Exec(t, dir, "PRAGMA user_version = 1; VACUUM")
	return dir
}

// Unpack makes a state directory from a gzipped file.
func Unpack(t testing.TB, fixture, dir string) {
	t.Helper()
	zipped, err := os.ReadFile(fixture)
	must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(zipped))
	must(t, err)
	content, err := io.ReadAll(reader)
	must(t, err)
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, databaseFile), content, 0o600))
}

// Exec runs a statement on a directory's file, and leaves its format as it is.
func Exec(t testing.TB, dir, statement string, args ...any) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseFile))
	must(t, err)
	_, err = db.Exec(statement, args...)
	must(t, errors.Join(err, db.Close()))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
