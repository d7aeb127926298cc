package admission

import (
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Gate lets one run's steps onto one server. It has no state of its own.
// Open, Admit, Finish and Close must be called on the store's writer.
type Gate struct {
	run    *Standing
	server *server
	seat   *seat
	turns  *turns
	shared *sharedLimits
}

// Instance is what the server's runs know it by.
func (g *Gate) Instance() string { return g.server.instance }

// Entry describes a table's work.
type Entry struct {
	Object history.Object
	Queue  tasks.Queue
	Work   tasks.Work
	// Carried is how many runs in a row have left it unfinished.
	Carried int
	// WorstFirst ranks it by its urgency, and not by its length.
	WorstFirst bool
}

// Add makes a table's steps count in the server's estimates. Add all the tables
// at hand before any is admitted. Each must then be opened or discarded.
func (g *Gate) Add(entry Entry) *Table {
	return g.server.add(g.seat, entry, g.seat.limits.Sizes(entry.Object, entry.Work.Steps))
}

// Discard undoes Add.
func (g *Gate) Discard(t *Table) { g.server.remove(t) }

// Open notes that the table's conversation has begun.
func (g *Gate) Open(t *Table) { g.run.Work.open(t) }

// Close notes that its conversation is over. A finished table counts in the run's progress.
func (g *Gate) Close(t *Table, finished bool) {
	g.server.remove(t)
	g.run.Work.close(t, finished)
}

// Rank is the table's place in its lane.
func (g *Gate) Rank(t *Table) broker.Rank { return g.server.rank(t) }

// Pending reports whether the table has steps that have not ended.
func (g *Gate) Pending(t *Table) bool { return g.server.pending(t) }

// TimeLeft estimates how long the run's work here still needs.
func (g *Gate) TimeLeft(now time.Time) time.Duration { return g.server.timeLeft(g.seat, now) }

// Admit decides about the next step of a table that waits at a rank.
func (g *Gate) Admit(t *Table, rank broker.Rank, now time.Time) Decision {
	if objection := g.objection(t, now); objection != nil {
		return objection
	}
	decision := g.server.decide(g.seat, t, rank, now)
	switch decision.(type) {
	case Start:
		g.shared.count(g.seat.limits.shared, t.lane.queue, +1)
		g.run.Work.start(t)
	case Defer:
		g.run.Work.start(t)
	}
	return decision
}

// objection finds what keeps a step back, whatever readers and cores its lane has free. It is nil if nothing does.
func (g *Gate) objection(t *Table, now time.Time) Decision {
	run := g.run
	if run.terms.Deadline.Passed(now) {
		if !run.terms.FinishOnClose {
			return Wait{run.terms.Deadline.Reason}
		}
		if !run.Work.mayFinish(t) {
			return Hold{run.terms.Deadline.Reason} // out of the way of those that may
		}
	}
	if reason := run.Holds.Away(); reason != "" {
		return Wait{reason}
	}
	if reason := run.Paused(now); reason != "" {
		return Wait{reason}
	}
	if reason := run.Holds.Pressure(t.database); reason != "" {
		return Hold{reason}
	}
	if reason := g.turns.awaited(run, t, now); reason != "" {
		return Hold{reason}
	}
	isNew := t.lane.policy.Deferrable && t.carried == 0
	if isNew && run.Work.plansLeftovers() {
		return Wait{} // what earlier runs left goes first
	}
	if g.shared.full(g.seat.limits.shared, t.lane.queue) {
		return Wait{}
	}
	return nil
}

// Finish gives back what the table's step had, and takes in what came of it.
// Blocked says that the step was waiting for a lock, so that its time tells nothing.
func (g *Gate) Finish(t *Table, object history.Object, outcome attempt.Outcome, blocked bool) {
	next := g.seat.limits.Sizes(object, outcome.Result.Next)
	hadReader := g.server.finish(t, outcome, blocked, next)
	g.run.Work.finish(t, outcome.Kind)
	if hadReader && len(g.seat.limits.shared) > 0 {
		g.shared.count(g.seat.limits.shared, t.lane.queue, -1)
		g.run.broker.Wake() // another server may be waiting for it
	}
}
