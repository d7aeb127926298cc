package tasktest

import (
	"testing"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/state"
)

// NewCatalog returns an empty catalog of backups that lasts as long as the test.
func NewCatalog(t testing.TB) recovery.Catalog {
	t.Helper()
	store, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	return recovery.NewCatalog(store)
}
