// Package recovery knows a database's backups: the catalog of those that maintd
// took, where their files are, and what can be restored from them.
package recovery

import "github.com/maintd/maintd/state"

// Catalog is maintd's record of its backups. The zero Catalog is empty.
type Catalog struct {
	store *state.Store
}

// NewCatalog returns the catalog in a store, which may be read-only.
func NewCatalog(store *state.Store) Catalog { return Catalog{store} }

// Change is one edit of the catalog. It travels as JSON in a step's result.
type Change struct{}

// Changes are made in order.
type Changes []Change

// Save makes the changes in the caller's transaction.
func (c Changes) Save(*state.Tx) error { return nil }

// Save returns once the changes are on disk.
func (c Catalog) Save(changes ...Change) error { return c.store.Write(Changes(changes).Save) }
