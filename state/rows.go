package state

import "database/sql"

// Source is what a query reads: a *Store for what has been committed, or a *Tx.
type Source interface {
	query(text string, args []any) (*sql.Rows, error)
	explain(error) error
}

// Query reads all rows of a SELECT. fields lists where each column of a row
// goes. No rows give an empty slice, so that JSON shows a list.
func Query[T any](from Source, text string, fields func(*T) []any, args ...any) ([]T, error) {
	all := []T{}
	err := Each(from, text, fields, func(row T) { all = append(all, row) }, args...)
	return all, err
}

// Column is Query for a SELECT of one column.
func Column[T any](from Source, text string, args ...any) ([]T, error) {
	return Query(from, text, func(value *T) []any { return []any{value} }, args...)
}

// Each is Query for rows that need not be in memory all at once.
func Each[T any](from Source, text string, fields func(*T) []any, visit func(T), args ...any) error {
	rows, err := from.query(text, args)
	if err != nil {
		return from.explain(err)
	}
	defer rows.Close()
	var row, empty T
	for rows.Next() {
		row = empty
		if err := rows.Scan(fields(&row)...); err != nil {
			return from.explain(err)
		}
		visit(row)
	}
	return from.explain(rows.Err())
}

func (s *Store) query(text string, args []any) (*sql.Rows, error) {
	return s.readers.Query(text, args...)
}

func (s *Store) explain(err error) error { return s.Explain(err) }

func (tx *Tx) query(text string, args []any) (*sql.Rows, error) {
	statement, err := tx.prepare(text)
	if err != nil {
		return nil, err
	}
	return statement.Query(args...)
}

// explain fails the store on a fault of the file, and that failure has the advice.
func (tx *Tx) explain(err error) error { return tx.writer.check(err) }
