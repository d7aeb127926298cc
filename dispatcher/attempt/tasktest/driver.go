// Package tasktest drives a task against a server, for the task's own tests. Each
// step goes through package attempt, as in a run, but there is no broker: steps
// run one at a time, none is tried again, and facts are kept in memory.
package tasktest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Driver runs tasks on one server.
type Driver struct {
	// Base is copied into every Input. Tests may change its job, window and so
	// on; a zero Now stands for the present.
	Base tasks.Input
	// MaxCores is the server's max_cores.
	MaxCores int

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
	return &Driver{t: t, MaxCores: 4, Base: tasks.Input{
		Job: "test", Server: server, Instance: server.Name, Pool: pool, Memory: &Memory{}, Backups: NewCatalog(t),
		Siblings: func() []tasks.Task { return nil },
	}}
}

// Input returns what a task is told about a database, as it is now.
func (d *Driver) Input(database string) tasks.Input {
	d.t.Helper()
	db, err := inventory.ReadDatabase(d.t.Context(), d.Base.Pool, database)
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
	Kind       attempt.Kind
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
	all, err := inventory.ReadDatabases(d.t.Context(), d.Base.Pool)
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
	d.save(in, plan.Facts, plan.Backups)
	r.Matched = append(r.Matched, plan.Matched...)
	r.note(plan.Skips, plan.Warnings)
	for work := slices.Clone(plan.Work); len(work) > 0; work = work[1:] {
		for steps := slices.Clone(work[0].Steps); len(steps) > 0; steps = steps[1:] {
			a := d.Step(d.t.Context(), task, in, work[0], steps[0])
			r.Attempts = append(r.Attempts, a)
			r.note(a.Skips, a.Warnings)
			if !succeeds(a.Kind) {
				r.Err = errors.Join(r.Err, a.Err)
			}
			if a.Kind.Final() {
				steps = append(steps, a.Next...)
				work = append(work, a.More...)
			}
		}
	}
}

func succeeds(kind attempt.Kind) bool { return kind == attempt.Done || kind == attempt.Skipped }

func (r *Report) note(skips []tasks.Skip, warnings []string) {
	r.Skips = append(r.Skips, skips...)
	r.Warnings = append(r.Warnings, warnings...)
	for _, skip := range skips {
		if !succeeds(attempt.KindOfSkip(skip)) {
			r.Err = errors.Join(r.Err, errors.New(skip.Reason))
		}
	}
}

// Step makes one attempt at a step of some work, and records its facts.
func (d *Driver) Step(ctx context.Context, task tasks.Task, in tasks.Input, work tasks.Work, step tasks.Step) Attempt {
	x := tasks.Execution{Input: in, Schema: work.Schema, Table: work.Table, Step: step, Grant: d.grant(in, step)}
	var sent recorder
	outcome := attemptAt(task, x, &sent).Try(ctx, ctx)
	outcome.Result.Output = outcome.Record.Output
	d.save(in, outcome.Result.Facts, outcome.Result.Backups)
	return Attempt{Execution: x, Result: outcome.Result, Kind: outcome.Kind, Statements: sent.statements, Err: outcome.Err}
}

// Uninspected hides that a task is a tasks.Inspector, as if maintd died before it
// could look at what a step left. Inspect then does that by itself.
func Uninspected(task tasks.Task) tasks.Task { return struct{ tasks.Task }{task} }

// Inspect lets a task that is a tasks.Inspector look at what an attempt left behind.
func (d *Driver) Inspect(task tasks.Task, earlier Attempt) (a Attempt, done bool) {
	var sent recorder
	a.Execution = earlier.Execution
	a.Grant = d.grant(a.Input, a.Step)
	a.Sent = sent.Sent
	a.Result, done, a.Err = attemptAt(task, a.Execution, &sent).Inspect(d.t.Context(), a.Execution)
	a.Statements = sent.statements
	d.save(a.Input, a.Facts, a.Backups)
	return a, done
}

func attemptAt(task tasks.Task, x tasks.Execution, watcher attempt.Watcher) attempt.Attempt {
	return attempt.Attempt{
		Task:    task,
		Input:   func() tasks.Input { return x.Input },
		Object:  history.Object{Database: x.Database.Name, Schema: x.Schema, Table: x.Table},
		Step:    x.Step,
		Grant:   x.Grant,
		Watcher: watcher,
	}
}

// grant gives a step all the cores that admission would allow it.
func (d *Driver) grant(in tasks.Input, step tasks.Step) tasks.Grant {
	job := config.Job{Server: config.Server{MaxCores: d.MaxCores}}
	return tasks.Grant{Cores: admission.LimitsOf(job, in.Server).MaxCores(step)}
}

func (d *Driver) save(in tasks.Input, facts []tasks.Fact, backups recovery.Changes) {
	if err := errors.Join(in.Memory.Record(facts...), in.Backups.Save(backups...)); err != nil {
		d.t.Error(err)
	}
}

// recorder keeps the statements that an attempt sends.
type recorder struct {
	attempt.Unwatched
	statements []string
}

func (r *recorder) Sent(statement string) { r.statements = append(r.statements, statement) }
