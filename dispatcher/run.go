package dispatcher

import (
	"context"
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/state/history"
)

// phase is where a run is in its life. It only ever moves on.
type phase int

const (
	// connecting lasts until the server is proved, cleared of lost sessions and locked.
	connecting phase = iota
	// planning reads the databases. Steps run meanwhile.
	planning
	// working has sent all that was planned.
	working
	// stopping starts nothing more, cancels what runs, and frees the server.
	stopping
	ended
)

// Run is one job at work on one server. Its life is in life.go.
type Run struct {
	id            int64
	request       Request
	deadline      admission.Deadline
	parts         *parts
	journal       *journal
	sites         *sites
	conversations *conversations

	// ctx ends when the run stops, which cancels its exchanges with servers.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// changed has the run look whether it is over.
	changed chan struct{}
	// readers are the goroutines that have one of its steps.
	readers sync.WaitGroup
	done    chan struct{}

	mu      sync.Mutex
	phase   phase
	stopped *stop // from the phase stopping on
	record  history.Run
}

func newRun(p *parts, req Request, record history.Run) *Run {
	r := &Run{
		id:       record.ID,
		request:  req,
		deadline: req.deadline(record),
		parts:    p,
		journal:  newJournal(p, req.Job, record),
		changed:  make(chan struct{}, 1),
		done:     make(chan struct{}),
		phase:    connecting,
		record:   record,
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.sites = newSites(r.ctx, p, r.journal, req.Job, r.fail, admission.Terms{
		ID:            record.ID,
		Job:           record.Job,
		Queue:         req.Job.Task.Profile().Queue,
		Started:       record.Started,
		Deadline:      r.deadline,
		FinishOnClose: req.Job.FinishOnClose,
		Stopping:      r.hasStopped,
	})
	r.conversations = &conversations{
		run:      record.ID,
		job:      req.Job,
		deadline: r.deadline.At,
		journal:  r.journal,
		sites:    r.sites,
		beside:   r.beside,
		changed:  r.wakeIfOver,
		visits:   map[string]*visit{},
		open:     map[broker.ID]*conversation{},
	}
	return r
}

// ID is the run's number in history.
func (r *Run) ID() int64 { return r.id }

// Wait returns the run's record once it has ended and its server is free.
func (r *Run) Wait() history.Run {
	<-r.done
	return r.snapshot()
}

// Abort starts nothing more and cancels what runs. Unless keepPaused is set,
// work that a later run would resume is discarded. It does not wait.
func (r *Run) Abort(keepPaused bool) { r.stop(abort(keepPaused)) }

func (r *Run) fail(err error) { r.stop(failure(err)) }

// stop moves the run to the phase stopping. The first reason stands.
func (r *Run) stop(why *stop) {
	r.mu.Lock()
	if r.phase < stopping {
		r.phase = stopping
		r.stopped = why
	}
	first := r.stopped
	r.mu.Unlock()
	r.cancel(first)
}

// enter moves the run on to a phase, unless it is past that.
func (r *Run) enter(next phase) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phase = max(r.phase, next)
}

func (r *Run) currentPhase() phase {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.phase
}

// hasStopped reports that the run starts nothing more.
func (r *Run) hasStopped() bool { return r.currentPhase() >= stopping }

func (r *Run) whyStopped() *stop {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stopped
}

func (r *Run) snapshot() history.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

// setRecord replaces the record. One that has its end moves the run to the last phase.
func (r *Run) setRecord(record history.Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record = record
	if !record.Ended.IsZero() {
		r.phase = ended
	}
}

// beside lists the sites of the job's other runs on this run's server.
func (r *Run) beside() (others []*sites) {
	for _, other := range r.parts.runs.beside(r.snapshot()) {
		others = append(others, other.sites)
	}
	return others
}

// wakeIfOver has the run look at once whether it is over, unless it plainly is not.
func (r *Run) wakeIfOver() {
	if r.conversations.unfinished.Load() > 0 && !r.hasStopped() && !r.deadline.Passed(time.Now()) {
		return
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}
