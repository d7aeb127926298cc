package admission

import (
	"cmp"
	"fmt"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// fit starts a step on the cores that pacing offers, or on more if the
// deadline calls for them. A step that fits on none goes behind all others.
func (s *seat) fit(t *Table, now time.Time) Decision {
	pacer := t.lane.pacer
	offered := t.pace.Admit(now)
	needed, fits := s.coresToFit(t, now)
	switch {
	case !fits && t.demotion != tierUnfit:
		t.demotion = tierUnfit
		return Requeue{t.rank()}
	case !fits && t.steps[0].costlyToCancel() && !s.terms.FinishOnClose:
		return s.deferral(t, now)
	case offered == 0:
		return Wait{}
	case !fits: // it has come last, and the estimate may be wrong, so it gets its chance
		return Start{Cores: offered, TooLong: s.tooLong(t)}
	case needed > offered && pacer.BusyCores()+needed > pacer.Limits().Cores:
		return Wait{}
	}
	return Start{Cores: max(offered, needed), TooLong: s.tooLong(t)}
}

// coresToFit finds the fewest cores with which the next step ends before the deadline.
func (s *seat) coresToFit(t *Table, now time.Time) (cores int, fits bool) {
	deadline := s.terms.Deadline.At
	if deadline.IsZero() || !t.lane.policy.Deferrable || t.steps[0].stop == tasks.KeepsProgress {
		return 1, true
	}
	most := least(t.maxCores(), t.lane.pacer.Limits().Cores)
	for cores := 1; cores <= most; cores++ {
		if t.timeNeeded(cores) <= deadline.Sub(now) {
			return cores, true
		}
	}
	return 0, false
}

func (s *seat) deferral(t *Table, now time.Time) Defer {
	needed := t.timeNeeded(t.maxCores())
	left := s.terms.Deadline.At.Sub(now)
	noTime := fmt.Sprintf("it needs about %s, and %s was left", value.Rough(needed), value.Rough(left))
	tooLong := s.tooLong(t)
	return Defer{Reason: cmp.Or(tooLong, noTime), TooLong: tooLong}
}

// tooLong explains a step that has not fitted, and never will. Otherwise it is empty.
func (s *seat) tooLong(t *Table) string {
	stretch := s.limits.Stretch
	if t.demotion != tierUnfit || stretch == 0 || s.terms.FinishOnClose {
		return ""
	}
	needed := t.timeNeeded(t.maxCores())
	if needed <= stretch {
		return ""
	}
	return fmt.Sprintf("too long for any window: it needs about %s, and the job never has more than %s; "+
		"run it with more time, or with on_close: finish", value.Rough(needed), value.Rough(stretch))
}
