package admission

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maintd/maintd/tasks"
)

const (
	// connectPatience is how long work waits for a replica's run that has not reached its server.
	connectPatience = 3 * time.Second
	// standInPatience is how long punctual work waits for a replica's run that gets nothing done.
	standInPatience = 30 * time.Second
)

// turns orders the work of one job's runs on the replicas of a database.
type turns struct {
	directory Directory

	mu    sync.Mutex
	byJob map[string][]*Standing // whose slices are replaced, and never changed
}

func (t *turns) add(run *Standing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	job := run.terms.Job
	t.byJob[job] = append(slices.Clone(t.byJob[job]), run)
}

// remove returns the job's other runs.
func (t *turns) remove(run *Standing) []*Standing {
	t.mu.Lock()
	defer t.mu.Unlock()
	job := run.terms.Job
	others := slices.DeleteFunc(slices.Clone(t.byJob[job]), func(other *Standing) bool { return other == run })
	t.byJob[job] = others
	if len(others) == 0 {
		delete(t.byJob, job)
	}
	return others
}

func (t *turns) runsOf(job string) []*Standing {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byJob[job]
}

// awaited says for which run on another replica a table waits, or is empty.
func (t *turns) awaited(run *Standing, table *Table, now time.Time) string {
	if table.turn == nil {
		return ""
	}
	run.awaitsTurn.Store(true) // before the look, so that a run which ends meanwhile is not missed
	for _, other := range t.runsOf(run.terms.Job) {
		if other.terms.ID != run.terms.ID && t.goesBefore(other, table, now) {
			return fmt.Sprintf("run %d on %s has its turn first", other.terms.ID, other.terms.Server)
		}
	}
	return ""
}

// goesBefore reports whether a run is on one of the table's replicas, is
// getting on, and has or may get work of an earlier turn in its database.
func (t *turns) goesBefore(other *Standing, table *Table, now time.Time) bool {
	switch {
	case other.Stopping(),
		!t.isOnReplica(other, table, now),
		other.FindStandstill(now).Cause != NotHeld,
		other.Holds.Standstill().Cause == HeldByQueue,
		!other.Work.mayHaveWorkBefore(table.database, table.turn.order):
		return false
	case table.turn.order == tasks.Fallback && table.lane.policy.Punctual:
		lately := now.Add(-standInPatience)
		return other.terms.Started.After(lately) || other.Work.getsOn(table.database, lately)
	}
	return true
}

// isOnReplica gives a run that is still connecting a little time. A witness
// delays no backup, so it gives more, also where the login cannot list the replicas.
func (t *turns) isOnReplica(other *Standing, table *Table, now time.Time) bool {
	anywhere := table.turn.order == tasks.Witness && len(table.turn.replicas) == 0
	if server := other.reached.Load(); server != nil {
		isItsName := func(name string) bool { return strings.EqualFold(name, server.serverName) }
		return anywhere || slices.ContainsFunc(table.turn.replicas, isItsName)
	}
	waited := now.Sub(other.terms.Started)
	if table.turn.order == tasks.Witness {
		return waited < standInPatience && (anywhere || t.directory.MayBe(other.terms.Address, table.turn.replicas))
	}
	return waited < connectPatience && t.directory.Likely(other.terms.Address, table.turn.replicas)
}
