package pacing

import (
	"cmp"
	"slices"
	"time"
)

const (
	// unmeasuredRisk is the Cost per page at which unmeasured pages are ranked. It
	// is a bad case and not the mean: slow work must be found early.
	unmeasuredRisk = 6
	// staleBy is how far a rank may overstate a table's work.
	staleBy = 1.5

	// A table aims to end within this share of the horizon, or within the
	// smaller one if its next step is of a kind that has not been timed.
	pace, untimedPace = 0.9, 0.55
	// waitGain is the share of a step's time that waiting for more cores
	// must bring it under.
	waitGain = 0.8
	// comeback is how long cores are kept for a table between two steps.
	comeback = time.Second

	// Short tables are held back to this multiple of the cores that would
	// end all work at the horizon, but to no less than half the budget and
	// no fewer than easeFloor steps.
	easeMargin = 1.15
	easeFloor  = 4
)

// Rank returns the table's place in the queue: higher goes first. Ask when
// the table is added, after each of its steps, and when it is Stale. Ranks
// are never negative, and compare across the runs of one Estimator.
func (t *Table) Rank() float64 {
	t.rank = t.work()
	return t.rank
}

// Stale reports whether estimates have fallen so far since the last Rank that
// other tables may deserve to go first. It is false right after Rank.
func (t *Table) Stale() bool { return t.rank > staleBy*t.work() }

// work is what the table has yet to start, in pages at a Cost of 1. Unlike
// seconds, these stay comparable when the server's speed becomes known.
func (t *Table) work() float64 {
	return t.backlog.steps.seconds(1)/t.run.pacer.estimator.unit() + unmeasuredRisk*t.backlog.unmeasured
}

// Admit returns the cores that the table's next step should start with now,
// or 0 if it should wait. It never says wait while nothing runs, and it
// changes nothing: call Start to go ahead. Any table may be offered, whatever
// its rank.
//
// After a wait, ask again when a step ends or a table is queued, and now and
// then if neither happens: the step that is waited for may hang.
func (t *Table) Admit(now time.Time) int {
	p, most := t.run.pacer, 1
	if len(t.steps) > 0 {
		most = int(t.steps[0].maxCores)
	}
	if p.limits.Cores == 0 {
		return most
	}
	free := p.limits.Cores - p.busyCores
	if free <= 0 {
		return 0
	}
	spread := p.spread(now, nil)
	horizon := max(spread, p.longest(now, t))
	free -= p.keptFrom(t, now, horizon)
	need := min(t.need(now, horizon), most)

	switch {
	case p.running == 0:
		free = max(free, 1)
	case free <= 0,
		free < need && t.gainsByWaiting(now, free),
		t.left(now, 1) < horizon/2 && p.aheadOfPace(spread, horizon):
		return 0
	}
	// Cores that the other readers cannot use are better wasted than idle.
	takers := max(min(p.limits.Readers, p.backlog.tables)-p.running, 1)
	return min(max(need, free/takers), free, most)
}

// longest is the seconds that the longest table surely needs, whatever cores
// it is given. A table that is neither active nor offered has less work than
// the one offered. What measurements may find is left out: counting on it would
// starve other tables of cores for the sake of work that may not exist.
func (p *Pacer) longest(now time.Time, offered *Table) float64 {
	seconds := offered.backlog.steps.seconds(p.budget())
	for _, t := range p.active {
		seconds = max(seconds, t.stepLeft(now)+t.backlog.steps.seconds(p.budget()))
	}
	return seconds
}

// need is the fewest cores with which the table keeps pace, or else with
// which it is as fast as it can be.
func (t *Table) need(now time.Time, horizon float64) int {
	p, goal := t.run.pacer, pace*horizon
	// Until some kind is timed, all guesses are off alike.
	if len(t.steps) > 0 && !t.steps[0].kind.rate.timed() && p.estimator.anchor != nil {
		goal = untimedPace * horizon
	}
	goal = max(goal, t.left(now, p.budget()))
	cores := 1
	for cores < p.limits.Cores && t.left(now, float64(cores)) > goal {
		cores++
	}
	return cores
}

// keptFrom counts the cores kept for larger tables that have just ended a
// step. They are not offered until its result is stored, and would otherwise
// find their cores scattered among small tables.
func (p *Pacer) keptFrom(offered *Table, now time.Time, horizon float64) int {
	kept, work := 0, offered.work()
	for _, t := range p.active {
		if t.current == nil && now.Sub(t.since) < comeback && t.work() > work {
			kept += min(t.need(now, horizon), int(t.steps[0].maxCores))
		}
	}
	return kept
}

// gainsByWaiting reports whether the next step would end clearly sooner if it
// waited for the cores of smaller tables, since it cannot take on more cores
// once it runs.
func (t *Table) gainsByWaiting(now time.Time, free int) bool {
	work := t.work()
	smaller := slices.DeleteFunc(slices.Clone(t.run.pacer.active), func(a *Table) bool {
		return a.current == nil || a.work() > work
	})
	slices.SortFunc(smaller, func(a, b *Table) int { return cmp.Compare(a.stepLeft(now), b.stepLeft(now)) })

	next := t.steps[0]
	toBeat := waitGain * next.seconds(float64(free))
	for _, a := range smaller {
		free += a.cores
		if a.stepLeft(now)+next.seconds(float64(free)) < toBeat {
			return true
		}
	}
	return false
}

// aheadOfPace reports whether enough already runs for all work to end with
// the longest table. More would gain nothing, and where storage is the limit
// it would slow that table down.
func (p *Pacer) aheadOfPace(spread, horizon float64) bool {
	enough := max(easeMargin*spread/horizon, 0.5) * p.budget()
	return p.running >= easeFloor && float64(p.busyCores) >= enough
}
