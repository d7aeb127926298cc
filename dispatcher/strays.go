package dispatcher

import (
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// stray is a lost session that may still be at work, though its reader and its
// table are given up: its run stopped while the server was out of reach.
type stray struct {
	session  *sqlserver.Session
	database string
}

func (a *attempt) addStray(s *sqlserver.Session) {
	a.d.mu.Lock()
	defer a.d.mu.Unlock()
	a.d.strays[a.table.lane.name] = append(a.d.strays[a.table.lane.name], stray{s, a.table.Database})
}

// endStrays returns nil once no stray can share the lane with this step. A run
// that starts later sweeps them away by itself; this is for those under way.
func (a *attempt) endStrays() error {
	lane := a.table.lane.name
	a.d.mu.Lock()
	strays := slices.Clone(a.d.strays[lane])
	a.d.mu.Unlock()
	for _, s := range strays {
		if a.table.lane.queue == tasks.LogBackups && s.database != a.table.Database {
			continue // one database's trouble does not stop the others' log backups
		}
		err := a.pool.End(a.ctx, s.session, sqlserver.Ending{Report: a.showLingering(a.reader), Hurried: true})
		if err != nil && !errors.Is(err, sqlserver.ErrBlind) && !sqlserver.Has(err, sqlserver.CannotOpenDatabase) {
			return fmt.Errorf("end session %d, which an earlier step left: %w", s.session.ID, err)
		}
		a.d.mu.Lock()
		a.d.strays[lane] = slices.DeleteFunc(a.d.strays[lane], func(other stray) bool { return other == s })
		a.reader.Lingering = nil
		a.d.mu.Unlock()
	}
	return nil
}
