package monitor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Status is a step in a reader's hands, as `maintd status` shows it.
type Status struct {
	Number int `json:"reader"`
	// Session is 0 until it has a connection.
	Session int `json:"session"`
	history.Object
	Kind      string    `json:"kind"`
	Target    string    `json:"target,omitempty"`
	Statement string    `json:"statement"`
	Cores     int       `json:"cores"`
	Started   time.Time `json:"started"`
	Seconds   float64   `json:"elapsed_seconds"`
	// Percent is set for the statements whose progress the server reports.
	Percent float64 `json:"percent,omitempty"`
	// BlockedBy is the session that it waits for; Blocking is a user's that waits for it.
	BlockedBy int `json:"blocked_by,omitempty"`
	Blocking  int `json:"blocking,omitempty"`
	// Lingering is set while its session is being killed or rolls back.
	Lingering *sqlserver.Lingering `json:"lingering,omitempty"`
}

// Step is what the monitor must know of a step.
type Step struct {
	Database tasks.Database
	Queue    tasks.Queue
	// Writes has the log and replica guards look at its database.
	Writes bool
	Stop   tasks.Stop
	Cancel context.CancelCauseFunc
}

// Reader watches one attempt at a step. It is an attempt.Watcher.
type Reader struct {
	watch *Watch
	step  Step

	mu            sync.Mutex
	status        Status
	blockingSince time.Time
}

// NewReader starts to watch a step. The caller closes the Reader.
func (w *Watch) NewReader(step Step, status Status) *Reader {
	reader := &Reader{watch: w, step: step, status: status}
	if step.Writes {
		w.pressure.add(step.Database)
	}
	w.readers.add(reader)
	return reader
}

// Close stops watching.
func (r *Reader) Close() { r.watch.readers.remove(r) }

// Status describes the step as it is now.
func (r *Reader) Status(now time.Time) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.Seconds = now.Sub(status.Started).Seconds()
	return status
}

// Ready returns nil once the job's lock is proved to be held, and no stray can share the lane with the step.
func (r *Reader) Ready(ctx context.Context) error {
	if err := r.watch.proveLock(ctx); err != nil {
		return fmt.Errorf("%w: %w", attempt.ErrNotReady, err)
	}
	for _, lost := range r.watch.server.straysBefore(r.step.Queue, r.step.Database.Name) {
		if err := r.end(ctx, lost); err != nil {
			return err
		}
	}
	return nil
}

// end is for the runs under way. One that starts later sweeps the strays away by itself.
func (r *Reader) end(ctx context.Context, lost stray) error {
	err := r.watch.run.Pool.End(ctx, lost.session, sqlserver.Ending{Report: r.Lingering, Hurried: true})
	unknowable := errors.Is(err, sqlserver.ErrBlind) || sqlserver.Has(err, sqlserver.CannotOpenDatabase)
	if err != nil && !unknowable {
		return fmt.Errorf("end session %d, which an earlier step left: %w", lost.session.ID, err)
	}
	r.watch.server.removeStray(lost)
	r.Lingering(nil)
	return nil
}

// Check returns an attempt.Pressure while the database's log or replicas call for a halt.
func (r *Reader) Check(ctx context.Context, session *sqlserver.Session) error {
	return r.watch.pressure.check(ctx, r.step.Database, session)
}

// Held holds the database's steps back, this one too, for as long as the step says.
func (r *Reader) Held(held *tasks.Held) {
	r.watch.pressure.hold(r.step.Database.Name, held.Reason, held)
}

// Strayed has later steps in the lane end the session first.
func (r *Reader) Strayed(session *sqlserver.Session) {
	r.watch.server.addStray(stray{session: session, queue: r.step.Queue, database: r.step.Database.Name})
}

// Stopping reports whether the step's run is.
func (r *Reader) Stopping() bool { return r.watch.run.Admission.Stopping() }

// Started notes the step's session, which the guards now watch.
func (r *Reader) Started(session int, at time.Time, statement string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Session = session
	r.status.Started = at
	r.status.Statement = statement
}

// Sent shows the statement in the status.
func (r *Reader) Sent(statement string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Statement = statement
}

// Lingering shows a session's rollback in the status.
func (r *Reader) Lingering(left []sqlserver.Lingering) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Lingering = nil
	if len(left) > 0 {
		r.status.Lingering = &left[0]
	}
}

// guardAgainstBlocking cancels a step that has kept a user waiting for too long.
func (r *Reader) guardAgainstBlocking(activity guards.Activity, now time.Time) {
	victim, waited := r.observe(activity, now)
	limit := r.watch.run.Guards.Blocking
	blockedTooLong := victim != 0 && limit > 0 && waited > limit
	if r.step.Queue.Policy().YieldsToUsers && blockedTooLong {
		r.step.Cancel(attempt.InTheWay{Reason: fmt.Sprintf("it blocked session %d for %s", victim, value.Rough(waited))})
	}
}

// observe takes in what the server shows of the step, and returns the user's session that waits for it, if any.
func (r *Reader) observe(activity guards.Activity, now time.Time) (victim int, waited time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	session := r.status.Session
	if session == 0 {
		return 0, 0
	}
	victim, waited = activity.Victim(session)
	r.status.Percent = activity.Percent(session)
	r.status.BlockedBy = activity.Blocker(session)
	r.status.Blocking = victim
	if victim == 0 || r.blockingSince.IsZero() {
		r.blockingSince = now
	}
	// Applications time out and try again, so no single wait may grow long enough.
	return victim, max(waited, now.Sub(r.blockingSince))
}

// yieldTo cancels a step that is at work and keeps its progress.
func (r *Reader) yieldTo(pressure attempt.Pressure) {
	atWork := r.Status(time.Now()).Session != 0
	if atWork && r.step.Stop == tasks.KeepsProgress {
		r.step.Cancel(pressure)
	}
}
