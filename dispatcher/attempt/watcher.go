package attempt

import (
	"context"
	"errors"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Watcher follows an attempt, and may hold it back. In a run, that is the server's monitor.
type Watcher interface {
	// Ready is asked before the step has a session. Its error keeps the step from starting.
	Ready(ctx context.Context) error
	// Check is asked on the step's session, and likewise.
	Check(ctx context.Context, session *sqlserver.Session) error
	Started(session int, at time.Time, statement string)
	Sent(statement string)
	// Held tells of a step that has stopped itself for its database's log.
	Held(held *tasks.Held)
	// Lingering tells of a lost session while it is being ended.
	Lingering(left []sqlserver.Lingering)
	// Strayed tells of a lost session that may still be at work.
	Strayed(session *sqlserver.Session)
	// Stopping reports that no further step will start in any case.
	Stopping() bool
}

// Unwatched is the Watcher that holds nothing back.
type Unwatched struct{}

func (Unwatched) Ready(context.Context) error                     { return nil }
func (Unwatched) Check(context.Context, *sqlserver.Session) error { return nil }
func (Unwatched) Started(int, time.Time, string)                  {}
func (Unwatched) Sent(string)                                     {}
func (Unwatched) Held(*tasks.Held)                                {}
func (Unwatched) Lingering([]sqlserver.Lingering)                 {}
func (Unwatched) Strayed(*sqlserver.Session)                      {}
func (Unwatched) Stopping() bool                                  { return false }

var (
	// ErrNotReady is wrapped by Ready for a step that is to come again as if it had never been tried.
	ErrNotReady = errors.New("waiting for the server")
	// ErrAborted is wrapped by the cause of a step's context when somebody aborts its run.
	ErrAborted = errors.New("the run was aborted")
)

// InTheWay is the cause of a step's context when users wait for the step.
type InTheWay struct{ Reason string }

func (e InTheWay) Error() string { return e.Reason }

// Pressure holds a step back, or cancels it, for its database's log or replicas.
type Pressure struct{ Reason string }

func (e Pressure) Error() string { return e.Reason }
