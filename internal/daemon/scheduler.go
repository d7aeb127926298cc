package daemon

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// longestSleep bounds how long a step of the clock goes unnoticed: timers do not follow it.
const longestSleep = time.Minute

// scheduler decides when each job starts. One goroutine uses it.
type scheduler struct {
	host host
	log  zerolog.Logger

	entries  []*entry // in the config's order
	byKey    map[string]*entry
	byServer map[string][]*entry
	ended    chan history.Run
	missed   []miss
}

func newScheduler(h host, log zerolog.Logger) (*scheduler, error) {
	s := &scheduler{host: h, log: log, byKey: map[string]*entry{}, ended: make(chan history.Run)}
	positions, err := recallByKey[position](h, positionKind)
	for key, p := range positions {
		s.byKey[key] = &entry{position: p, saved: p}
	}
	return s, err
}

// configure replaces the jobs. Those that are gone or disabled are forgotten,
// so that nothing is made up for them when they return.
func (s *scheduler) configure(ctx context.Context, jobs []config.Job) error {
	runs, err := s.host.Latest("")
	if err != nil {
		return err
	}
	latest := map[string]history.Run{}
	for _, run := range runs {
		latest[keyOfRun(run)] = run
	}
	now := s.host.Now()
	old := s.byKey
	isFirstConfig := s.byServer == nil
	s.entries = nil
	s.byKey = map[string]*entry{}
	s.byServer = map[string][]*entry{}
	for _, job := range jobs {
		if !job.Enabled || job.Schedule == nil && len(job.After) == 0 {
			continue
		}
		key := keyOf(job)
		e, known := old[key]
		delete(old, key)
		if !known {
			e = &entry{position: position{Ended: latest[key].ID}}
		}
		e.setJob(job, now)
		s.entries = append(s.entries, e)
		s.byKey[key] = e
		s.byServer[job.Server.Name] = append(s.byServer[job.Server.Name], e)
	}
	if isFirstConfig {
		s.catchUp(ctx, latest, now)
	}
	var forgotten []tasks.Fact
	for key := range old {
		forgotten = append(forgotten, tasks.Fact{Kind: positionKind, Key: key})
	}
	return s.host.Commit(forgotten, nil)
}

// loop starts jobs until ctx ends or it is interrupted.
func (s *scheduler) loop(ctx context.Context, interrupt <-chan struct{}) (err error) {
	timer := time.NewTimer(longestSleep)
	defer timer.Stop()
	var last time.Time
	for wake := s.host.Now(); ctx.Err() == nil; {
		now := s.host.Now()
		setBack := now.Before(last)
		if setBack || reached(wake, now) {
			wake, err = s.pass(ctx, now, setBack)
			if err != nil {
				return err
			}
		}
		last = now
		timer.Reset(value.Earliest(wake, now.Add(longestSleep)).Sub(s.host.Now()))
		select {
		case <-timer.C:
		case run := <-s.ended:
			s.collect(run)
			wake = now
		case <-interrupt:
			// What has just come due still belongs to the old schedules.
			_, err := s.pass(ctx, s.host.Now(), false)
			return err
		case <-ctx.Done():
		}
	}
	return nil
}

// collect takes every run that has ended, so that they share one commit.
func (s *scheduler) collect(run history.Run) {
	for {
		if e := s.byKey[keyOfRun(run)]; e != nil {
			e.running = max(0, e.running-1) // a reload may have replaced the entry
			s.finish(e, run)
		}
		select {
		case run = <-s.ended:
		default:
			return
		}
	}
}

// pass starts what is due, and returns when something next is.
func (s *scheduler) pass(ctx context.Context, now time.Time, setBack bool) (wake time.Time, err error) {
	var due []*entry
	for _, e := range s.entries {
		if !setBack && !reached(e.wake, now) {
			continue
		}
		if lost := e.advance(now); !lost.IsZero() {
			s.missed = append(s.missed, s.logMiss(e, lost, tooLate(e.job)))
		}
		due = append(due, e)
	}
	// Starting comes before saving: after a crash between the two, history shows the run.
	err = s.startAll(ctx, due, now)
	for _, e := range due {
		e.wake = e.nextWake(now)
	}
	for _, e := range s.entries {
		wake = value.Earliest(wake, e.wake)
	}
	return wake, errors.Join(err, s.save())
}

// startAll starts the entries side by side, so that a fleet's runs share their commits.
func (s *scheduler) startAll(ctx context.Context, due []*entry, now time.Time) (err error) {
	type start struct {
		entry *entry
		wait  func() history.Run
		err   error
	}
	var starts []*start
	var starting sync.WaitGroup
	for _, e := range due {
		if req, ready := e.request(now); ready {
			start := &start{entry: e}
			starts = append(starts, start)
			starting.Go(func() { start.wait, start.err = s.host.Start(req) })
		}
	}
	starting.Wait()
	for _, start := range starts {
		err = cmp.Or(err, s.started(ctx, start.entry, start.wait, start.err))
	}
	return err
}

// request returns the run that the entry can start now. A start that is pending
// goes before an interrupted run, whose unfinished work it takes first anyway.
func (e *entry) request(now time.Time) (dispatcher.Request, bool) {
	wantsToStart := e.Pending.exists() || e.interrupted.ID != 0
	if !wantsToStart || !opening(e.job, now).Equal(now) {
		return dispatcher.Request{}, false
	}
	if e.Pending.exists() {
		return dispatcher.Request{Job: e.job, Trigger: e.Pending.Trigger, Deadline: deadline(e.job, e.Pending.Due)}, true
	}
	return dispatcher.Request{Job: e.job, Trigger: dispatcher.Resumed, Resumes: e.interrupted}, true
}

// started notes what came of a start.
func (s *scheduler) started(ctx context.Context, e *entry, wait func() history.Run, err error) error {
	e.interrupted = history.Run{}
	if _, closed := errors.AsType[*dispatcher.WindowError](err); closed {
		return nil // it closed this instant: the next pass finds the start missed
	}
	switch {
	case errors.Is(err, dispatcher.ErrAlreadyRunning):
		s.overlap(e, err)
	case err != nil:
		return err
	default:
		e.overlapTold = false
		s.follow(ctx, e, wait)
	}
	e.Pending = pendingStart{}
	return nil
}

// follow brings the end of an entry's run to the loop.
func (s *scheduler) follow(ctx context.Context, e *entry, wait func() history.Run) {
	e.running++
	go func() {
		select {
		case s.ended <- wait():
		case <-ctx.Done(): // the next start finds its end in history
		}
	}()
}

// save commits the positions that changed, with the notifications of missed starts.
func (s *scheduler) save() error {
	var facts []tasks.Fact
	for _, e := range s.entries {
		if e.position != e.saved {
			facts = append(facts, tasks.Fact{Kind: positionKind, Key: keyOf(e.job), Value: tasks.Encode(e.position)})
			e.saved = e.position
		}
	}
	events := missedEvents(s.missed)
	s.missed = nil
	if len(facts)+len(events) == 0 {
		return nil
	}
	return s.host.Commit(facts, events)
}

func (s *scheduler) logOf(e *entry) *zerolog.Logger {
	return new(s.log.With().Str("job", e.job.Name).Str("server", e.job.Server.Name).Logger())
}
