package state

import (
	"database/sql"
	"strings"
)

// Tx is one Write's part of a transaction, valid until its function returns.
//
// Each distinct query is prepared once and kept, so values belong in the
// arguments, never in the text. Store times as Unix integers.
type Tx struct {
	writer      *writer
	scope       scope
	afterCommit []func()
}

// scope says how a Tx's statements can be undone.
type scope int

const (
	noStatements scope = iota
	wholeTransaction
	savepoint
)

// Exec runs one statement.
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) {
	statement, err := tx.prepare(query)
	if err != nil {
		return nil, err
	}
	result, err := statement.Exec(args...)
	return result, tx.writer.check(err)
}

// QueryRow runs a query for at most one row.
func (tx *Tx) QueryRow(query string, args ...any) Row {
	statement, err := tx.prepare(query)
	if err != nil {
		return Row{err: err}
	}
	return Row{writer: tx.writer, row: statement.QueryRow(args...)}
}

// Row is the result of QueryRow.
type Row struct {
	writer *writer
	row    *sql.Row
	err    error
}

// Scan is sql.Row's Scan: it returns sql.ErrNoRows if there was no row.
func (r Row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	return r.writer.check(r.row.Scan(dest...))
}

// AfterCommit calls hook once this Tx is durable, before Write returns, and
// never if it is undone. Hooks run in order on the writer's goroutine: they
// must not block or call Write.
func (tx *Tx) AfterCommit(hook func()) {
	tx.afterCommit = append(tx.afterCommit, hook)
}

// Fail stops the store as a failed commit would. It is for a write that may
// not be lost and cannot be made.
func (tx *Tx) Fail(err error) { tx.writer.fail(err) }

// prepare opens the transaction, or a savepoint in it, at the first statement.
func (tx *Tx) prepare(query string) (*sql.Stmt, error) {
	if w := tx.writer; tx.scope == noStatements && w.begun {
		tx.scope = savepoint
		w.control("SAVEPOINT write")
	} else if tx.scope == noStatements {
		tx.scope = wholeTransaction
		w.begun = true
		w.control("BEGIN IMMEDIATE")
	}
	return tx.writer.prepare(query)
}

func (tx *Tx) keep() {
	if tx.scope == savepoint {
		tx.writer.control("RELEASE write")
	}
}

func (tx *Tx) undo() {
	switch w := tx.writer; tx.scope {
	case wholeTransaction:
		w.control("ROLLBACK")
		w.begun = w.failure != nil
	case savepoint:
		w.control("ROLLBACK TO write")
		w.control("RELEASE write")
	}
}

// trimStatement lets the driver keep the plan, which it does only if nothing
// follows the statement.
func trimStatement(query string) string { return strings.TrimRight(query, "; \t\r\n") }
