package dispatcher

import (
	"context"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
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
	if reason := r.awaitsTurn(t, now); reason != "" {
		r.awaiting = true
		return broker.Hold(reason)
	}
	if r.yieldsToLeftovers(t) || !r.hasRoom(t.lane) {
		return broker.Wait("")
	}
	if t.pace.Stale() {
		if rank := t.rank(); rank != c.Rank {
			return broker.Requeue(rank)
		}
	}
	return r.grantCores(t, now)
}

// yieldsToLeftovers keeps new work back while unfinished work, which goes first, is still being planned.
func (r *Run) yieldsToLeftovers(t *table) bool {
	return r.leftUnplanned > 0 && t.carried == 0 && t.lane.queue == tasks.Maintenance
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

// start takes a reader and the cores, which free gives back.
func (r *Run) start(t *table, cores int, now time.Time) broker.Verdict {
	rd := &reader{Reader: Reader{Object: t.Object, Cores: cores, Started: now}, table: t, stop: t.pending[0].stop}
	rd.ctx, rd.cancel = context.WithCancelCause(r.ctx)
	if t.demotion == tierUnfit {
		r.explainUnfit(rd, now)
	}
	if cores > 0 {
		t.pace.Start(now, cores)
	}
	t.reader, r.active[rd] = rd, true
	r.occupy(t.lane, 1, cores)
	r.working.Add(1)
	return broker.Start()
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
