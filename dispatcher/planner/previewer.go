package planner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// PreviewJob says what a run would do now. It changes nothing on the server or in the state.
func PreviewJob(ctx context.Context, job config.Job, options PreviewOptions) (Preview, error) {
	p, err := connectForPreview(ctx, job, options)
	if err != nil {
		return Preview{}, err
	}
	defer p.Close()
	var timings []history.Timing
	if options.History != nil {
		timings, err = options.History.Timings(p.Instance)
		if err != nil {
			return Preview{}, err
		}
	}
	v := &previewer{planner: p, options: options, estimator: admission.Estimator(timings), preview: Preview{
		Job:           job.Name,
		Task:          job.TaskName,
		Server:        job.Server.Name,
		Azure:         p.Facts.Edition == sqlserver.AzureDatabase,
		Tables:        []PlannedTable{},
		Skips:         []PlannedSkip{},
		WindowSeconds: p.Limits.Stretch.Seconds(),
		Timed:         len(timings) > 0,
	}}
	if err := v.collect(ctx); err != nil {
		return Preview{}, err
	}
	if options.Measure {
		v.measure(ctx)
	}
	v.estimate()
	return v.preview, context.Cause(ctx)
}

func connectForPreview(ctx context.Context, job config.Job, options PreviewOptions) (p *Planner, err error) {
	sources := Sources{Dialer: options.Dialer, Memory: readOnly{options.History}}
	if options.History != nil {
		sources.Backups = recovery.NewCatalog(options.History.Store())
	}
	sources.Directory, err = identity.Load(sources.Memory)
	if err != nil {
		return nil, err
	}
	p, err = New(job, sources, time.Now())
	if err != nil {
		return nil, err
	}
	p.previewing = true
	if err := p.Connect(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// previewer builds a Preview. What runs beside it writes only to places of its own, so it needs no lock.
type previewer struct {
	planner   *Planner
	options   PreviewOptions
	estimator *pacing.Estimator
	drafts    []*draft
	preview   Preview
}

// draft is a table's work, which grows by what its measurements lead to.
type draft struct {
	subject  *Subject
	work     tasks.Work
	measured []measurement
}

type measurement struct {
	step    tasks.Step
	outcome attempt.Outcome
}

func (v *previewer) collect(ctx context.Context) error {
	selection, err := v.planner.Select(ctx)
	if err != nil {
		return err
	}
	plans := map[*Subject]*tasks.Plan{}
	for _, s := range selection.Subjects {
		plans[s] = &tasks.Plan{}
	}
	problems, err := v.planner.PlanEach(ctx, selection.Subjects, func(s *Subject, plan tasks.Plan) error {
		*plans[s] = plan
		return nil
	})
	v.preview.Problems = slices.Concat(selection.Problems, problems)
	v.preview.Warnings = selection.Warnings
	for _, s := range selection.Subjects {
		for _, work := range plans[s].Work {
			v.addDraft(s, work)
		}
		v.note(s, plans[s].Skips, plans[s].Warnings)
	}
	return err
}

func (v *previewer) addDraft(s *Subject, work tasks.Work) {
	if !Elsewhere(v.planner.Job, work) {
		work.Server = ""
	} else if _, err := ServerNamed(v.planner.Job, work.Server); err != nil {
		v.note(s, []tasks.Skip{Unplaced(work, err)}, nil)
		return
	}
	v.drafts = append(v.drafts, &draft{subject: s, work: work})
}

func (v *previewer) note(s *Subject, skips []tasks.Skip, warnings []string) {
	for _, skip := range skips {
		object := history.Object{Database: s.Database.Name, Schema: skip.Schema, Table: skip.Table}
		planned := PlannedSkip{Object: object, Target: skip.Target, Reason: skip.Reason, Fails: skip.Fails}
		v.preview.Skips = append(v.preview.Skips, planned)
	}
	v.preview.Warnings = append(v.preview.Warnings, warnings...)
}

// measure runs the steps that only measure, within the job's reader limit. It goes to no other server.
func (v *previewer) measure(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(v.planner.Limits.Readers(v.planner.Job.Task.Profile().Queue))
	for _, d := range v.drafts {
		if d.work.Server == "" {
			group.Go(func() error { return d.measure(ctx, v.planner) })
		}
	}
	_ = group.Wait() // it fails only if ctx ends, and the caller reports that
	for _, d := range v.drafts {
		for _, m := range d.measured {
			v.learn(d, m)
		}
	}
}

func (d *draft) measure(ctx context.Context, p *Planner) error {
	for i := 0; i < len(d.work.Steps); i++ {
		if cancelled := context.Cause(ctx); cancelled != nil {
			return cancelled
		}
		if step := d.work.Steps[i]; step.Measures {
			outcome := p.Attempt(d.subject, d.subject.Object(d.work), step, 1).Try(ctx, ctx)
			d.measured = append(d.measured, measurement{step, outcome})
			d.work.Steps = append(d.work.Steps, outcome.Result.Next...)
		}
	}
	return nil
}

// learn takes in a measurement's time, or its failure.
func (v *previewer) learn(d *draft, m measurement) {
	skips := m.outcome.Result.Skips
	if err := m.outcome.Err; err != nil {
		skips = append(skips, tasks.Skip{
			Schema: d.work.Schema,
			Table:  d.work.Table,
			Target: m.step.Target,
			Reason: "could not be measured: " + err.Error(),
			Fails:  sqlserver.Classify(err) == sqlserver.Permanent,
		})
	}
	if m.outcome.Kind == attempt.Done {
		size := v.planner.Limits.Size(d.subject.Object(d.work), m.step)
		v.estimator.Observe(size.Kind, size.Object, size.Pages, 1, m.outcome.Record.Elapsed())
	}
	v.note(d.subject, skips, m.outcome.Result.Warnings)
}

func (v *previewer) estimate() {
	sizes := make([][]pacing.Step, len(v.drafts))
	for i, d := range v.drafts {
		sizes[i] = v.planner.Limits.Sizes(d.subject.Object(d.work), d.work.Steps)
		for j := range sizes[i] {
			if v.options.Measure {
				sizes[i][j].Measures = false // what it leads to is now known
			}
		}
	}
	v.estimator.Introduce(sizes)
	for i, d := range v.drafts {
		v.preview.Tables = append(v.preview.Tables, v.describe(d, sizes[i]))
	}
	v.forecast(sizes)

	slices.SortStableFunc(v.preview.Tables, func(a, b PlannedTable) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(b.Seconds, a.Seconds))
	})
	slices.SortStableFunc(v.preview.Skips, func(a, b PlannedSkip) int { return cmp.Compare(a.String(), b.String()) })
}

func (v *previewer) describe(d *draft, sizes []pacing.Step) PlannedTable {
	table := PlannedTable{Object: d.subject.Object(d.work), Server: d.work.Server, FromMaster: d.subject.Profile.FromMaster}
	in := v.planner.Input(d.subject.Database)
	for i, step := range d.work.Steps {
		cores := sizes[i].MaxCores
		planned := PlannedStep{
			Kind:      step.Kind,
			Target:    step.Target,
			Reason:    step.Reason,
			Pages:     step.Pages,
			Statement: d.subject.Task.Statement(in, step, tasks.Grant{Cores: cores}),
			Seconds:   v.estimator.Estimate(sizes[i], cores).Seconds(),
			Measures:  step.Measures,
		}
		table.Steps = append(table.Steps, planned)
		table.Seconds += planned.Seconds
	}
	return table
}

// forecast needs the sizes in the order of the preview's tables.
func (v *previewer) forecast(sizes [][]pacing.Step) {
	limits := v.planner.Limits
	queue := v.planner.Job.Task.Profile().Queue
	choices := v.options.Readers
	if len(choices) == 0 {
		choices = []int{limits.Readers(queue)}
	}
	for _, readers := range choices {
		total, longest := v.estimator.Forecast(sizes, pacing.Limits{Readers: readers, Cores: limits.Lane(queue).Cores})
		forecast := Forecast{Readers: readers, Seconds: total.Seconds()}
		if longest >= 0 {
			bound := v.preview.Tables[longest]
			forecast.Bound = bound.Object
			forecast.Seconds = max(forecast.Seconds, bound.Seconds) // they are rounded apart
		}
		v.preview.Forecasts = append(v.preview.Forecasts, forecast)
	}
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
