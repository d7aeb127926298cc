package dispatcher

import (
	"context"
	"errors"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

var (
	errDied         = &halt{outcome: history.Interrupted, reason: "maintd died during the run"}
	errDiedAborting = &halt{outcome: history.RunAborted, reason: "maintd died while it aborted the run"}
)

// recover ends the runs of a dead owner in history. Each part can be repeated,
// and the run is concluded last, so dying here again loses nothing.
func (d *Dispatcher) recover() error {
	runs, err := d.history.Unended()
	for _, run := range runs {
		if err == nil {
			err = d.recordAttempts(run.ID)
		}
		if err == nil {
			err = d.broker.Cleanup(run.ID)
		}
		if err == nil {
			d.options.Log.Warn().Int64("run", run.ID).Str("job", run.Job).Str("server", run.Server).Msg(errDied.reason)
			stop := errDied
			if run.Detail == abortedReason {
				stop = errDiedAborting
			}
			_, err = d.conclude(run, stop, nil, nil)
		}
	}
	return err
}

// recordAttempts moves the broker's delivery counts for a dead run into its history.
func (d *Dispatcher) recordAttempts(run int64) error {
	attempts, err := d.broker.Attempts(run)
	if err != nil {
		return err
	}
	return d.store.Write(func(tx *state.Tx) error {
		for _, a := range attempts {
			m, err := tasks.Decode[stepMessage](a.Body)
			if err != nil {
				return err
			}
			outcome, detail := history.Waiting, ""
			if a.InFlight {
				detail = "maintd died while it ran"
			}
			if a.InFlight && m.Once {
				outcome, detail = history.Failed, detail+"; "+unknownOutcome
			}
			if err := history.SaveInterruption(tx, run, m.Number, outcome, detail, a.Deliveries); err != nil {
				return err
			}
		}
		return nil
	})
}

// Orphans lists the ended runs that an abort still concerns: those that may have
// sessions left, and those that a restarted daemon would carry on.
func Orphans(log history.Log, which Selector) ([]history.Run, error) {
	orphans, err := log.Unswept()
	if err != nil {
		return nil, err
	}
	interrupted, err := log.Interrupted()
	for _, run := range interrupted {
		if run.Token == "" {
			orphans = append(orphans, run)
		}
	}
	return slices.DeleteFunc(orphans, func(run history.Run) bool { return !which.Matches(run) }), err
}

// JobOf rebuilds the job of a past run. A dsn stands in for the one that it was given.
func JobOf(run history.Run, dsn string, definitions []tasks.Definition) (config.Job, error) {
	spec, err := tasks.Decode[config.Spec]([]byte(run.Spec))
	if err != nil {
		return config.Job{}, err
	}
	return spec.Job(dsn, definitions)
}

// AbortOrphan is Sweep, and then the rest of an abort. It returns the run's new record.
func (d *Dispatcher) AbortOrphan(ctx context.Context, job config.Job, run history.Run, keepPaused bool, report func([]sqlserver.Lingering)) (history.Run, error) {
	if err := d.sweepOrphan(ctx, job, run, sqlserver.Ending{Report: report, Hurried: true}); err != nil {
		return run, err
	}
	if run.Token, run.SessionsLeft = "", false; run.Outcome != history.Interrupted && run.Outcome != history.RunAborted {
		return run, nil
	}
	var discarded []string
	var undiscarded error // the run is aborted all the same, or a daemon would carry it on
	if !keepPaused && run.Instance != "" {
		p, err := d.newPlanner(job)
		if err != nil {
			return run, err
		}
		defer p.close()
		p.instance = run.Instance // enough to find that there is nothing to discard, without connecting
		discarded, undiscarded = p.abandon(context.WithoutCancel(ctx))
	}
	if run.Outcome == history.Interrupted {
		run.Outcome, run.Detail = history.RunAborted, run.Detail+"; it was then aborted"
	}
	return run, errors.Join(undiscarded, d.store.Write(func(tx *state.Tx) error {
		err := history.SaveRun(tx, run)
		for _, line := range discarded {
			err = errors.Join(err, history.AddEvent(tx, history.Event{Run: run.ID, Kind: history.Note, At: run.Ended, Text: line}))
		}
		return err
	}))
}
