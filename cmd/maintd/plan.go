package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/internal/preview"
	"github.com/maintd/maintd/internal/terminal"
)

type planFlags struct {
	jobFlags
	readers        []int
	sql, noMeasure bool
}

func (a *app) planCommand() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan [JOB...]",
		Short: "Show what a run would do, and how long it would take",
		Long: `Print each statement that a run would send, with its reason and estimate, and each skip.
Nothing is changed. For reindex, fragmentation is measured, which reads the indexes.`,
		Example: `  maintd plan stats --readers 1,4,8,16
  maintd plan --dsn sqlserver://maintd@db1 --task reindex --sql > reindex.sql`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.plan(cmd.Context(), f, args) },
	}
	f.register(cmd, a)
	flags := cmd.Flags()
	flags.IntSliceVar(&f.readers, "readers", nil, "estimate for each of these reader `LIMITS` (default: the job's)")
	flags.BoolVar(&f.sql, "sql", false, "print a script that runs as it is")
	flags.BoolVar(&f.noMeasure, "no-measure", false, "do not scan indexes; show the scans instead")
	flags.Bool("ignore-window", false, "accepted as for run; a plan is made whatever the window")
	return cmd
}

func (a *app) plan(ctx context.Context, f planFlags, names []string) error {
	if slices.ContainsFunc(f.readers, func(n int) bool { return n < 1 }) {
		return usagef("--readers must be at least 1")
	}
	if len(f.readers) == 1 {
		f.Readers = f.readers[0]
	}
	_, jobs, err := f.request(a.workspace, names)
	if err != nil {
		return err
	}
	if f.sql {
		if err := preview.CheckScriptable(jobs); err != nil {
			return err
		}
	}
	plans, err := preview.Make(ctx, a.workspace, jobs, planner.PreviewOptions{Readers: f.readers, Measure: !f.noMeasure})
	if err != nil {
		return err
	}
	if f.sql && !a.json {
		err = a.printScript(plans)
	} else {
		err = a.printPlans(plans)
	}
	for _, p := range plans {
		for _, problem := range p.Problems {
			a.complain(problem)
		}
	}
	return failIf(plans.Fail(), err)
}

func (a *app) printScript(plans preview.Plans) error {
	script, err := plans.Script()
	if err != nil {
		return err
	}
	a.printSQL(script)
	return nil
}

func (a *app) printPlans(plans preview.Plans) error {
	return a.print(struct {
		Plans preview.Plans `json:"plans"`
	}{plans}, func() {
		for _, p := range plans {
			a.printPlan(p)
		}
	})
}

func (a *app) printPlan(p planner.Preview) {
	statements := 0
	for _, table := range p.Tables {
		a.line("%s  (about %s)", table.Object, terminal.Seconds(table.Seconds))
		if table.Server != "" {
			a.line("  on %s", table.Server)
		}
		for _, step := range table.Steps {
			a.line("  -- %s", preview.StepNote(step))
			terminal.Block(a.out, "  ", step.Statement)
			statements++
		}
	}
	for _, remark := range preview.Remarks(p) {
		a.line("%s", remark)
	}
	a.line("")
	a.line("%s on %s: %s on %s, %d skipped", p.Job, p.Server,
		terminal.Count(statements, "step"), terminal.Count(len(p.Tables), "table"), len(p.Skips))
	if len(p.Tables) == 0 {
		return
	}
	forecasts := terminal.NewTable("READERS", "ESTIMATE", "LONGEST TABLE")
	for _, f := range p.Forecasts {
		estimate := terminal.Seconds(f.Seconds)
		if p.WindowSeconds > 0 && f.Seconds > p.WindowSeconds {
			estimate += " (over the job's " + terminal.Seconds(p.WindowSeconds) + ")"
		}
		forecasts.Add(f.Readers, estimate, f.Bound)
	}
	forecasts.Print(a.out, "")
	if !p.Timed {
		a.line("Nothing has run on this server yet, so the estimates rest on page counts alone.")
	}
}
