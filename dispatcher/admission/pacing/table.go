package pacing

import (
	"container/heap"
	"math"
	"slices"
	"time"
)

// Table is a list of steps that run one at a time, in order.
type Table struct {
	run     *Run
	steps   []step // not yet started
	backlog backlog
	rank    float64 // as last given out

	current *step     // the running step, or nil
	cores   int       // given to the running step
	since   time.Time // when the last step started or ended
	removed bool

	length float64 // its key in run.waiting
	index  int     // its place there, or -1
}

// Estimate returns how long the next step takes on so many cores, or zero if
// there is none.
func (t *Table) Estimate(cores int) time.Duration {
	if len(t.steps) == 0 {
		return 0
	}
	return duration(t.steps[0].seconds(float64(max(cores, 1))))
}

// Start records that the next step now runs on the cores that Admit gave.
// The table must have a step waiting and none running.
func (t *Table) Start(now time.Time, cores int) {
	p, work := t.run.pacer, t.work()
	s := t.pop()
	t.current, t.cores, t.since = &s, cores, now
	p.running++
	p.busyCores += cores
	// A table with no more work than this one has lost its turn. The count
	// bounds the list when the caller goes by ranks of its own.
	crowded := len(p.active) >= p.running+p.limits.Readers
	p.active = slices.DeleteFunc(p.active, func(a *Table) bool {
		return a == t || a.current == nil && (crowded || a.work() <= work)
	})
	p.active = append(p.active, t)
	t.refresh()
}

// Finish ends the running step, frees its cores, and puts the steps that it
// led to after the table's others. With no step running it does nothing.
func (t *Table) Finish(now time.Time, outcome Outcome, followUps ...Step) {
	if t.current == nil {
		return
	}
	p, s := t.run.pacer, *t.current
	e, seconds := p.estimator, oneCoreSeconds(now.Sub(t.since), t.cores)
	p.running--
	p.busyCores -= t.cores
	t.current, t.cores, t.since = nil, 0, now
	t.countUnmeasured(s, -1)

	switch {
	case outcome == Done && seconds > 0:
		e.learn(s, seconds)
	case outcome == Cancelled && seconds > s.seconds(1):
		e.record(s.kind, s.object, s.pages, seconds)
		s.size *= max(seconds/s.seconds(1), 1)
	}
	if outcome == Retry || outcome == Cancelled {
		t.steps = slices.Insert(t.steps, 0, s)
		t.count(s, +1)
		t.countUnmeasured(s, +1)
		t.deactivate() // it will not be back soon
	}
	added := t.push(followUps)
	if outcome == Done && s.measures {
		e.learnYield(s, added)
	}
	if t.removed {
		t.Remove()
	}
	t.refresh()
}

// Skip drops the next step, if there is one, without running it.
func (t *Table) Skip() {
	if len(t.steps) > 0 {
		t.countUnmeasured(t.pop(), -1)
		t.refresh()
	}
}

// Remove drops all steps not yet started. A running step keeps its cores
// until Finish. A table that runs out of steps needs no Remove.
func (t *Table) Remove() {
	t.removed = true
	for len(t.steps) > 0 {
		t.countUnmeasured(t.pop(), -1)
	}
	t.refresh()
}

// push appends steps and returns them as sized.
func (t *Table) push(steps []Step) []step {
	before := len(t.steps)
	t.steps = slices.Grow(t.steps, len(steps))
	for _, s := range steps {
		sized := t.run.pacer.estimator.size(s)
		t.steps = append(t.steps, sized)
		t.count(sized, +1)
		t.countUnmeasured(sized, +1)
	}
	return t.steps[before:]
}

func (t *Table) pop() step {
	s := t.steps[0]
	t.steps = t.steps[1:]
	t.count(s, -1)
	return s
}

func (t *Table) backlogs() [3]*backlog {
	return [...]*backlog{&t.backlog, &t.run.backlog, &t.run.pacer.backlog}
}

func (t *Table) count(s step, sign float64) {
	for _, b := range t.backlogs() {
		b.steps.add(part{s.class, sign * s.size})
	}
}

func (t *Table) countUnmeasured(s step, sign float64) {
	if s.measures {
		for _, b := range t.backlogs() {
			b.unmeasured += sign * s.pages
		}
	}
}

// refresh brings the pacer's and the run's view of the table up to date.
func (t *Table) refresh() {
	change := -t.backlog.tables
	if t.current != nil || len(t.steps) > 0 {
		change++
	} else {
		t.steps, t.backlog.steps = nil, nil
		t.deactivate()
	}
	for _, b := range t.backlogs() {
		b.tables += change
	}
	if t.index >= 0 {
		heap.Remove(&t.run.waiting, t.index)
	}
	if t.current == nil && len(t.steps) > 0 {
		e := t.run.pacer.estimator
		t.length = t.backlog.seconds(e, math.Inf(1)) / e.unit()
		heap.Push(&t.run.waiting, t)
	}
}

func (t *Table) deactivate() {
	p := t.run.pacer
	p.active = slices.DeleteFunc(p.active, func(a *Table) bool { return a == t })
}

// overrun is how much longer a step is expected to run, at the least, as a
// share of the time it has run.
const overrun = 0.1

// stepLeft is the seconds that the running step still needs.
func (t *Table) stepLeft(now time.Time) float64 {
	if t.current == nil {
		return 0
	}
	elapsed := now.Sub(t.since).Seconds()
	return max(t.current.seconds(float64(t.cores))-elapsed, overrun*elapsed)
}

// left is the seconds that the table still needs if its later steps may have
// so many cores.
func (t *Table) left(now time.Time, cores float64) float64 {
	return t.stepLeft(now) + t.backlog.seconds(t.run.pacer.estimator, cores)
}
