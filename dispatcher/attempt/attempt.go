// Package attempt makes one try at one step, and says what came of it. Runs,
// previews and the tests of tasks all go through it, so they treat a step alike.
package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// inspectionTimeout bounds the look at what a stopped step left behind.
const inspectionTimeout = 5 * time.Minute

// Attempt is one try at a step.
type Attempt struct {
	Task tasks.Task
	// Input describes the step's database at the moment of the call.
	Input      func() tasks.Input
	Object     history.Object
	Step       tasks.Step
	Grant      tasks.Grant
	LogPercent float64
	// Reader is the reader's number, for history.
	Reader  int
	Earlier Setbacks
	Watcher Watcher
	// Hurried does not wait for a server that has gone away with the step's session.
	Hurried bool
	// Elsewhere is set if the step was planned on another server.
	Elsewhere bool
}

// Try runs the step. The step's context cancels it. The run's context, which
// is its parent, bounds the wait for a server that has gone with the session.
func (a Attempt) Try(run, step context.Context) Outcome {
	t := &try{Attempt: a}
	err := Contain(func() error { return t.execute(run, step) })
	outcome := t.judge(step, err)
	if err == nil && outcome.Result.Delay > 0 {
		_ = backoff.Sleep(step, outcome.Result.Delay) // the step is done, whatever ends the pause
	}
	return outcome
}

// Inspect asks a task that is a tasks.Inspector, on a fresh session, whether the step's statement finished.
func (a Attempt) Inspect(ctx context.Context, x tasks.Execution) (result tasks.Result, done bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), inspectionTimeout)
	defer cancel()
	x.Session, err = a.connect(ctx, x.Input)
	if err != nil {
		return result, false, err
	}
	defer x.Session.Release()
	return a.Task.(tasks.Inspector).Inspect(ctx, x)
}

// connect opens a session where the task's steps run.
func (a Attempt) connect(ctx context.Context, in tasks.Input) (*sqlserver.Session, error) {
	if a.Task.Profile().FromMaster && in.Server.Edition != sqlserver.AzureDatabase {
		return in.Pool.Get(ctx, "")
	}
	return in.Pool.Get(ctx, in.Database.Name)
}

// try is what is known of an Attempt while it goes on. Only its own goroutine touches it.
type try struct {
	Attempt

	record history.Attempt
	result tasks.Result
	// rendered is the statement that the task said it would send, and sent are those that it did.
	rendered string
	sent     []string
	// stillThere is why a lost session is not known to be gone.
	stillThere error
}

func (t *try) execute(run, step context.Context) error {
	if step.Err() != nil {
		return context.Cause(step)
	}
	if err := t.Watcher.Ready(run); err != nil {
		return err
	}
	in := t.Input()
	session, err := t.connect(step, in)
	if err != nil {
		return err
	}
	defer session.Release()
	if err := t.checkRole(step, in, session); err != nil {
		return err
	}
	if err := t.Watcher.Check(step, session); err != nil {
		return err
	}

	x := t.begin(session)
	err = t.runTask(step, x)
	if session.Lost() {
		t.endSession(run, x)
	}
	cutShort := err != nil && (session.Lost() || step.Err() != nil)
	if cutShort && t.stillThere == nil && sqlserver.Classify(err) != sqlserver.Corrupt {
		err = t.inspect(run, x, err)
	}
	t.record.Ended = time.Now()
	return err
}

// checkRole refuses to write to a database that a failover has made a secondary since planning.
func (t *try) checkRole(ctx context.Context, in tasks.Input, session *sqlserver.Session) error {
	if !in.Database.Replicated || !t.Task.Profile().Writes {
		return nil
	}
	now, err := inventory.ReadRole(ctx, session, in.Server, in.Database.Name)
	if err != nil {
		return err
	}
	if reason := now.Unwritable(); reason != "" {
		return sqlserver.Mark(sqlserver.Unavailable, errors.New(reason))
	}
	return nil
}

// begin starts the step's time, and returns what its task is given.
func (t *try) begin(session *sqlserver.Session) tasks.Execution {
	x := tasks.Execution{
		Input:      t.Input(),
		Schema:     t.Object.Schema,
		Table:      t.Object.Table,
		Step:       t.Step,
		Grant:      t.Grant,
		LogPercent: t.LogPercent,
		Session:    session,
		Sent:       t.noteSent,
	}
	t.rendered = t.Task.Statement(x.Input, t.Step, t.Grant)
	t.record = history.Attempt{Started: x.Now, Reader: t.Reader, Cores: t.Grant.Cores, Session: session.ID}
	t.Watcher.Started(session.ID, x.Now, t.rendered)
	return x
}

func (t *try) noteSent(statement string) {
	t.sent = append(t.sent, statement)
	t.Watcher.Sent(statement)
}

func (t *try) runTask(ctx context.Context, x tasks.Execution) error {
	err := Contain(func() (err error) {
		t.result, err = t.Task.Run(ctx, x)
		return err
	})
	if _, panicked := errors.AsType[panicError](err); panicked {
		x.Session.Close() // what the task left there is not known
	}
	if held, ok := errors.AsType[*tasks.Held](err); ok {
		t.Watcher.Held(held)
	}
	return err
}

// endSession keeps the table locked, and the reader taken, until a lost session is gone.
func (t *try) endSession(run context.Context, x tasks.Execution) {
	t.stillThere = x.Pool.End(run, x.Session, sqlserver.Ending{Report: t.Watcher.Lingering, Hurried: t.Hurried})
	if t.stillThere != nil {
		t.Watcher.Strayed(x.Session)
	}
}

// inspect lets the task see whether its statement finished after all, and clear
// up if not. It returns nil for a step that is done, and otherwise failure.
func (t *try) inspect(ctx context.Context, x tasks.Execution, failure error) error {
	if _, ok := t.Task.(tasks.Inspector); !ok {
		return failure
	}
	found, done, err := t.Inspect(ctx, x)
	if err != nil {
		warning := fmt.Sprintf("%s: could not see what the stopped statement left: %v", t.Object, err)
		found.Warnings = append(found.Warnings, warning)
	}
	ran := t.result
	if done && err == nil {
		t.result = found
		failure = nil
	} else {
		t.result = tasks.Result{}
	}
	t.result.Facts = slices.Concat(ran.Facts, found.Facts)
	t.result.Backups = slices.Concat(ran.Backups, found.Backups)
	t.result.Warnings = slices.Concat(ran.Warnings, found.Warnings)
	t.result.Output = cmp.Or(found.Output, ran.Output)
	return failure
}
