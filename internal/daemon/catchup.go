package daemon

import (
	"context"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
)

// catchUp deals with the runs whose end the last daemon did not see:
// it waits for those that go on in a command's process, carries on those that
// were interrupted, and follows the others.
func (s *scheduler) catchUp(ctx context.Context, latest map[string]history.Run, now time.Time) {
	var ended []*entry
	for _, e := range s.entries {
		run := latest[keyOf(e.job)]
		if run.ID <= e.Ended || !unattended(run) {
			continue
		}
		// It may have died between starting the run and saving its position.
		if run.Trigger == string(dispatcher.Scheduled) && run.Started.After(e.Seen) {
			e.Seen = run.Started
		}
		if reached(e.Pending.Due, run.Started) {
			e.Pending = pendingStart{}
		}
		switch {
		case run.Outcome == history.Running:
			s.follow(ctx, e, func() history.Run { return s.host.Wait(run) })
		case run.Outcome == history.Interrupted && resumable(e.job, run, now):
			e.interrupted = run
		default:
			ended = append(ended, e)
		}
	}
	for _, e := range ended {
		run := latest[keyOf(e.job)]
		if run.Outcome == history.Interrupted {
			s.logOf(e).Warn().Int64("run", run.ID).Msg("the interrupted run's time is over; its unfinished work goes first next time")
		}
		s.finish(e, run)
	}
}

// unattended reports a run that a daemon started.
func unattended(run history.Run) bool {
	trigger := dispatcher.Trigger(run.Trigger)
	return trigger == dispatcher.Scheduled || trigger == dispatcher.Chained || trigger == dispatcher.Resumed
}

// resumable reports whether a run's time is not over, and its opening of the window still lasts.
func resumable(job config.Job, run history.Run, now time.Time) bool {
	if reached(run.WindowClose, now) {
		return false
	}
	if job.Window == nil {
		return true
	}
	span, open := job.Window.At(now)
	return open && !span.Open.After(run.Started)
}
