package option

import (
	"context"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Table holds the options that can be set table by table.
type Table struct {
	MaxDOP      int            `yaml:"maxdop" help:"The most cores that one statement may use. 0 leaves it to the server's and the database's setting."`
	LockTimeout value.Duration `yaml:"lock_timeout" help:"How long a statement waits for a lock before it gives way and is tried again later."`
	Delay       value.Duration `yaml:"delay" help:"A pause that a reader takes after each statement that changes something."`
	MSShipped   bool           `yaml:"ms_shipped" help:"Also work on objects that Microsoft ships, such as msdb's and replication's tables."`
}

// maxDOP is the highest MAXDOP that a statement accepts.
const maxDOP = 64

// DefaultTable waits for locks as long as any other session of maintd.
func DefaultTable() Table { return Table{LockTimeout: value.Duration(sqlserver.LockTimeout)} }

// CheckTable validates the options.
func (t *Table) CheckTable(p tasks.Problems) {
	p.Between("maxdop", int64(t.MaxDOP), 0, maxDOP)
	if t.LockTimeout > value.Duration(7*24*time.Hour) {
		p.Addf("lock_timeout", "%s is too long; the most is 7d", t.LockTimeout)
	}
}

// MaxCores is the lower of the option and the database's own MAXDOP.
func (t *Table) MaxCores(databaseMaxDOP int) int {
	cores := maxDOP
	for _, limit := range []int{t.MaxDOP, databaseMaxDOP} {
		if limit > 0 {
			cores = min(cores, limit)
		}
	}
	return cores
}

// SetLockTimeout applies the option, lengthened by extra, to a step's session.
func (t *Table) SetLockTimeout(ctx context.Context, s *sqlserver.Session, extra time.Duration) error {
	if timeout := time.Duration(t.LockTimeout) + extra; timeout != sqlserver.LockTimeout {
		return s.SetLockTimeout(ctx, timeout)
	}
	return nil
}

// Pause adds the delay to the result of a step that did its work.
func (t *Table) Pause(result tasks.Result, err error) (tasks.Result, error) {
	if result.Skipped == "" {
		result.Delay = time.Duration(t.Delay)
	}
	return result, err
}
