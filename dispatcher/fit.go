package dispatcher

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// grantCores starts a step on the cores that pacing offers, or on more if the
// deadline calls for them. A step that fits on none goes behind all others.
func (r *Run) grantCores(t *table, now time.Time) broker.Verdict {
	offered := t.pace.Admit(now)
	needed, fits := r.coresToFit(t, now)
	switch {
	case !fits && t.demotion != tierUnfit:
		t.demotion = tierUnfit
		return broker.Requeue(t.rank())
	case !fits && t.pending[0].costlyToCancel() && !r.job.FinishOnClose:
		return r.start(t, 0, now) // only to be deferred
	case offered == 0:
		return broker.Wait("")
	case !fits: // it has come last, and the estimate may be wrong, so it gets its chance
		return r.start(t, offered, now)
	case needed > offered && t.lane.cores+needed > t.lane.limits.Cores:
		return broker.Wait("")
	}
	return r.start(t, max(offered, needed), now)
}

// coresToFit finds the fewest cores with which the next step ends before the deadline.
func (r *Run) coresToFit(t *table, now time.Time) (cores int, fits bool) {
	if r.deadline.IsZero() || t.lane.queue != tasks.Maintenance || t.pending[0].stop == tasks.KeepsProgress {
		return 1, true
	}
	for cores := 1; cores <= least(t.pending[0].maxCores, t.lane.limits.Cores); cores++ {
		if t.timeNeeded(cores) <= r.deadline.Sub(now) {
			return cores, true
		}
	}
	return 0, false
}

// timeNeeded includes the time to roll the step back, which is taken to be as long again.
func (t *table) timeNeeded(cores int) time.Duration {
	if t.pending[0].stop == tasks.RollsBack {
		return 2 * t.pace.Estimate(cores)
	}
	return t.pace.Estimate(cores)
}

func (p pending) costlyToCancel() bool { return p.stop == tasks.RollsBack || p.once }

// explainUnfit gives the reader of a step that does not fit the reasons to report.
func (r *Run) explainUnfit(rd *reader, now time.Time) {
	needed := rd.table.timeNeeded(rd.table.pending[0].maxCores)
	if stretch := r.stretch(); stretch > 0 && needed > stretch {
		rd.tooLong = fmt.Sprintf("too long for any window: it needs about %s, and the job never has more than %s; run it with more time, or with on_close: finish",
			value.Rough(needed), value.Rough(stretch))
	}
	if rd.Cores == 0 {
		rd.noTime = fmt.Sprintf("it needs about %s, and %s was left", value.Rough(needed), value.Rough(r.deadline.Sub(now)))
	}
}
