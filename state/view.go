package state

import (
	"context"
	"database/sql"
	"errors"
)

// View calls read with one unchanging view of the tables that conversions fill.
// As in a Tx, values belong in the arguments of a query, never in its text.
//
// A reader may not migrate the file, which an older maintd may still own. Until
// an owner has, read sees a copy of the facts in memory, converted at the first call.
func (s *Store) View(read func(Source) error) error {
	db, err := s.current()
	if err != nil {
		return s.Explain(err)
	}
	tx, err := db.Begin()
	if err != nil {
		return s.Explain(err)
	}
	v := &view{Store: s, tx: tx}
	defer v.end(db)
	return read(v)
}

// view keeps the plans of its queries for later views, since a plan costs more than a small read.
type view struct {
	*Store
	tx *sql.Tx
	// unprepared are its queries that have no plan yet.
	unprepared []string
}

func (v *view) query(text string, args []any) (*sql.Rows, error) {
	if statement, ok := v.prepared.Load(text); ok {
		return v.tx.Stmt(statement.(*sql.Stmt)).Query(args...)
	}
	v.unprepared = append(v.unprepared, text)
	return v.tx.Query(text, args...)
}

// end prepares only once the transaction is over, as that takes a connection too.
func (v *view) end(db *sql.DB) {
	_ = v.tx.Rollback() // nothing was written
	for _, text := range v.unprepared {
		if statement, err := db.Prepare(text); err == nil {
			v.prepared.Store(text, statement) // closing db closes it
		}
	}
}

// current returns a database in the current format.
func (s *Store) current() (*sql.DB, error) {
	if !s.outdated {
		return s.readers, nil
	}
	s.convertOnce.Do(func() { s.converted, s.convertErr = convertInMemory(context.Background(), s.dir) })
	if s.converted == nil {
		return s.readers, s.convertErr
	}
	return s.converted, nil
}

// convertInMemory returns nil if an owner has migrated the file since it was opened.
func convertInMemory(ctx context.Context, dir string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file::memory:?_pragma=busy_timeout(5000)&_pragma=temp_store(MEMORY)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // another connection would have another, empty database
	w := &writer{dir: dir, db: db, statements: map[string]*sql.Stmt{}, failed: make(chan struct{})}
	converted, err := w.convertCopy(ctx)
	err = errors.Join(err, w.release())
	if err != nil || !converted {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// convertCopy copies the facts from the file into the writer's own database, and migrates that.
func (w *writer) convertCopy(ctx context.Context) (converted bool, err error) {
	w.conn, err = w.db.Conn(ctx)
	if err != nil {
		return false, err
	}
	if err := runScripts(ctx, w.conn, 1); err != nil {
		return false, err
	}
	if _, err := w.conn.ExecContext(ctx, "ATTACH ? AS file", addressOf(w.dir, "mode=ro")); err != nil {
		return false, err
	}
	if _, err := w.conn.ExecContext(ctx, "INSERT INTO main.facts SELECT * FROM file.facts"); err != nil {
		return false, err
	}
	// If the file is still outdated now, it was so while it was copied.
	var version int
	if err := w.conn.QueryRowContext(ctx, "PRAGMA file.user_version").Scan(&version); err != nil || version >= format {
		return false, err
	}
	if _, err := w.conn.ExecContext(ctx, "DETACH file"); err != nil {
		return false, err
	}
	return true, w.migrate(ctx, version)
}
