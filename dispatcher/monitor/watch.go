package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// RetryPauses are the waits between the looks at a server that is away.
var RetryPauses = backoff.Pauses{First: time.Second, Longest: 15 * time.Second}

// Watched is a run on a server. Its own login does the looking, by its own job's thresholds.
type Watched struct {
	// Job names the lock, and Owner the state directory that takes it.
	Job, Owner string
	Guards     config.Guards
	Pool       *sqlserver.Pool
	Facts      sqlserver.Server
	Admission  *admission.Standing
	// Record adds an event to the run's history, and Fail stops the run.
	Record func(history.EventKind, string)
	Fail   func(error)
}

// guardFailed reports a guard that cannot do its job, and whether there was an error.
func (w Watched) guardFailed(guard string, err error) bool {
	refused := len(sqlserver.Numbers(err)) > 0 && sqlserver.Classify(err) == sqlserver.Permanent
	switch {
	case sqlserver.Denied(err):
		const text = "the %s guard lacks a permission and is not protecting this run; `maintd doctor` prints the GRANT"
		w.Record(history.Warning, fmt.Sprintf(text, guard))
	case refused:
		w.Record(history.Warning, fmt.Sprintf("the %s guard is not protecting this run: %v", guard, err))
	}
	return err != nil
}

// Watch is a server's monitor at work for one run.
type Watch struct {
	server   *Server
	run      Watched
	lock     *sqlserver.Lock
	readers  *readers
	pressure *pressureGuard
}

// Watch returns a Watch that the caller closes. It holds no lock yet.
func (s *Server) Watch(run Watched) *Watch {
	atWork := &readers{set: map[*Reader]bool{}}
	return &Watch{
		server:   s,
		run:      run,
		lock:     s.shareLock(run.Job, sqlserver.NewLock(run.Pool, run.Job, run.Owner)),
		readers:  atWork,
		pressure: &pressureGuard{run: run, readers: atWork, databases: map[string]*guarded{}},
	}
}

// Close gives up the job's lock, unless another run shares it.
func (w *Watch) Close() {
	if last := w.server.unshareLock(w.run.Job); last {
		w.lock.Release()
	}
}

// TakeLock takes the job's lock for the first time.
func (w *Watch) TakeLock(ctx context.Context) error { return w.lock.Hold(ctx) }

// Loop looks at the server each second until ctx ends: whether it is there,
// whether the job's lock is held, and what the guards say.
func (w *Watch) Loop(ctx context.Context) {
	pauses := RetryPauses
	for pauses.Wait(ctx) == nil {
		if w.proveLock(ctx) != nil {
			continue
		}
		pauses.Reset()
		w.run.Admission.ServerBack()
		if w.run.Facts.SeesSessions {
			w.lookAtReaders(ctx)
		}
		w.pressure.lookAgain(ctx)
	}
}

// proveLock proves that the job's lock is held. If not, nothing starts until the loop has it again.
func (w *Watch) proveLock(ctx context.Context) error {
	err := w.lock.Hold(ctx)
	switch {
	case sqlserver.LoginRefused(err):
		w.run.Fail(err)
	case err != nil && !w.run.Admission.Stopping():
		w.run.Admission.ServerAway(err)
	}
	return err
}

// Readers describes the steps that readers have in hand.
func (w *Watch) Readers(now time.Time) (statuses []Status) {
	for _, reader := range w.readers.all() {
		statuses = append(statuses, reader.Status(now))
	}
	return statuses
}

// lookAtReaders updates the running steps' progress, and cancels those that block users.
func (w *Watch) lookAtReaders(ctx context.Context) {
	scopes := map[string]bool{}
	for _, reader := range w.readers.all() {
		scopes[w.scope(reader)] = true
	}
	for scope := range scopes {
		activity, ok := w.activity(ctx, scope)
		for _, reader := range w.readers.all() {
			if ok && w.scope(reader) == scope {
				reader.guardAgainstBlocking(activity, time.Now())
			}
		}
	}
}

// scope is the database from which a reader's session is seen. Azure SQL
// Database shows one database's sessions at a time, and numbers each one's by itself.
func (w *Watch) scope(reader *Reader) string {
	if w.run.Facts.Edition == sqlserver.AzureDatabase {
		return reader.step.Database.Name
	}
	return ""
}

func (w *Watch) activity(ctx context.Context, scope string) (activity guards.Activity, ok bool) {
	session, err := w.run.Pool.Catalog(ctx, scope)
	if err != nil {
		return activity, false
	}
	defer session.Release()
	activity, err = guards.Look(ctx, session)
	return activity, !w.run.guardFailed("blocking", err)
}

// readers are those that have a step of the run.
type readers struct {
	mu  sync.Mutex
	set map[*Reader]bool
}

func (r *readers) add(reader *Reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.set[reader] = true
}

func (r *readers) remove(reader *Reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.set, reader)
}

func (r *readers) all() []*Reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.set))
}
