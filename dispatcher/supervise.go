package dispatcher

import (
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const (
	// patience is how long a run without a deadline waits for its server or a disabled queue.
	patience = 5 * time.Minute
	// guardPatience is how long it waits for a guard before it defers the work.
	guardPatience = time.Hour
	longestRetry  = 15 * time.Second
	tick          = time.Second
)

// supervise returns when the run has stopped: it stops it when the work is
// over, the deadline has come, or a hold has lasted too long. It looks at the
// wall clock every tick, so a clock step cannot carry a run past its window.
func (r *Run) supervise() {
	for r.ctx.Err() == nil {
		wait := tick
		if left := time.Until(r.deadline); left > 0 {
			wait = min(wait, left)
		}
		select {
		case <-r.ctx.Done():
		case <-r.d.store.Failed():
			r.stop(r.d.store.Err())
		case <-r.changed:
		case <-time.After(wait):
			r.d.store.Check() // without its directory and socket, nobody could see or abort the run
			r.noteHold(r.findHold())
			r.reconsiderIfAwaiting()
			r.d.broker.Wake() // a pause may have run out, or a step that others wait for may have overrun
		}
		if cause := r.reasonToStop(time.Now()); cause != nil {
			r.stop(cause)
		}
	}
}

func (r *Run) pastDeadline(now time.Time) bool {
	return !r.deadline.IsZero() && !now.Before(r.deadline)
}

func (r *Run) deadlineHalt() *halt {
	if limit := r.request.Job.TimeLimit; limit > 0 && (r.request.Job.Window == nil || r.deadline.Equal(r.record.Started.Add(limit))) {
		return errTimeUp
	}
	return errClosed
}

func (r *Run) reasonToStop(now time.Time) error {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	over, held := r.pastDeadline(now), now.Sub(r.hold.since)
	unlimited := r.deadline.IsZero()
	switch {
	case over && r.away != "":
		return errors.New(r.away)
	case r.hold.kind >= heldByServer && (over || unlimited && held >= patience):
		return fmt.Errorf("gave up after %s: %s", value.Rough(held), r.hold.reason)
	case over && (!r.request.Job.FinishOnClose || !r.finishing()):
		return r.deadlineHalt()
	case r.planned && len(r.tables) == 0:
		return errFinished
	case r.hold.kind == heldByGuard && unlimited && held >= guardPatience:
		return &halt{outcome: history.Incomplete, reason: fmt.Sprintf("held for %s: %s", value.Rough(held), r.hold.reason)}
	}
	return nil
}

// finishing reports whether work that may outlast the deadline is still going on.
func (r *Run) finishing() bool {
	if len(r.active) > 0 {
		return true
	}
	for _, t := range r.tables {
		if t.finishes() {
			return true
		}
	}
	return false
}

// finishes is set for a backup that has been taken, whose verification and expiry belong to it.
func (t *table) finishes() bool {
	return t.begun && t.lane.queue != tasks.Maintenance || follows(t.lane.queue)
}
