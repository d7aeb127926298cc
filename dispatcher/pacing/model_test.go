package pacing_test

import (
	"container/heap"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/pacing"
)

// This file plays a job on a model of the simulator's time rules, event by
// event, so that a night's work takes milliseconds.

// work is one statistic or index.
type work struct {
	seconds, megabytes float64 // on one core; storage traffic
	parallel           bool
}

func (w work) on(maxdop int) (cores, seconds float64) {
	if !w.parallel {
		return 1, w.seconds
	}
	return float64(maxdop), w.seconds * (0.1 + 0.9/float64(maxdop))
}

// statement is a step, with the truth that the pacer is not told.
type statement struct {
	pacing.Step
	work    []work
	leadsTo []statement
}

type job struct {
	server    server
	databases [][][]statement // by database and table
}

func steps(statements []statement) (list []pacing.Step) {
	for _, s := range statements {
		list = append(list, s.Step)
	}
	return list
}

// flatten returns all of a table's work in order.
func flatten(statements []statement) (all []work) {
	var later []statement
	for _, s := range statements {
		all, later = append(all, s.work...), append(later, s.leadsTo...)
	}
	if len(later) > 0 {
		all = append(all, flatten(later)...)
	}
	return all
}

// bounds returns the time that no schedule beats, and that of one reader.
func (j job) bounds() (floor, oneReader float64) {
	var seconds, megabytes float64
	for _, table := range slices.Concat(j.databases...) {
		var alone float64
		for _, w := range flatten(table) {
			_, s := w.on(j.server.MaxDOP)
			alone, seconds, megabytes = alone+s, seconds+w.seconds, megabytes+w.megabytes
		}
		floor, oneReader = max(floor, alone), oneReader+alone
	}
	return max(floor, seconds/float64(j.server.Cores), megabytes/j.server.IO), oneReader
}

// session is a running statement.
type session struct {
	work   []work
	maxdop int
	done   float64 // share of work[0]
	ended  func()
}

type machine struct {
	server   server
	seconds  float64
	sessions []*session
}

func (m *machine) now() time.Time {
	return time.Unix(0, 0).Add(time.Duration(m.seconds * float64(time.Second)))
}

// run plays until no session is left, and returns the time.
func (m *machine) run() float64 {
	for len(m.sessions) > 0 {
		var cores, traffic float64
		var first *session
		soonest := math.Inf(1)
		for _, s := range m.sessions {
			c, seconds := s.work[0].on(s.maxdop)
			cores, traffic = cores+c, traffic+s.work[0].megabytes/seconds
			if left := (1 - s.done) * seconds; left < soonest {
				first, soonest = s, left
			}
		}
		m.seconds += soonest * max(1, cores/float64(m.server.Cores), traffic/m.server.IO)
		for _, s := range m.sessions {
			_, seconds := s.work[0].on(s.maxdop)
			s.done = min(s.done+soonest/seconds, 1)
		}
		if first.work, first.done = first.work[1:], 0; len(first.work) == 0 {
			m.sessions = slices.DeleteFunc(m.sessions, func(s *session) bool { return s == first })
			first.ended()
		}
	}
	return m.seconds
}

// inOrder hands lists of work to readers as they come, at the server's MAXDOP.
func (j job) inOrder(lists [][]work, readers int) float64 {
	m := machine{server: j.server}
	lists = slices.DeleteFunc(slices.Clone(lists), func(l []work) bool { return len(l) == 0 })
	var next func()
	next = func() {
		if len(lists) > 0 {
			m.sessions = append(m.sessions, &session{work: lists[0], maxdop: j.server.MaxDOP, ended: next})
			lists = lists[1:]
		}
	}
	for range readers {
		next()
	}
	return m.run()
}

// baselines returns the times of one worker per database, and of tables in
// name order on four readers and on as many as cores.
func (j job) baselines() (perDatabase, four, many float64) {
	var databases, tables [][]work
	for _, database := range j.databases {
		before := len(tables)
		for _, table := range database {
			tables = append(tables, flatten(table))
		}
		databases = append(databases, slices.Concat(tables[before:]...))
	}
	return j.inOrder(databases, len(databases)), j.inOrder(tables, 4), j.inOrder(tables, j.server.Cores)
}

// conversation is a table as the broker holds it.
type conversation struct {
	*pacing.Table
	rank float64
	left []statement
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
	readers int
	waiting queue
}

// paced returns the job's time under the pacer. Databases arrive one by one,
// and work starts on each before the next is known.
func (j job) paced(tb testing.TB, e *pacing.Estimator, readers int) float64 {
	d := dispatch{machine: machine{server: j.server}, tb: tb, readers: readers}
	run := pacing.New(e, pacing.Limits{Readers: readers, Cores: j.server.Cores}).NewRun()
	for _, database := range j.databases {
		for _, table := range database {
			d.enqueue(&conversation{Table: run.Add(steps(table)), left: table})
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
	if len(c.left) > 0 {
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
	s := c.left[0]
	busy := cores
	for _, other := range d.sessions {
		busy += other.maxdop
	}
	if busy > d.server.Cores || cores > s.MaxCores {
		d.tb.Fatalf("%+v is given %d cores, which makes %d of %d", s.Step, cores, busy, d.server.Cores)
	}
	c.Start(d.now(), cores)
	d.sessions = append(d.sessions, &session{work: s.work, maxdop: cores, ended: func() {
		c.Finish(d.now(), pacing.Done, steps(s.leadsTo)...)
		c.left = slices.Concat(c.left[1:], s.leadsTo)
		// Other readers ask while this one is still committing its result.
		d.readers--
		d.offer()
		d.readers++
		d.enqueue(c)
		d.offer()
	}})
}
