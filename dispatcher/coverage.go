package dispatcher

import (
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// This file holds the rule of success: a run succeeds only if each database
// that it covers was done, needed nothing, or is shown to have been done by
// another replica. So work that an error prevented is never a skip, unless its
// object is gone; and the heartbeat and the alarms count only whole runs.

// outcomeOf says what becomes of work that an error has ended for good.
func outcomeOf(err error) history.Outcome {
	switch sqlserver.Classify(err) {
	case sqlserver.Vanished:
		return history.Skipped
	case sqlserver.Unavailable: // it was needed a moment ago, before a failover or a change of state
		return history.Deferred
	}
	return history.Failed
}

// unplanned stands for the plan of a database whose catalog could not be read.
func unplanned(err error) tasks.Plan {
	outcome := outcomeOf(err)
	return tasks.Plan{Skips: []tasks.Skip{{Reason: err.Error(), Fails: outcome == history.Failed, Defers: outcome == history.Deferred}}}
}

func outcomeOfSkip(skip tasks.Skip) history.Outcome {
	switch {
	case skip.Fails:
		return history.Failed
	case skip.Defers:
		return history.Deferred
	}
	return history.Skipped
}

// covered lists the databases that the run answers for to the alarms, or is nil.
func (r *Run) covered() []history.Selected {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	if _, protects := r.request.Job.Task.(tasks.Protector); !protects || !r.enlisted || !r.record.Whole() {
		return nil
	}
	databases := []history.Selected{}
	for _, db := range r.dbs {
		databases = append(databases, history.Selected{Name: db.db.Name, NeedsLog: db.db.NeedsLogBackups()})
	}
	return databases
}
