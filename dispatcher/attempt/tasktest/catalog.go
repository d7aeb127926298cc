package tasktest

import (
	"testing"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/state/statetest"
)

// NewCatalog returns an empty catalog of backups that lasts as long as the test.
func NewCatalog(t testing.TB) recovery.Catalog {
	return recovery.NewCatalog(statetest.Open(t, t.TempDir()))
}
