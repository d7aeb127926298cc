package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/history"
	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/tasks"
)

// sweepFirst ends the sessions that earlier runs left on the server. A backup
// does not wait for other work to roll back: it comes to that at its end.
func (r *Run) sweepFirst() error {
	return r.sweepPredecessors(func(old history.Run) bool { return r.queue == tasks.Maintenance || old.Task == r.job.TaskName })
}

func (r *Run) sweepPredecessors(due func(history.Run) bool) error {
	unswept, err := r.d.history.Unswept()
	for _, old := range unswept {
		if err != nil || old.Instance != r.facts.Name || !due(old) {
			continue
		}
		if err = r.d.sweep(r.ctx, r.job, old, r.setLingering); errors.Is(err, mssql.ErrBlind) {
			r.warn(fmt.Sprintf("run %d may have left a session on the server: %v", old.ID, err))
			err = nil
		}
		if err == nil {
			err = r.d.store.Write(func(tx *state.Tx) error { return history.MarkSwept(tx, old.ID) })
		}
	}
	return err
}

func (r *Run) setLingering(left []mssql.Lingering) {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	r.lingering = left
}

// Sweep ends the sessions that an orphan left, reporting on them while it waits.
func (d *Dispatcher) Sweep(ctx context.Context, job config.Job, run history.Run, report func([]mssql.Lingering)) error {
	if run.Token == "" {
		return nil
	}
	if err := d.sweep(ctx, job, run, report); err != nil {
		return err
	}
	return d.store.Write(func(tx *state.Tx) error { return history.MarkSwept(tx, run.ID) })
}

// sweep returns when no session of a run is left on the job's server. It has
// connections of its own, since it kills all that bear the run's mark.
func (d *Dispatcher) sweep(ctx context.Context, job config.Job, run history.Run, report func([]mssql.Lingering)) error {
	defer report(nil)
	p, err := newPlanner(job, d.options.Dialer, d.history)
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.connect(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if p.facts.Name != run.Instance {
		return fmt.Errorf("run %d was on %s, but %s is %s", run.ID, run.Instance, p.pool.Address(), p.facts.Name)
	}
	databases := []string{""}
	if p.facts.Edition == mssql.AzureDatabase {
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
		switch err := p.pool.EndAll(ctx, database, run.Token, report); {
		case err == nil, mssql.Has(err, mssql.CannotOpenDatabase):
		case !errors.Is(err, mssql.ErrBlind):
			return err
		case database != "" || p.facts.Edition != mssql.AzureDatabase: // whose master shows no sessions, and runs no steps
			blind = err
		}
	}
	return blind
}
