package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Run is one job at work on one server.
type Run struct {
	*planner // set once the run has its password
	d        *Dispatcher
	id       int64
	request  Request
	queue    tasks.Queue
	deadline time.Time // zero without a window or a time limit
	log      zerolog.Logger

	// ctx ends when the run stops. Its cause is a *halt, or the error that fails the run.
	ctx     context.Context
	stop    context.CancelCauseFunc
	changed chan struct{} // tells the host to look whether the run is over
	working sync.WaitGroup
	done    chan struct{}

	// The rest is guarded by the Dispatcher's mu.
	record   history.Run
	server   *server
	lock     *sqlserver.Lock
	paces    map[tasks.Queue]*pacing.Run
	tables   map[broker.ID]*table // those with an open conversation
	active   map[*reader]bool
	dbs      map[string]*database
	steps    int  // numbered so far
	finished int  // tables
	enlisted bool // dbs is complete
	planned  bool // every database has been
	// advanced is when it started, or a step last ended. awaiting is set while work waits for its turn.
	advanced time.Time
	awaiting bool
	// leftUnplanned counts the databases with unfinished work that are still being read.
	leftUnplanned int
	away          string // why the server takes no work
	hold          hold
	recordedHold  hold // the one that history has as open
	lingering     []sqlserver.Lingering
	problems      []string // fail the run without stopping it
	told          map[notify.Kind]bool
	feed          feed
}

// halt is a reason to stop a run that is not a failure.
type halt struct {
	outcome    history.RunOutcome
	reason     string
	keepPaused bool
}

func (h *halt) Error() string { return h.reason }

const abortedReason = "the run was aborted"

var (
	errFinished = &halt{outcome: history.Succeeded}
	errClosed   = &halt{outcome: history.Incomplete, reason: "the window closed"}
	errTimeUp   = &halt{outcome: history.Incomplete, reason: "the time limit was reached"}
	errShutdown = &halt{outcome: history.Interrupted, reason: "maintd was stopped"}
)

func newRun(d *Dispatcher, req Request, now time.Time) *Run {
	job := req.Job
	r := &Run{
		d: d, request: req, queue: job.Task.Profile().Queue, advanced: now,
		changed: make(chan struct{}, 1), done: make(chan struct{}),
		paces: map[tasks.Queue]*pacing.Run{}, tables: map[broker.ID]*table{}, active: map[*reader]bool{},
		dbs: map[string]*database{}, told: map[notify.Kind]bool{},
		record: history.Run{
			Job: job.Name, Part: job.Part, Task: job.TaskName, Server: job.Server.Name,
			Trigger: string(req.Trigger), Partial: req.Trigger == Manual && job.Partial(), Started: now, Spec: string(tasks.Encode(job.Spec)),
		},
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	if job.Window != nil {
		span, _ := job.Window.At(now)
		r.record.WindowOpen = span.Open
	}
	r.deadline = req.Until(now)
	r.record.WindowClose = r.deadline
	return r
}

// ID is the run's number in history.
func (r *Run) ID() int64 { return r.id }

// Wait returns the run's record once it has ended and its server is free.
func (r *Run) Wait() history.Run {
	<-r.done
	return r.record
}

// Abort starts nothing more and cancels what runs. Unless keepPaused is set,
// work that a later run would resume is discarded. It does not wait.
func (r *Run) Abort(keepPaused bool) {
	r.stop(&halt{history.RunAborted, abortedReason, keepPaused})
}

// jobKey names the job among those of its server.
func (r *Run) jobKey() string { return history.JobKey(r.request.Job.Name, r.request.Job.Part) }

func (r *Run) sameJob(other *Run) bool {
	a, b := &r.record, &other.record
	return r.jobKey() == other.jobKey() && (a.Server == b.Server || a.Instance != "" && a.Instance == b.Instance)
}

// host is the run's life, from connecting to its record in history.
func (r *Run) host() {
	defer close(r.done)
	r.log.Info().Str("task", r.request.Job.TaskName).Str("trigger", string(r.request.Trigger)).Msg("run started")
	var helpers sync.WaitGroup
	helpers.Go(func() {
		err := r.prepare()
		if err == nil {
			helpers.Go(r.watch)
			err = r.plan()
		}
		if err != nil {
			r.stop(err)
		}
	})
	r.supervise()
	helpers.Wait()
	r.end(context.Cause(r.ctx))
}

// prepare connects, clears away what a predecessor left, and takes the job's lock.
func (r *Run) prepare() error {
	p, err := r.d.newPlanner(r.request.Job)
	if err != nil {
		return err
	}
	p.started = r.record.Started
	r.planner = p
	if err := r.reach(); err != nil {
		return err
	}
	if err := r.identify(); err != nil {
		return err
	}
	if err := r.d.attach(r); err != nil {
		return err
	}
	// The token is on disk before any session does work, so that a successor can find them all.
	if err := r.d.store.Write(func(tx *state.Tx) error { return history.SaveRun(tx, r.snapshot()) }); err != nil {
		return err
	}
	if err := r.sweepFirst(); err != nil {
		return err
	}
	if !r.facts.SeesSessions {
		r.warn("the blocking and replica guards are off, and a lost session cannot be killed: " + sqlserver.ErrBlind.Error())
	}
	err = r.lock.Hold(r.ctx)
	if errors.Is(err, sqlserver.ErrLocked) {
		return fmt.Errorf("job %s is %w: %w; wait for it, or abort it on its own machine", r.request.Job.Name, ErrAlreadyRunning, err)
	}
	if sqlserver.Classify(err) == sqlserver.Away {
		return nil // the watch takes it when the server is back
	}
	return err
}

// reach connects. An unattended run waits for a server that is away, and any
// run tries once more if only a reply is missing.
func (r *Run) reach() error {
	for pause := time.Second; ; pause = min(2*pause, longestRetry) {
		err := r.connect(r.ctx)
		if pause == time.Second && errors.Is(err, sqlserver.ErrSilent) {
			r.setAway(err)
			continue
		}
		if r.request.Trigger.attended() || sqlserver.Classify(err) != sqlserver.Away {
			r.setAway(nil)
			return err
		}
		r.setAway(err)
		if sleep(r.ctx, pause); r.ctx.Err() != nil {
			return context.Cause(r.ctx)
		}
	}
}

// identify proves which server the run is on.
func (r *Run) identify() (err error) {
	var warning string
	r.instance, warning, err = r.d.identities.Identify(r.ctx, identity.Candidate{
		Entry: r.job.Server.Name, Pool: r.pool, Fleet: r.job.Fleet(), Live: r.d.liveServers,
	})
	if warning != "" {
		r.warn(warning)
	}
	return err
}

func (r *Run) snapshot() history.Run {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	return r.record
}

// idle reports that no reader has a step of the run.
func (r *Run) idle() bool {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	return len(r.active) == 0
}

func (r *Run) signal() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}
