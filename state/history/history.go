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

// Store returns the store that it reads.
func (l Log) Store() *state.Store { return l.store }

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

// storedTime scans what micros stored.
type storedTime struct{ into *time.Time }

func (s storedTime) Scan(column any) error {
	n, ok := column.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", column)
	}
	if n != 0 {
		*s.into = time.UnixMicro(n)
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
