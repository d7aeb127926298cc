package dispatcher

import (
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

const (
	// guardPatience is how long a run without a deadline waits for a guard before it defers the work.
	guardPatience = time.Hour
	tick          = time.Second
)

// supervisor stops a run when its work is over, its deadline has come, or it has been held for too long.
type supervisor struct {
	run *Run
	// announced is the standstill that history has as open.
	announced admission.Standstill
}

// supervise returns when the run has stopped. It looks at the wall clock every
// tick, so a clock step cannot carry a run past its window.
func supervise(r *Run) {
	s := supervisor{run: r}
	store := r.parts.store
	for !r.hasStopped() {
		wait := tick
		if left := time.Until(r.deadline.At); left > 0 {
			wait = min(wait, left)
		}
		select {
		case <-r.ctx.Done():
		case <-store.Failed():
			r.fail(store.Err())
		case <-r.changed:
		case <-time.After(wait):
			s.tick()
		}
		if why := s.reasonToStop(time.Now()); why != nil {
			r.stop(why)
		}
	}
}

// tick sees to what no event tells of.
func (s *supervisor) tick() {
	r := s.run
	r.parts.store.Check() // without its directory and socket, nobody could see or abort the run
	for _, standing := range r.sites.standings() {
		standing.Holds.Note(s.findStandstill(standing), time.Now())
		standing.ReconsiderTurns() // the other run may have moved on, or have taken too long
	}
	s.announce(r.sites.leastHeld().Holds.Standstill())
	r.parts.broker.Wake() // a pause may have run out, or a step that others wait for may have overrun
}

func (s *supervisor) findStandstill(standing *admission.Standing) admission.Standstill {
	found := standing.FindStandstill(time.Now())
	if found.Cause == admission.HeldByServer || standing.Work.Counts().Readers > 0 {
		return found
	}
	for _, lane := range standing.Work.Lanes() {
		// A store that failed stops the run by itself.
		if reason, _ := s.run.parts.broker.Disabled(lane); reason != "" {
			reason = fmt.Sprintf("queue %s is disabled (%s); `maintd queue enable` starts it", lane, reason)
			return admission.Standstill{Cause: admission.HeldByQueue, Reason: reason}
		}
	}
	return found
}

// announce records in history when a standstill begins and ends.
func (s *supervisor) announce(now admission.Standstill) {
	if now.Cause == admission.HeldByGuard { // a guard says so itself
		now = admission.Standstill{}
	}
	if now.Cause == s.announced.Cause {
		return
	}
	if s.announced.Cause != admission.NotHeld {
		s.run.journal.event(history.Released, s.announced.Reason)
	}
	if now.Cause != admission.NotHeld {
		s.run.journal.event(history.Held, now.Reason)
	}
	s.announced = now
	s.run.parts.broker.Explain(s.run.id, now.Reason) // admission is not asked while the readers all wait for their lost sessions
}

// reasonToStop is nil while the run goes on.
func (s *supervisor) reasonToStop(now time.Time) *stop {
	r := s.run
	allSent := r.currentPhase() == working
	counts := r.sites.counts()
	holds := r.sites.leastHeld().Holds
	away := holds.Away()
	standstill := holds.Standstill()
	held := now.Sub(standstill.Since)

	over := r.deadline.Passed(now)
	unlimited := r.deadline.At.IsZero()
	finishing := r.request.Job.FinishOnClose && counts.Readers+counts.Finishing > 0
	switch {
	case over && away != "":
		return failure(errors.New(away))
	case standstill.Cause.Fails() && (over || unlimited && held >= attempt.Patience):
		return failure(fmt.Errorf("gave up after %s: %s", value.Rough(held), standstill.Reason))
	case over && !finishing:
		return &stop{cause: outOfTime, reason: r.deadline.Reason}
	case allSent && r.conversations.unfinished.Load() == 0:
		return stopFor(finished)
	case standstill.Cause == admission.HeldByGuard && unlimited && held >= guardPatience:
		return &stop{cause: outOfTime, reason: fmt.Sprintf("held for %s: %s", value.Rough(held), standstill.Reason)}
	}
	return nil
}
