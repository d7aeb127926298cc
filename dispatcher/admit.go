package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/value"
	"github.com/maintd/maintd/tasks"
)

// reader is a step that has been admitted.
type reader struct {
	Reader // as status shows it
	table  *table
	stop   tasks.Stop
	// noTime is set, and no core granted, for a step that is admitted only to be deferred.
	noTime string
	// tooLong warns of a step that no window is long enough for.
	tooLong       string
	ctx           context.Context
	cancel        context.CancelCauseFunc
	blockingSince time.Time
}

// admit decides whether a table's next step starts now. Limits, windows,
// pauses and guards all act here.
func (d *Dispatcher) admit(c broker.Candidate) broker.Verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, now := d.runs[c.Tag], time.Now()
	if r == nil || r.ctx.Err() != nil {
		return broker.Wait("its run is stopping")
	}
	t := r.tables[c.ID]
	if r.pastDeadline(now) && r.job.FinishOnClose && !t.finishes() {
		return broker.Hold(r.deadlineHalt().reason) // out of the way of those that may finish
	}
	if reason := r.closedTo(now); reason != "" {
		return broker.Wait(reason)
	}
	if t.db.pressure != "" {
		return broker.Hold(t.db.pressure)
	}
	if r.leftUnplanned > 0 && t.carried == 0 && t.lane.queue == tasks.Maintenance || !r.hasRoom(t.lane) {
		return broker.Wait("")
	}
	if t.pace.Stale() {
		if rank := t.rank(); rank != c.Rank {
			return broker.Requeue(rank)
		}
	}

	cores := t.pace.Admit(now)
	needed, fits := r.coresToFit(t, now)
	switch {
	case !fits && t.demotion != tierUnfit:
		t.demotion = tierUnfit
		return broker.Requeue(t.rank())
	case !fits && t.pending[0].costlyToCancel() && !r.job.FinishOnClose:
		return r.start(t, 0, now)
	case cores == 0, fits && needed > cores && t.lane.cores+needed > t.lane.limits.Cores:
		return broker.Wait("")
	case fits:
		cores = max(cores, needed)
	}
	// A step that does not fit has come last. The estimate may be wrong, so it gets its chance.
	return r.start(t, cores, now)
}

// closedTo says why the run starts nothing just now, or is empty.
func (r *Run) closedTo(now time.Time) string {
	switch {
	case r.pastDeadline(now) && !r.job.FinishOnClose:
		return r.deadlineHalt().reason
	case r.away != "":
		return r.away
	}
	return r.paused(now)
}

// hasRoom applies the limits that the broker does not: the window's, and those across servers.
func (r *Run) hasRoom(l *lane) bool {
	for _, limit := range r.job.Server.Limits {
		if most := capacity(limit, l.queue); most > 0 && r.d.shared[sharedLimit{limit.Name, l.queue}] >= most {
			return false
		}
	}
	return l.readers < least(r.readers(l.queue), l.limits.Readers)
}

func capacity(limit config.Limit, queue tasks.Queue) int {
	switch queue {
	case tasks.Maintenance:
		return limit.Readers
	case tasks.Backups:
		return limit.Backups
	}
	return 0 // log backups start on time
}

func (p pending) costlyToCancel() bool { return p.stop == tasks.RollsBack || p.once }

// timeNeeded includes the time to roll the step back, which is taken to be as long again.
func (t *table) timeNeeded(cores int) time.Duration {
	if t.pending[0].stop == tasks.RollsBack {
		return 2 * t.pace.Estimate(cores)
	}
	return t.pace.Estimate(cores)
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

func (r *Run) start(t *table, cores int, now time.Time) broker.Verdict {
	next := t.pending[0]
	rd := &reader{Reader: Reader{Object: t.Object, Cores: cores, Started: now}, table: t, stop: next.stop}
	rd.ctx, rd.cancel = context.WithCancelCause(r.ctx)
	if t.demotion == tierUnfit {
		needed := t.timeNeeded(next.maxCores)
		if stretch := r.stretch(); stretch > 0 && needed > stretch {
			rd.tooLong = fmt.Sprintf("too long for any window: it needs about %s, and the job never has more than %s; run it with more time, or with on_close: finish",
				value.Rough(needed), value.Rough(stretch))
		}
		if cores == 0 {
			rd.noTime = fmt.Sprintf("it needs about %s, and %s was left", value.Rough(needed), value.Rough(r.deadline.Sub(now)))
		}
	}
	if cores > 0 {
		t.pace.Start(now, cores)
	}
	t.reader, r.active[rd] = rd, true
	r.occupy(t.lane, 1, cores)
	r.working.Add(1)
	return broker.Start(cores)
}

// occupy counts readers and cores as taken or, if negative, as free again.
func (r *Run) occupy(l *lane, readers, cores int) {
	l.readers += readers
	l.cores += cores
	for _, limit := range r.job.Server.Limits {
		r.d.shared[sharedLimit{limit.Name, l.queue}] += readers
		if readers < 0 {
			r.d.broker.Wake() // another server may be waiting for it
		}
	}
}
