// Package tasktest drives a task against a server without the dispatcher: one
// step at a time, with no retries, and with its facts in memory.
package tasktest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Driver runs tasks on one server.
type Driver struct {
	// Base is copied into every Input. Tests may change its job, window and so
	// on; a zero Now stands for the present.
	Base tasks.Input
	// Grant is given to every step, with the cores lowered to what the step can use.
	Grant tasks.Grant

	t testing.TB
}

// Connect returns a driver that lasts as long as the test. A nil dialer uses the network.
func Connect(t testing.TB, dsn string, dialer sqlserver.Dialer) *Driver {
	t.Helper()
	parsed, err := sqlserver.ParseDSN(dsn)
	if err != nil {
		t.Fatal(err)
	}
	pool := sqlserver.NewPool(parsed, dialer)
	pool.WillRetry() // as in a run
	t.Cleanup(pool.Close)
	server, err := pool.Server(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &Driver{t: t, Grant: tasks.Grant{Cores: 4}, Base: tasks.Input{
		Job: "test", Server: server, Instance: server.Name, Pool: pool, Memory: &Memory{}, Backups: NewCatalog(t),
		Siblings: func() []tasks.Task { return nil },
	}}
}

// Input returns what a task is told about a database, as it is now.
func (d *Driver) Input(database string) tasks.Input {
	d.t.Helper()
	db, err := tasks.ReadDatabase(d.t.Context(), d.Base.Pool, database)
	if err != nil {
		d.t.Fatal(err)
	}
	in := d.Base
	in.Database = db
	if in.Now.IsZero() {
		in.Now = time.Now()
	}
	return in
}

// Attempt is one step and what came of it.
type Attempt struct {
	tasks.Execution
	tasks.Result
	Statements []string
	Err        error
}

// Report is what came of a run.
type Report struct {
	Attempts []Attempt
	Skips    []tasks.Skip
	Warnings []string
	Matched  []string
	// Err joins all that keeps the run from succeeding: plans, steps, and skips that fail or defer.
	Err error
}

// Statements lists what the steps sent, in order.
func (r Report) Statements() (statements []string) {
	for _, a := range r.Attempts {
		statements = append(statements, a.Statements...)
	}
	return statements
}

// Run plans and carries out a task on the selected databases, by default the task's own choice.
func (d *Driver) Run(task tasks.Task, databases ...string) (r Report) {
	d.t.Helper()
	selection, err := tasks.ParseDatabases(databases, task.Profile().Databases)
	if err != nil {
		d.t.Fatal(err)
	}
	all, err := tasks.ReadDatabases(d.t.Context(), d.Base.Pool)
	if err != nil {
		d.t.Fatal(err)
	}
	selected, err := selection.Select(d.Base.Server, all)
	r.Err = err
	for _, db := range selected {
		in := d.Input(db.Name)
		plan, err := task.Plan(d.t.Context(), in)
		if r.Err = errors.Join(r.Err, err); err == nil {
			d.carryOut(&r, task, in, plan)
		}
	}
	return r
}

// CarryOut runs a plan's steps, and those that follow from them, in order.
func (d *Driver) CarryOut(task tasks.Task, in tasks.Input, plan tasks.Plan) (r Report) {
	d.carryOut(&r, task, in, plan)
	return r
}

func (d *Driver) carryOut(r *Report, task tasks.Task, in tasks.Input, plan tasks.Plan) {
	r.Matched, r.Err = append(r.Matched, plan.Matched...), errors.Join(r.Err, in.Memory.Record(plan.Facts...), in.Backups.Save(plan.Backups...))
	r.note(plan.Skips, plan.Warnings)
	for work := slices.Clone(plan.Work); len(work) > 0; work = work[1:] {
		for steps := slices.Clone(work[0].Steps); len(steps) > 0; steps = steps[1:] {
			a := d.Step(d.t.Context(), task, in, work[0], steps[0])
			r.Attempts = append(r.Attempts, a)
			r.note(a.Skips, a.Warnings)
			if a.Err == nil {
				steps, work = append(steps, a.Next...), append(work, a.More...)
			} else if sqlserver.Classify(a.Err) != sqlserver.Vanished {
				r.Err = errors.Join(r.Err, a.Err)
			}
		}
	}
}

func (r *Report) note(skips []tasks.Skip, warnings []string) {
	r.Skips, r.Warnings = append(r.Skips, skips...), append(r.Warnings, warnings...)
	for _, skip := range skips {
		if skip.Fails || skip.Defers {
			r.Err = errors.Join(r.Err, errors.New(skip.Reason))
		}
	}
}

// Step makes one attempt at a step of some work, and records its facts.
func (d *Driver) Step(ctx context.Context, task tasks.Task, in tasks.Input, work tasks.Work, step tasks.Step) Attempt {
	return d.attempt(ctx, task, tasks.Execution{Input: in, Schema: work.Schema, Table: work.Table, Step: step}, task.Run)
}

// Inspect lets a task that is a tasks.Inspector look at what an attempt left behind.
func (d *Driver) Inspect(task tasks.Task, failed Attempt) (a Attempt, done bool) {
	a = d.attempt(d.t.Context(), task, failed.Execution, func(ctx context.Context, x tasks.Execution) (result tasks.Result, err error) {
		result, done, err = task.(tasks.Inspector).Inspect(ctx, x)
		return result, err
	})
	return a, done
}

func (d *Driver) attempt(ctx context.Context, task tasks.Task, x tasks.Execution, run func(context.Context, tasks.Execution) (tasks.Result, error)) (a Attempt) {
	x.Grant, x.Sent = d.Grant, func(statement string) { a.Statements = append(a.Statements, statement) }
	if !x.Step.Parallel {
		x.Grant.Cores = 1
	} else if x.Step.MaxCores > 0 {
		x.Grant.Cores = min(x.Grant.Cores, x.Step.MaxCores)
	}
	database := x.Database.Name
	if task.Profile().FromMaster {
		database = ""
	}
	a.Execution = x
	if x.Session, a.Err = x.Pool.Get(ctx, database); a.Err != nil {
		return a
	}
	defer x.Session.Release()
	a.Result, a.Err = run(ctx, x)
	if err := errors.Join(x.Memory.Record(a.Facts...), x.Backups.Save(a.Result.Backups...)); err != nil {
		d.t.Error(err)
	}
	return a
}
