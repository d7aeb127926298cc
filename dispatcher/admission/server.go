package admission

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/tasks"
)

// server shares one instance's readers and cores among its runs.
type server struct {
	instance string

	// mu guards the lanes, the seats and the tables' progress: all of them
	// rest on one estimator. Their methods are called only from a server's.
	mu    sync.Mutex
	lanes map[tasks.Queue]*lane
	seats []*seat
}

// lane is one queue of a server. Its pacer counts the steps and cores in use.
type lane struct {
	queue  tasks.Queue
	policy tasks.Policy
	name   string
	pacer  *pacing.Pacer
}

// seat is a run's place on a server.
type seat struct {
	terms  Terms
	limits Limits
	paces  map[tasks.Queue]*pacing.Run
}

func newServer(instance string, estimator *pacing.Estimator) *server {
	s := &server{instance: instance, lanes: map[tasks.Queue]*lane{}}
	for _, queue := range tasks.Queues {
		s.lanes[queue] = &lane{queue: queue, policy: queue.Policy(), name: LaneName(instance, queue)}
		s.lanes[queue].pacer = pacing.New(estimator, pacing.Limits{})
	}
	return s
}

func (s *server) join(terms Terms, limits Limits) *seat {
	s.mu.Lock()
	defer s.mu.Unlock()
	joined := &seat{terms: terms, limits: limits, paces: map[tasks.Queue]*pacing.Run{}}
	for queue, lane := range s.lanes {
		if len(s.seats) == 0 {
			lane.pacer.SetLimits(limits.Lane(queue))
		}
		joined.paces[queue] = lane.pacer.NewRun()
	}
	s.seats = append(s.seats, joined)
	return joined
}

func (s *server) leave(leaving *seat) (seatsLeft int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seats = slices.DeleteFunc(s.seats, func(other *seat) bool { return other == leaving })
	return len(s.seats)
}

// applyLimits gives each lane the strictest limits of the runs that may use it, and returns its readers by its name.
func (s *server) applyLimits() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	readers := map[string]int{}
	for queue, lane := range s.lanes {
		var strictest pacing.Limits
		for _, seat := range s.seats {
			if mayUse(seat.terms.Queue, queue) {
				own := seat.limits.Lane(queue)
				strictest.Readers = least(strictest.Readers, own.Readers)
				strictest.Cores = least(strictest.Cores, own.Cores)
			}
		}
		if strictest.Readers > 0 {
			lane.pacer.SetLimits(strictest)
			readers[lane.name] = strictest.Readers
		}
	}
	return readers
}

func (s *server) add(seat *seat, entry Entry, sizes []pacing.Step) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := newTable(entry, s.lanes[entry.Queue])
	t.pace = seat.paces[entry.Queue].Add(sizes)
	t.push(entry.Work.Steps, sizes)
	return t
}

func (s *server) remove(t *Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.pace.Remove()
}

func (s *server) rank(t *Table) broker.Rank {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.rank()
}

func (s *server) pending(t *Table) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(t.steps) > 0
}

func (s *server) timeLeft(seat *seat, now time.Time) (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pace := range seat.paces {
		longest = max(longest, pace.TimeLeft(now))
	}
	return longest
}

// decide gives a step a reader and cores, if its lane has them.
func (s *server) decide(seat *seat, t *Table, queuedAt broker.Rank, now time.Time) Decision {
	s.mu.Lock()
	defer s.mu.Unlock()
	pacer := t.lane.pacer
	if pacer.Running() >= least(seat.limits.Readers(t.lane.queue), pacer.Limits().Readers) {
		return Wait{}
	}
	if t.pace.Stale() {
		if rank := t.rank(); rank != queuedAt {
			return Requeue{rank}
		}
	}
	decision := seat.fit(t, now)
	switch decision := decision.(type) {
	case Start:
		t.state = started
		t.pace.Start(now, decision.Cores)
	case Defer:
		t.state = deferring
	}
	return decision
}

// finish reports whether the step had been given a reader and cores.
func (s *server) finish(t *Table, outcome attempt.Outcome, blocked bool, next []pacing.Step) (wasStarted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !outcome.Kind.Final() {
		next = nil
	}
	was := t.state
	t.state = waiting
	switch was {
	case started:
		ended := cmp.Or(outcome.Record.Ended, time.Now()) // the job's delay is not the step's time
		t.pace.Finish(ended, pacingOutcome(outcome, blocked), next...)
	case deferring:
		t.pace.Skip()
	}
	t.advance(outcome, next)
	return was == started
}

func pacingOutcome(outcome attempt.Outcome, blocked bool) pacing.Outcome {
	switch {
	case outcome.Kind == attempt.Done:
		return pacing.Done
	case outcome.Kind.Final():
		return pacing.Dropped
	case outcome.Cancelled && !blocked:
		return pacing.Cancelled
	}
	return pacing.Retry
}
