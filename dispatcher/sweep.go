package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// briefSweep is how long a backup waits for sessions that it has killed. They do
// no more work, and what is left of them is swept by a later run.
const briefSweep = 3 * time.Second

// sweepFirst ends the sessions that earlier runs left on the server. A backup
// does not wait for other work to roll back: it comes to that at its end.
// Nothing that goes wrong here keeps a log backup from starting.
func (r *Run) sweepFirst() error {
	due := func(old history.Run) bool { return r.queue == tasks.Maintenance || old.Task == r.job.TaskName }
	if r.queue == tasks.LogBackups {
		r.sweepBriefly(due)
		return nil
	}
	return r.sweepPredecessors(due, time.Time{})
}

func (r *Run) sweepBriefly(due func(history.Run) bool) {
	if err := r.sweepPredecessors(due, time.Now().Add(briefSweep)); err != nil {
		r.warn("a session of an earlier run may still be on the server: " + err.Error())
	}
}

// sweepPredecessors waits for rollbacks until a time or, if that is zero, to their end.
func (r *Run) sweepPredecessors(due func(history.Run) bool, until time.Time) error {
	unswept, err := r.d.history.Unswept()
	var rollingBack error
	for _, old := range unswept {
		if err != nil || old.Instance != r.instance || !due(old) {
			continue
		}
		err = r.d.sweep(r.ctx, r.job, old, sqlserver.Ending{Report: r.setLingering, Until: until})
		if errors.Is(err, sqlserver.ErrNotEnded) {
			rollingBack, err = fmt.Errorf("run %d: %w", old.ID, err), nil
			continue
		}
		if errors.Is(err, sqlserver.ErrBlind) || errors.Is(err, sqlserver.ErrUnkillable) {
			r.warn(fmt.Sprintf("run %d may have left a session on the server: %v", old.ID, err))
			err = nil
		}
		if err == nil {
			err = r.d.store.Write(func(tx *state.Tx) error { return history.MarkSwept(tx, old.ID) })
		}
	}
	return cmp.Or(err, rollingBack)
}

func (r *Run) setLingering(left []sqlserver.Lingering) {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	r.lingering = left
}

// Sweep ends the sessions that an orphan left, reporting on them while it waits.
func (d *Dispatcher) Sweep(ctx context.Context, job config.Job, run history.Run, report func([]sqlserver.Lingering)) error {
	return d.sweepOrphan(ctx, job, run, sqlserver.Ending{Report: report})
}

func (d *Dispatcher) sweepOrphan(ctx context.Context, job config.Job, run history.Run, ending sqlserver.Ending) error {
	if run.Token == "" {
		return nil
	}
	if err := d.sweep(ctx, job, run, ending); err != nil {
		return err
	}
	return d.store.Write(func(tx *state.Tx) error { return history.MarkSwept(tx, run.ID) })
}

// sweep returns when no session of a run is left on the job's server. It has
// connections of its own, since it kills all that bear the run's mark.
func (d *Dispatcher) sweep(ctx context.Context, job config.Job, run history.Run, ending sqlserver.Ending) error {
	defer ending.Report(nil)
	p, err := d.newPlanner(job)
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.connect(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if p.instance != d.identities.Current(run.Instance) {
		return fmt.Errorf("run %d was on %s, but %s is %s", run.ID, run.Instance, p.pool.Address(), p.instance)
	}
	databases := []string{""}
	if p.facts.Edition == sqlserver.AzureDatabase {
		_, tables, err := d.history.Sum(run.ID, history.Deferred)
		if err != nil {
			return err
		}
		for _, t := range tables {
			if (t.Left || t.Outcome == history.Failed) && !slices.Contains(databases, t.Database) {
				databases = append(databases, t.Database)
			}
		}
	}
	var blind error
	for _, database := range databases {
		switch err := p.pool.EndAll(ctx, database, run.Token, ending); {
		case err == nil, sqlserver.Has(err, sqlserver.CannotOpenDatabase):
		case !errors.Is(err, sqlserver.ErrBlind):
			return err
		case database != "" || p.facts.Edition != sqlserver.AzureDatabase: // whose master shows no sessions, and runs no steps
			blind = err
		}
	}
	return blind
}
