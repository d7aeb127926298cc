package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// settleTimeout bounds the look at what a stopped step left behind.
const settleTimeout = 5 * time.Minute

// attempt is one delivery of a step, in a reader's hands.
type attempt struct {
	*Run
	reader *reader
	table  *table
	step   tasks.Step

	report     resultMessage
	statements []string
	// unproved is why a lost session is not known to be gone.
	unproved error
}

// handle is the broker's reader: it runs one step and answers.
func (d *Dispatcher) handle(ctx context.Context, delivery broker.Delivery) broker.Answer {
	message, err := tasks.Decode[stepMessage](delivery.Body)
	d.mu.Lock()
	r := d.runs[delivery.Tag]
	t := r.tables[delivery.Conversation]
	rd := t.reader
	rd.Number, rd.Kind, rd.Target = delivery.Reader, message.Kind, message.Target
	d.mu.Unlock()
	defer r.working.Done()
	defer rd.cancel(nil)
	defer context.AfterFunc(ctx, func() { rd.cancel(context.Cause(ctx)) })()
	if ctx.Err() != nil { // the delivery may not be on disk
		rd.cancel(context.Cause(ctx))
	}

	a := &attempt{Run: r, reader: rd, table: t, step: message.Step}
	if rd.tooLong != "" && !r.job.FinishOnClose {
		r.warn(fmt.Sprintf("%s (%s %s) is %s", t, message.Kind, message.Target, rd.tooLong))
	}
	if rd.noTime != "" {
		return a.finish(history.Deferred, cmp.Or(rd.tooLong, rd.noTime))
	}
	if err == nil {
		err = contain(func() error { return a.execute(rd.ctx) })
	}
	answer := a.judge(err)
	if delay := a.report.Result.Delay; delay > 0 && err == nil {
		sleep(rd.ctx, delay)
	}
	return answer
}

// errNotHeld wraps why the job's lock could not be shown to be held.
var errNotHeld = errors.New("waiting for the server")

// execute checks what may have changed since planning, and runs the step.
func (a *attempt) execute(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := a.holdLock(); err != nil {
		return fmt.Errorf("%w: %w", errNotHeld, err)
	}
	if err := a.endStrays(); err != nil {
		return err
	}
	db := a.table.db.subject
	s, err := a.session(ctx, db)
	if err != nil {
		return err
	}
	defer s.Release()
	if db.profile.Writes && db.db.Replicated { // a failover may have made it a secondary
		now, err := tasks.ReadRole(ctx, s, a.facts, db.db.Name)
		if err != nil {
			return err
		}
		if reason := now.Unwritable(); reason != "" {
			return sqlserver.Mark(sqlserver.Unavailable, errors.New(reason))
		}
	}
	if err := a.checkPressure(ctx, a.table.db, s); err != nil {
		return err
	}

	x := a.execution(s)
	statement := db.task.Statement(x.Input, a.step, x.Grant)
	a.d.mu.Lock()
	a.reader.Session, a.reader.Started, a.reader.Statement = s.ID, x.Now, statement
	a.d.mu.Unlock()
	a.report.Attempt = history.Attempt{Started: x.Now, Reader: a.reader.Number, Cores: x.Grant.Cores, Session: s.ID}
	err = contain(func() error {
		a.report.Result, err = db.task.Run(ctx, x)
		return err
	})
	if _, panicked := errors.AsType[panicError](err); panicked {
		s.Close() // what it left there is not known
	}
	if held, ok := errors.AsType[*tasks.Held](err); ok {
		a.holdFor(a.table.db, held) // which cancels this step too
	}
	if s.Lost() {
		// The table stays locked, and the reader taken, until the session is gone.
		if a.unproved = a.pool.End(a.ctx, s, sqlserver.Ending{Report: a.showLingering(a.reader)}); a.unproved != nil {
			a.addStray(s)
		}
	}
	cutShort := err != nil && (s.Lost() || ctx.Err() != nil)
	if cutShort && a.unproved == nil && sqlserver.Classify(err) != sqlserver.Corrupt {
		err = a.settle(x, err)
	}
	a.report.Attempt.Ended = time.Now()
	return err
}

func (a *attempt) execution(s *sqlserver.Session) tasks.Execution {
	return tasks.Execution{
		Input: a.input(a.table.db.db), Schema: a.table.Schema, Table: a.table.Table,
		Step: a.step, Grant: tasks.Grant{Cores: a.reader.Cores}, Session: s, LogPercent: a.job.Guards.LogPercent,
		Sent: func(statement string) {
			a.statements = append(a.statements, statement)
			a.d.mu.Lock()
			defer a.d.mu.Unlock()
			a.reader.Statement = statement
		},
	}
}

// settle lets the task see whether its statement finished after all, and clear
// up if not. It returns nil for a step that is done, and otherwise failure.
func (a *attempt) settle(x tasks.Execution, failure error) error {
	settler, ok := a.table.db.task.(tasks.Inspector)
	if !ok {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.ctx), settleTimeout)
	defer cancel()
	var settled tasks.Result
	var done bool
	s, err := a.session(ctx, a.table.db.subject)
	if err == nil {
		x.Session = s
		settled, done, err = settler.Inspect(ctx, x)
		s.Release()
	}
	if err != nil {
		settled.Warnings = append(settled.Warnings, fmt.Sprintf("%s: could not see what the stopped statement left: %v", a.table, err))
	}
	ran := &a.report.Result
	settled.Facts, settled.Warnings = slices.Concat(ran.Facts, settled.Facts), slices.Concat(ran.Warnings, settled.Warnings)
	settled.Backups = slices.Concat(ran.Backups, settled.Backups)
	settled.Output = cmp.Or(settled.Output, ran.Output)
	if done && err == nil {
		*ran = settled
		return nil
	}
	*ran = tasks.Result{Facts: settled.Facts, Backups: settled.Backups, Warnings: settled.Warnings, Output: settled.Output}
	return failure
}

// showLingering returns a function that puts a session's rollback into the reader's status.
func (r *Run) showLingering(rd *reader) func([]sqlserver.Lingering) {
	return func(left []sqlserver.Lingering) {
		r.d.mu.Lock()
		defer r.d.mu.Unlock()
		rd.Lingering = &left[0]
	}
}
