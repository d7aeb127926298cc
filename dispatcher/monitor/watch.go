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

// Subject is a run on a server. Its own login does the looking, by its own job's thresholds.
type Subject struct {
	// Job names the lock, and Owner the state directory that takes it.
	Job, Owner string
	Guards     config.Guards
	Pool       *sqlserver.Pool
	Facts      sqlserver.Server
	Admission  *admission.Run
	// Record adds an event to the run's history, and Fail stops the run.
	Record func(history.EventKind, string)
	Fail   func(error)
}

// guardFailed reports a guard that cannot do its job, and whether there was an error.
func (s Subject) guardFailed(guard string, err error) bool {
	refused := len(sqlserver.Numbers(err)) > 0 && sqlserver.Classify(err) == sqlserver.Permanent
	switch {
	case sqlserver.Denied(err):
		const text = "the %s guard lacks a permission and is not protecting this run; `maintd doctor` prints the GRANT"
		s.Record(history.Warning, fmt.Sprintf(text, guard))
	case refused:
		s.Record(history.Warning, fmt.Sprintf("the %s guard is not protecting this run: %v", guard, err))
	}
	return err != nil
}

// Watch is a server's monitor at work for one run.
type Watch struct {
	server   *Server
	subject  Subject
	lock     *sqlserver.Lock
	readers  *readers
	pressure *pressureGuard
}

// Watch returns a Watch that the caller closes. It holds no lock yet.
func (s *Server) Watch(subject Subject) *Watch {
	atWork := &readers{set: map[*Reader]bool{}}
	return &Watch{
		server:   s,
		subject:  subject,
		lock:     s.shareLock(subject.Job, sqlserver.NewLock(subject.Pool, subject.Job, subject.Owner)),
		readers:  atWork,
		pressure: &pressureGuard{subject: subject, readers: atWork, databases: map[string]*guarded{}},
	}
}

// Close gives up the job's lock, unless another run shares it.
func (w *Watch) Close() {
	if last := w.server.unshareLock(w.subject.Job); last {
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
		if w.holdLock(ctx) != nil {
			continue
		}
		pauses.Reset()
		w.subject.Admission.ServerBack()
		if w.subject.Facts.SeesSessions {
			w.lookAtReaders(ctx)
		}
		w.pressure.lookAgain(ctx)
	}
}

// holdLock proves that the job's lock is held. If not, nothing starts until the loop has it again.
func (w *Watch) holdLock(ctx context.Context) error {
	err := w.lock.Hold(ctx)
	cancelled := context.Cause(ctx) != nil
	switch {
	case sqlserver.LoginRefused(err):
		w.subject.Fail(err)
	case err != nil && !cancelled:
		w.subject.Admission.ServerAway(err)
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
	if w.subject.Facts.Edition == sqlserver.AzureDatabase {
		return reader.step.Database.Name
	}
	return ""
}

func (w *Watch) activity(ctx context.Context, scope string) (activity guards.Activity, ok bool) {
	session, err := w.subject.Pool.Catalog(ctx, scope)
	if err != nil {
		return activity, false
	}
	defer session.Release()
	activity, err = guards.Look(ctx, session)
	return activity, !w.subject.guardFailed("blocking", err)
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
