package pacing_test

import (
	"container/heap"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/bench/workload"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// This file plays a job on a model of the simulator's time rules, event by
// event, so that a night's work takes milliseconds.

type job struct {
	workload.Job
	// speed is the model's seconds for each of the pacer's.
	speed float64
}

// costs are the tasks' rough guesses.
var costs = map[string]float64{simulator.PhysicalStats: 0.25, simulator.Rebuild: 4, simulator.Reorganize: 8}

// steps is all that the pacer is told of a table's statements.
func steps(table workload.Table, statements []workload.Statement) (list []pacing.Step) {
	for _, s := range statements {
		list = append(list, pacing.Step{
			Kind: s.Kind, Object: table.Database + "." + table.Name, Pages: s.Pages,
			Cost: costs[s.Kind], MaxCores: max(s.Work.MaxDOP, 1), Measures: s.Kind == simulator.PhysicalStats,
		})
	}
	return list
}

// session is statements that run one after the other.
type session struct {
	statements []workload.Statement
	done       float64 // share of the first
	ended      func()
}

type machine struct {
	server   estate.Server
	seconds  float64
	sessions []*session
}

// run plays until no session is left, and returns the time.
func (m *machine) run() float64 {
	for len(m.sessions) > 0 {
		var cores, traffic float64
		var first *session
		soonest := math.Inf(1)
		for _, s := range m.sessions {
			w := s.statements[0].Work
			cores, traffic = cores+float64(w.Cores()), traffic+w.MB*w.Traffic/w.Seconds()
			if left := (1 - s.done) * w.Seconds(); left < soonest {
				first, soonest = s, left
			}
		}
		m.seconds += soonest * max(1, cores/float64(m.server.Cores), traffic/m.server.IOMBPerS)
		for _, s := range m.sessions {
			s.done = min(s.done+soonest/s.statements[0].Work.Seconds(), 1)
		}
		if first.statements, first.done = first.statements[1:], 0; len(first.statements) == 0 {
			m.sessions = slices.DeleteFunc(m.sessions, func(s *session) bool { return s == first })
			first.ended()
		}
	}
	return m.seconds
}

// unpaced returns a baseline's time.
func (j job) unpaced(b workload.Baseline) float64 {
	m := machine{server: j.Server}
	var next func()
	next = func() {
		if len(b.Batches) == 0 {
			return
		}
		s := &session{ended: next}
		for _, table := range b.Batches[0] {
			s.statements = append(s.statements, table.All()...)
		}
		m.sessions, b.Batches = append(m.sessions, s), b.Batches[1:]
	}
	for range b.Readers {
		next()
	}
	return m.run()
}

// conversation is a table as the broker holds it.
type conversation struct {
	*pacing.Table
	rank float64
	left workload.Table
}

type queue []*conversation

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].rank > q[j].rank }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)        { *q = append(*q, x.(*conversation)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// dispatch drives a pacer as the dispatcher does.
type dispatch struct {
	machine
	tb      testing.TB
	speed   float64
	readers int
	waiting queue
}

func (d *dispatch) now() time.Time {
	return time.Unix(0, 0).Add(time.Duration(d.seconds / d.speed * float64(time.Second)))
}

// paced returns the job's time under the pacer. Databases arrive one by one,
// and work starts on each before the next is known.
func (j job) paced(tb testing.TB, e *pacing.Estimator, readers int) float64 {
	d := dispatch{machine: machine{server: j.Server}, tb: tb, speed: j.speed, readers: readers}
	run := pacing.New(e, pacing.Limits{Readers: readers, Cores: j.Server.Cores}).NewRun()
	for _, database := range j.Databases {
		for _, table := range database {
			d.enqueue(&conversation{Table: run.Add(steps(table, table.Statements)), left: table})
		}
		d.offer()
	}
	seconds := d.run()
	if left := run.TimeLeft(d.now()); len(d.waiting) > 0 || left != 0 {
		tb.Fatalf("nothing runs, with %d tables waiting and %v left", len(d.waiting), left)
	}
	return seconds
}

func (d *dispatch) enqueue(c *conversation) {
	if len(c.left.Statements) > 0 {
		c.rank = c.Rank()
		heap.Push(&d.waiting, c)
	}
}

func (d *dispatch) offer() {
	for len(d.waiting) > 0 && len(d.sessions) < d.readers {
		c := d.waiting[0]
		if c.Stale() {
			d.enqueue(heap.Pop(&d.waiting).(*conversation))
			continue
		}
		cores := c.Admit(d.now())
		if cores == 0 {
			return
		}
		heap.Pop(&d.waiting)
		d.start(c, cores)
	}
}

func (d *dispatch) start(c *conversation, cores int) {
	s, busy := c.left.Statements[0], cores
	for _, other := range d.sessions {
		busy += other.statements[0].Work.MaxDOP
	}
	if busy > d.server.Cores || cores > max(s.Work.MaxDOP, 1) {
		d.tb.Fatalf("%s is given %d cores, which makes %d of %d", s.SQL, cores, busy, d.server.Cores)
	}
	s.Work.MaxDOP = cores
	c.Start(d.now(), cores)
	d.sessions = append(d.sessions, &session{statements: []workload.Statement{s}, ended: func() {
		c.Finish(d.now(), pacing.Done, steps(c.left, s.LeadsTo)...)
		c.left.Statements = slices.Concat(c.left.Statements[1:], s.LeadsTo)
		// Other readers ask while this one is still committing its result.
		d.readers--
		d.offer()
		d.readers++
		d.enqueue(c)
		d.offer()
	}})
}
