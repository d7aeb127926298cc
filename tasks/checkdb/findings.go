package checkdb

import (
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/tasks"
)

// Findings tells the health of a database what the checks on record have found.
func Findings(memory tasks.Memory) health.Checks {
	return func(of recovery.Key) (lastGood time.Time, corrupt bool, err error) {
		lastGood, err = LastGood(memory, of.Instance, of.Database)
		if err != nil {
			return time.Time{}, false, err
		}
		damage, err := memory.Recall(of.Instance, of.Database, tasks.Corruption)
		return lastGood, len(damage) > 0, err
	}
}
