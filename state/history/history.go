// Package history records what ran: runs, their steps and events, which are
// pruned by age, and facts, which are not. Functions that write take the
// caller's transaction; a Log reads.
package history

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/state"
)

// Log reads the history of a store, which may be read-only.
type Log struct {
	store *state.Store
}

// New returns the store's history.
func New(store *state.Store) Log { return Log{store} }

// query reads all rows; fields lists where each column of one goes.
func query[Row any](l Log, text string, fields func(*Row) []any, args ...any) ([]Row, error) {
	all := []Row{}
	err := each(l, text, fields, func(row Row) { all = append(all, row) }, args...)
	return all, err
}

func each[Row any](l Log, text string, fields func(*Row) []any, visit func(Row), args ...any) error {
	rows, err := l.store.DB().Query(text, args...)
	if err != nil {
		return l.store.Explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		var row Row
		if err := rows.Scan(fields(&row)...); err != nil {
			return l.store.Explain(err)
		}
		visit(row)
	}
	return l.store.Explain(rows.Err())
}

func exec(tx *state.Tx, text string, args ...any) error {
	_, err := tx.Exec(text, args...)
	return err
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// instant scans what micros stored.
type instant struct{ into *time.Time }

func (i instant) Scan(column any) error {
	n, ok := column.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", column)
	}
	if n != 0 {
		*i.into = time.UnixMicro(n)
	}
	return nil
}

// conditions builds a WHERE clause from the parts of a filter that are set.
type conditions struct {
	text string
	args []any
}

func (c *conditions) add(set bool, condition string, args ...any) {
	if set {
		c.text += " AND " + condition
		c.args = append(c.args, args...)
	}
}
