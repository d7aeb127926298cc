package dispatcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// endDeadRuns ends the runs of a dead owner in history.
func (d *Dispatcher) endDeadRuns() error {
	runs, err := d.parts.history.Unended()
	if err != nil {
		return err
	}
	for _, run := range runs {
		aborting, err := d.parts.history.Aborting(run.ID)
		if err != nil {
			return err
		}
		why := stopFor(died)
		if aborting {
			why = stopFor(diedAborting)
		}
		if err := d.endDeadRun(run, why); err != nil {
			return err
		}
	}
	return nil
}

// endDeadRun can repeat each part, and concludes the run last, so dying here again loses nothing.
func (d *Dispatcher) endDeadRun(run history.Run, why *stop) error {
	p := d.parts
	if err := d.recordAttempts(run.ID); err != nil {
		return err
	}
	if err := p.broker.Cleanup(run.ID); err != nil {
		return err
	}
	p.Log.Warn().Int64("run", run.ID).Str("job", run.Job).Str("server", run.Server).Msg(stopReasons[died])
	spec, _ := tasks.Decode[config.Spec]([]byte(run.Spec)) // without it, nobody is told
	_, err := p.concluder.conclude(run, why, findings{}, notify.ReceiversIn(spec.Path))
	return err
}

// recordAttempts moves the broker's delivery counts for a dead run into its history.
func (d *Dispatcher) recordAttempts(run int64) error {
	attempts, err := d.parts.broker.Attempts(run)
	if err != nil {
		return err
	}
	return d.parts.store.Write(func(tx *state.Tx) error {
		for _, a := range attempts {
			step, err := tasks.Decode[stepMessage](a.Body)
			if err != nil {
				return err
			}
			outcome, detail := interruption(step, a.InFlight)
			if err := history.SaveInterruption(tx, run, step.Number, outcome, detail, a.Deliveries); err != nil {
				return err
			}
		}
		return nil
	})
}

func interruption(step stepMessage, inFlight bool) (outcome history.Outcome, detail string) {
	const died = "maintd died while it ran"
	switch {
	case inFlight && step.Once:
		return history.Failed, died + "; " + attempt.UnknownEffect
	case inFlight:
		return history.Waiting, died
	}
	return history.Waiting, ""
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

// Report is told, again and again, of the sessions that are being ended.
type Report = func([]sqlserver.Lingering)

// Sweep ends the sessions that an orphan left, on whatever servers.
func (d *Dispatcher) Sweep(ctx context.Context, job config.Job, run history.Run, report Report) error {
	return d.sweep(ctx, job, run, sqlserver.Ending{Report: report})
}

func (d *Dispatcher) sweep(ctx context.Context, job config.Job, run history.Run, ending sqlserver.Ending) error {
	marks, err := d.parts.history.MarksLeft()
	if err != nil {
		return err
	}
	// Its own server comes last: the mark there is what lists it as an orphan.
	for _, mark := range slices.Backward(marks) {
		if mark.Run != run.ID {
			continue
		}
		if err := d.sweepMark(ctx, job, mark, ending); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) sweepMark(ctx context.Context, job config.Job, mark history.Mark, ending sqlserver.Ending) (err error) {
	server := job.Server
	if mark.Visit {
		server, err = planner.ServerNamed(job, mark.Server)
		if err != nil {
			return err
		}
	}
	if err := d.parts.sweeper.Sweep(ctx, server, mark, ending); err != nil {
		return err
	}
	return d.parts.history.ForgetMark(mark)
}

// AbortOrphan is Sweep, without waiting for a server that is away, and then the
// rest of an abort. It returns the run's new record.
func (d *Dispatcher) AbortOrphan(
	ctx context.Context, job config.Job, run history.Run, keepPaused bool, report Report,
) (history.Run, error) {
	if err := d.sweep(ctx, job, run, sqlserver.Ending{Report: report, Hurried: true}); err != nil {
		return run, err
	}
	run.Token = ""
	run.SessionsLeft = false
	if run.Outcome != history.Interrupted && run.Outcome != history.RunAborted {
		return run, nil
	}
	var discarded []string
	var notDiscarded error // the run is aborted all the same, or a daemon would carry it on
	if !keepPaused && run.Instance != "" {
		p, err := planner.New(job, d.parts.sources, time.Now())
		if err != nil {
			return run, err
		}
		defer p.Close()
		discarded, notDiscarded = p.Abandon(ctx, run.Instance)
	}
	if run.Outcome == history.Interrupted {
		run.Outcome = history.RunAborted
		run.Detail += "; it was then aborted"
	}
	err := d.parts.store.Write(func(tx *state.Tx) error {
		err := history.SaveRun(tx, run)
		for _, line := range discarded {
			note := history.Event{Run: run.ID, Kind: history.Note, At: run.Ended, Text: line}
			err = errors.Join(err, history.AddEvent(tx, note))
		}
		return err
	})
	return run, errors.Join(notDiscarded, err)
}
