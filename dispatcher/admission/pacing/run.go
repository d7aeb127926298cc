package pacing

import (
	"math"
	"time"
)

// Run is a set of tables whose time left is asked for together. It needs no
// closing once its tables have ended or been removed.
type Run struct {
	pacer   *Pacer
	backlog backlog
	waiting longestFirst
}

// NewRun returns a run with no tables.
func (p *Pacer) NewRun() *Run { return &Run{pacer: p} }

// Add adds a table. Add all the tables at hand before offering any of them:
// one that seems to be alone is given every core it can use.
func (r *Run) Add(steps []Step) *Table {
	t := &Table{run: r, index: -1}
	t.push(steps)
	t.refresh()
	return t
}

// TimeLeft estimates how long the tables added so far still need.
func (r *Run) TimeLeft(now time.Time) time.Duration {
	p := r.pacer
	own := p.spread(now, r)
	// Other runs compete only for as long as this one lasts.
	seconds := min(max(own, p.spread(now, nil)), 2*own)
	if len(r.waiting) > 0 {
		seconds = max(seconds, r.waiting[0].left(now, p.budget()))
	}
	for _, t := range p.active {
		if t.run == r {
			seconds = max(seconds, t.left(now, p.budget()))
		}
	}
	return duration(seconds)
}

// Forecast estimates how long tables would take on an idle server. It also
// returns the index of the table that takes longest (-1 if none has steps),
// which more readers cannot shorten.
func (e *Estimator) Forecast(tables [][]Step, limits Limits) (total time.Duration, longest int) {
	var now time.Time
	run := New(e, limits).NewRun()
	e.Introduce(tables)
	longest = -1
	var most float64
	for i, steps := range tables {
		seconds := run.Add(steps).left(now, run.pacer.budget())
		if seconds > most {
			longest, most = i, seconds
		}
	}
	return max(run.TimeLeft(now), duration(most)), longest
}

// budget is the number of cores to share.
func (p *Pacer) budget() float64 {
	if p.limits.Cores == 0 {
		return math.Inf(1)
	}
	return float64(p.limits.Cores)
}

// spread is the seconds that a run's work, or with nil all work, would take
// if it could be divided evenly among the readers and cores.
func (p *Pacer) spread(now time.Time, r *Run) float64 {
	b := &p.backlog
	if r != nil {
		b = &r.backlog
	}
	if b.tables == 0 {
		return 0
	}
	lanes := min(float64(min(p.limits.Readers, b.tables)), p.budget())
	share := p.budget() / lanes
	sum := b.seconds(p.estimator, share)
	for _, t := range p.active {
		if t.current != nil && (r == nil || t.run == r) {
			sum += t.stepLeft(now) * max(1, float64(t.cores)/share)
		}
	}
	return sum / lanes
}

// longestFirst is a heap of tables.
type longestFirst []*Table

func (h longestFirst) Len() int           { return len(h) }
func (h longestFirst) Less(i, j int) bool { return h[i].length > h[j].length }

func (h longestFirst) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *longestFirst) Push(x any) {
	t := x.(*Table)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *longestFirst) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}
