package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// PreviewOptions say how to preview a job.
type PreviewOptions struct {
	// History supplies earlier timings and facts; nil if nothing has run yet.
	History *history.Log
	Dialer  sqlserver.Dialer
	// Readers are the limits to estimate for. The default is the job's own.
	Readers []int
	// Measure runs the steps that only measure, to show the work they lead to.
	Measure bool
}

// Preview is what a run of a job would do now.
type Preview struct {
	Job    string `json:"job"`
	Task   string `json:"task"`
	Server string `json:"server"`
	// Azure is set where a script cannot change database with USE.
	Azure bool `json:"azure_sql_database,omitempty"`
	// Tables come by database, and within it the longest first.
	Tables    []PlannedTable `json:"tables"`
	Skips     []PlannedSkip  `json:"skips"`
	Warnings  []string       `json:"warnings,omitempty"`
	Forecasts []Forecast     `json:"forecasts"`
	// WindowSeconds is the longest time that the job gets; 0 is unlimited.
	WindowSeconds float64 `json:"window_seconds,omitempty"`
	// Timed is false while the estimates rest on page counts alone.
	Timed bool `json:"timed"`
	// Problems would fail the run, as would each skip that Fails.
	Problems []string `json:"problems,omitempty"`
}

// PlannedTable is one conversation.
type PlannedTable struct {
	history.Object
	// FromMaster is set if its statements run in master.
	FromMaster bool          `json:"from_master,omitempty"`
	Seconds    float64       `json:"estimated_seconds"`
	Steps      []PlannedStep `json:"steps"`

	subject subject
	steps   []tasks.Step
}

// PlannedStep is a statement at the most cores that it could be given.
type PlannedStep struct {
	Kind      string  `json:"kind"`
	Target    string  `json:"target,omitempty"`
	Reason    string  `json:"reason,omitempty"`
	Pages     int64   `json:"pages"`
	Statement string  `json:"statement"`
	Seconds   float64 `json:"estimated_seconds"`
	// Measures is set for a step that changes nothing.
	Measures bool `json:"measures,omitempty"`
}

// PlannedSkip is something that a run would leave out.
type PlannedSkip struct {
	history.Object
	Target string `json:"target,omitempty"`
	Reason string `json:"reason"`
	Fails  bool   `json:"fails,omitempty"`
}

// Forecast is the estimated time of a run on so many readers.
type Forecast struct {
	Readers int     `json:"readers"`
	Seconds float64 `json:"estimated_seconds"`
	// Bound is the longest table, which more readers cannot shorten.
	Bound history.Object `json:"bound,omitzero"`
}

type previewer struct {
	*planner
	estimator *pacing.Estimator

	mu      sync.Mutex
	preview Preview
}

// Plan previews a job. It changes nothing on the server or in the state.
func Plan(ctx context.Context, job config.Job, options PreviewOptions) (Preview, error) {
	memory := readOnly{options.History}
	directory, err := identity.Load(memory)
	if err != nil {
		return Preview{}, err
	}
	var backups recovery.Catalog
	if options.History != nil {
		backups = recovery.NewCatalog(options.History.Store())
	}
	p, err := newPlanner(job, options.Dialer, memory, backups, directory)
	if err != nil {
		return Preview{}, err
	}
	defer p.close()
	p.previewing = true
	if err := p.connect(ctx); err != nil {
		return Preview{}, err
	}
	var timings []history.Timing
	if options.History != nil {
		if timings, err = options.History.Timings(p.instance); err != nil {
			return Preview{}, err
		}
	}
	v := &previewer{planner: p, estimator: learn(timings), preview: Preview{
		Job: job.Name, Task: job.TaskName, Server: job.Server.Name, Azure: p.facts.Edition == sqlserver.AzureDatabase,
		Tables: []PlannedTable{}, Skips: []PlannedSkip{}, WindowSeconds: p.stretch().Seconds(), Timed: len(timings) > 0,
	}}
	if err := v.collect(ctx); err != nil {
		return Preview{}, err
	}
	if options.Measure {
		v.measure(ctx)
	}
	v.estimate(options)
	return v.preview, context.Cause(ctx)
}

func (v *previewer) collect(ctx context.Context) error {
	selected, err := v.selectDatabases(ctx)
	if err != nil {
		return err
	}
	v.preview.Warnings = selected.warnings
	err = v.planEach(ctx, selected.subjects, func(s subject, plan tasks.Plan) error {
		v.mu.Lock()
		defer v.mu.Unlock()
		for _, work := range plan.Work {
			v.preview.Tables = append(v.preview.Tables, PlannedTable{
				Object: objectOf(s.db, work), FromMaster: s.profile.FromMaster, subject: s, steps: work.Steps,
			})
		}
		v.note(s.db, plan.Skips, plan.Warnings)
		return nil
	})
	v.preview.Problems, err = selected.problems(err)
	return err
}

func (v *previewer) note(db tasks.Database, skips []tasks.Skip, warnings []string) {
	for _, skip := range skips {
		object := history.Object{Database: db.Name, Schema: skip.Schema, Table: skip.Table}
		v.preview.Skips = append(v.preview.Skips, PlannedSkip{object, skip.Target, skip.Reason, skip.Fails})
	}
	v.preview.Warnings = append(v.preview.Warnings, warnings...)
}

// measure runs each table's scouts, within the job's reader limit.
func (v *previewer) measure(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(v.readers(tasks.Maintenance))
	for i := range v.preview.Tables {
		table := &v.preview.Tables[i]
		group.Go(func() error {
			for i := 0; i < len(table.steps) && ctx.Err() == nil; i++ {
				if table.steps[i].Measures {
					table.steps = append(table.steps, v.scout(ctx, table, table.steps[i])...)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // failures are listed as skips
}

func (v *previewer) scout(ctx context.Context, table *PlannedTable, step tasks.Step) []tasks.Step {
	var result tasks.Result
	s, err := v.session(ctx, table.subject)
	in := v.input(table.subject.db)
	if err == nil {
		result, err = table.subject.task.Run(ctx, tasks.Execution{
			Input: in, Schema: table.Schema, Table: table.Table, Step: step, Grant: tasks.Grant{Cores: 1}, Session: s, Sent: func(string) {},
		})
		s.Release()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		result.Skips = append(result.Skips, tasks.Skip{Schema: table.Schema, Table: table.Table, Target: step.Target,
			Reason: "could not be measured: " + err.Error(), Fails: sqlserver.Classify(err) == sqlserver.Permanent})
	} else if size := v.size(table.Object, step); result.Skipped == "" {
		v.estimator.Observe(size.Kind, size.Object, size.Pages, 1, time.Since(in.Now))
	}
	v.note(table.subject.db, result.Skips, result.Warnings)
	return result.Next
}

func (v *previewer) estimate(options PreviewOptions) {
	tables := v.preview.Tables
	all := make([][]pacing.Step, len(tables))
	for i, table := range tables {
		all[i] = v.sizes(table.Object, table.steps)
	}
	v.estimator.Introduce(all)
	for i := range tables {
		table := &tables[i]
		in := v.input(table.subject.db)
		for j, step := range table.steps {
			size := &all[i][j]
			size.Measures = size.Measures && !options.Measure // what it leads to is now known
			seconds := v.estimator.Estimate(*size, size.MaxCores).Seconds()
			table.Seconds += seconds
			table.Steps = append(table.Steps, PlannedStep{step.Kind, step.Target, step.Reason, step.Pages,
				table.subject.task.Statement(in, step, tasks.Grant{Cores: size.MaxCores}), seconds, step.Measures})
		}
	}

	queue := v.job.Task.Profile().Queue
	if len(options.Readers) == 0 {
		options.Readers = []int{v.readers(queue)}
	}
	for _, readers := range options.Readers {
		total, longest := v.estimator.Forecast(all, pacing.Limits{Readers: readers, Cores: v.limits(queue).Cores})
		forecast := Forecast{Readers: readers, Seconds: total.Seconds()}
		if longest >= 0 {
			forecast.Bound = tables[longest].Object
			forecast.Seconds = max(forecast.Seconds, tables[longest].Seconds) // they are rounded apart
		}
		v.preview.Forecasts = append(v.preview.Forecasts, forecast)
	}

	slices.SortStableFunc(tables, func(a, b PlannedTable) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(b.Seconds, a.Seconds))
	})
	slices.SortStableFunc(v.preview.Skips, func(a, b PlannedSkip) int { return cmp.Compare(a.String(), b.String()) })
}

func objectOf(db tasks.Database, work tasks.Work) history.Object {
	return history.Object{Database: db.Name, Schema: work.Schema, Table: work.Table}
}

// readOnly is the memory of a preview, which may have no history to read.
type readOnly struct{ log *history.Log }

func (m readOnly) Recall(server, database, kind string) ([]tasks.Fact, error) {
	if m.log == nil {
		return nil, nil
	}
	return m.log.Recall(server, database, kind)
}

func (readOnly) Record(...tasks.Fact) error { return nil }
