package pacing

import (
	"time"
)

var (
	scoutRisk = 8.0
	pace      = 0.8
	staleBy   = 1.5
)

// comeback is how long cores are kept for a table between two of its steps.
const comeback = time.Second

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

func (t *Table) work() float64 {
	return t.backlog.steps.seconds(1)/t.run.pacer.estimator.unit() + scoutRisk*t.backlog.unscouted
}

// Admit returns the cores that the table's next step should start with now,
// or 0 if it should wait until a step ends or a table is queued. It never
// says wait while nothing runs, and it changes nothing: call Start to go ahead.
// Any table may be offered, whatever its rank.
func (t *Table) Admit(now time.Time) int {
	if len(t.steps) == 0 {
		return 1
	}
	p := t.run.pacer
	most := int(t.steps[0].maxCores)
	if p.limits.Cores == 0 {
		return most
	}
	free := p.limits.Cores - p.busyCores
	if free <= 0 {
		return 0
	}
	horizon := p.horizon(now, t)
	for _, a := range p.active {
		if a != t && a.expected(now) && len(a.steps) > 0 && a.work() > t.work() {
			free -= max(a.need(now, horizon)-a.cores, 0)
		}
	}
	if free <= 0 {
		if p.running == 0 {
			return 1
		}
		return 0
	}
	takers := max(min(p.limits.Readers, p.backlog.tables)-p.running, 1)
	return min(max(t.need(now, horizon), free/takers), free, most)
}

func (t *Table) expected(now time.Time) bool {
	return t.current != nil || len(t.steps) > 0 && now.Sub(t.since) < comeback
}

func (p *Pacer) horizon(now time.Time, offered *Table) float64 {
	seconds := max(p.spread(now, nil), offered.left(now, p.budget()))
	for _, t := range p.active {
		seconds = max(seconds, t.left(now, p.budget()))
	}
	return seconds
}

func (t *Table) need(now time.Time, horizon float64) int {
	goal := max(pace*horizon, t.left(now, t.run.pacer.budget()))
	cores := 1
	for t.left(now, float64(cores)) > goal {
		cores++
	}
	return cores
}
