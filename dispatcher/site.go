package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/dispatcher/monitor"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// briefSweep is how long a run that does not await rollbacks waits for sessions that it
// has killed. They do no more work, and what is left of them is swept by a later run.
const briefSweep = 3 * time.Second

// site is a run on one server. It joins the three packages that each keep a side of that:
// the planner has its connections, admission its standing and its gate, and the monitor its watch.
type site struct {
	parts    *parts
	journal  *journal
	planner  *planner.Planner
	standing *admission.Standing

	// These are set by join, and then stay as they are.
	mark  history.Mark
	gate  *admission.Gate
	watch *monitor.Watch

	// lingering are the sessions, of this run or an earlier one, that are being ended.
	lingering atomic.Pointer[[]sqlserver.Lingering]
}

// recordArrival records, in a commit of its own, that a run is about to have sessions on a server.
type recordArrival func(*state.Tx, *planner.Planner) error

// connect reaches the server and proves which it is. A hurried caller does not
// wait for a server that is away, but tries once more if only a reply is missing.
func (s *site) connect(ctx context.Context, hurried bool) error {
	err := s.planner.Connect(ctx)
	pauses := monitor.RetryPauses
	if errors.Is(err, sqlserver.ErrSilent) {
		s.standing.ServerAway(err)
		pauses.Next()
		err = s.planner.Connect(ctx)
	}
	for !hurried && sqlserver.Classify(err) == sqlserver.Away {
		s.standing.ServerAway(err)
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
		err = s.planner.Connect(ctx)
	}
	s.standing.ServerBack()
	if err != nil {
		return err
	}
	return s.identify(ctx)
}

func (s *site) identify(ctx context.Context) error {
	job := s.planner.Job
	candidate := identity.Candidate{Entry: job.Server.Name, Pool: s.planner.Pool, Fleet: job.Fleet(), Live: s.parts.runs.servers}
	instance, warning, err := s.parts.identities.Identify(ctx, candidate)
	if warning != "" {
		s.journal.warn(warning)
	}
	s.planner.Instance = instance
	return err
}

// join takes the run's place among the others on the server. Unless it fails, leave must follow.
func (s *site) join(record recordArrival, fail func(error)) error {
	p := s.planner
	timings, err := s.parts.history.Timings(p.Instance)
	if err != nil {
		return err
	}
	if err := s.parts.store.Write(func(tx *state.Tx) error { return record(tx, p) }); err != nil {
		return err
	}
	s.standing.Connected(p.Instance, p.Facts.Name)
	if err := s.parts.service.serve(p.Instance, p.Limits); err != nil {
		return err
	}
	estimator := admission.Estimator(timings)
	err = s.parts.broker.Write(func(*broker.Tx) error {
		s.gate = s.parts.admission.Join(s.standing, p.Limits, estimator)
		return nil
	})
	if err != nil {
		return err
	}
	s.watch = s.parts.monitors.Of(s.gate.Instance()).Watch(monitor.Watched{
		Job:       history.JobKey(p.Job.Name, p.Job.Part),
		Owner:     s.parts.identities.Owner() + p.Instance,
		Guards:    p.Job.Guards,
		Pool:      p.Pool,
		Facts:     p.Facts,
		Admission: s.standing,
		Record:    s.journal.event,
		Fail:      fail,
	})
	return nil
}

// makeReady clears away what earlier runs have left, and takes the job's lock.
func (s *site) makeReady(ctx context.Context) error {
	if err := s.sweepFirst(ctx); err != nil {
		return err
	}
	if !s.planner.Facts.SeesSessions {
		s.journal.warn("the blocking and replica guards are off, and a lost session cannot be killed: " + sqlserver.ErrBlind.Error())
	}
	err := s.watch.TakeLock(ctx)
	switch {
	case errors.Is(err, sqlserver.ErrLocked):
		const text = "job %s is %w: %w; wait for it, or abort it on its own machine"
		return fmt.Errorf(text, s.planner.Job.Name, ErrAlreadyRunning, err)
	case sqlserver.Classify(err) == sqlserver.Away:
		return nil // the watch takes it when the server is back
	}
	return err
}

func (s *site) policy() tasks.Policy { return s.planner.Job.Task.Profile().Queue.Policy() }

func (s *site) sweepFirst(ctx context.Context) error {
	ownTask := s.planner.Job.TaskName
	switch policy := s.policy(); {
	case policy.AwaitsRollbacks:
		return s.sweepPredecessors(ctx, "", time.Time{})
	case policy.Punctual: // nothing that goes wrong here keeps it from starting
		s.sweepBriefly(ctx, ownTask)
		return nil
	}
	return s.sweepPredecessors(ctx, ownTask, time.Time{})
}

func (s *site) sweepBriefly(ctx context.Context, task string) {
	if err := s.sweepPredecessors(ctx, task, time.Now().Add(briefSweep)); err != nil {
		s.journal.warn("a session of an earlier run may still be on the server: " + err.Error())
	}
}

// sweepPredecessors is for one task or, if that is empty, for all. It waits for
// rollbacks until a time or, if that is zero, to their end.
func (s *site) sweepPredecessors(ctx context.Context, task string, until time.Time) error {
	return s.parts.sweeper.SweepPredecessors(ctx, monitor.Predecessors{
		Server:   s.planner.Job.Server,
		Instance: s.mark.Instance,
		Task:     task,
		Ending:   sqlserver.Ending{Report: s.showLingering, Until: until},
		Warn:     s.journal.warn,
	})
}

func (s *site) showLingering(left []sqlserver.Lingering) { s.lingering.Store(&left) }

// abandon discards the work that a later run would resume.
func (s *site) abandon(ctx context.Context) error {
	discarded, err := s.planner.Abandon(ctx, s.mark.Instance)
	for _, line := range discarded {
		s.journal.event(history.Note, line)
	}
	return err
}

// leave reports whether it is known that nothing of the run is left on the server.
func (s *site) leave(ctx context.Context, why *stop) (cleared bool) {
	if why.cause == finished && !s.policy().AwaitsRollbacks {
		s.sweepBriefly(ctx, "")
	}
	_ = s.parts.broker.Write(func(*broker.Tx) error { // a store that failed is reported when the run is concluded
		s.parts.admission.Leave(s.gate)
		return nil
	})
	s.watch.Close()
	s.planner.Close()
	if !s.planner.Pool.Lost() {
		return true
	}
	err := s.parts.sweeper.Sweep(ctx, s.planner.Job.Server, s.mark, sqlserver.Ending{Report: s.showLingering, Hurried: true})
	if err != nil {
		const text = "a session of this run may still be on the server; the next run, or `maintd run --abort`, ends it: "
		s.journal.warn(text + err.Error())
	}
	return err == nil
}
