package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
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
	_, jobs, err := f.request(a, names)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if f.sql && job.Server.Name != jobs[0].Server.Name {
			return usagef("a script is for one server; choose it with --server")
		}
	}

	previews := make([]dispatcher.Preview, len(jobs))
	err = a.workspace.WithHistoryIfAny(func(log *history.Log) error {
		for i, job := range jobs {
			if previews[i], err = dispatcher.Plan(ctx, job, dispatcher.PreviewOptions{History: log, Readers: f.readers, Measure: !f.noMeasure}); err != nil {
				return fmt.Errorf("%s on %s: %w", job.Name, job.Server.Name, err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	if f.sql && !a.json {
		err = a.printScript(previews)
	} else {
		err = a.print(struct {
			Plans []dispatcher.Preview `json:"plans"`
		}{previews}, func() {
			for _, p := range previews {
				a.printPlan(p)
			}
		})
	}
	for _, p := range previews {
		for _, problem := range p.Problems {
			a.complain(problem)
		}
		if err == nil && (len(p.Problems) > 0 || slices.ContainsFunc(p.Skips, func(s dispatcher.PlannedSkip) bool { return s.Fails })) {
			err = exitFailed
		}
	}
	return err
}

func (a *app) printPlan(p dispatcher.Preview) {
	statements := 0
	for _, table := range p.Tables {
		a.line("%s  (about %s)", table.Object, terminal.Seconds(table.Seconds))
		for _, step := range table.Steps {
			a.line("  -- %s", stepNote(step))
			terminal.Block(a.out, "  ", step.Statement)
			statements++
		}
	}
	a.printOmissions(p, "")
	a.line("")
	a.line("%s on %s: %s on %s, %d skipped", p.Job, p.Server, terminal.Count(statements, "step"), terminal.Count(len(p.Tables), "table"), len(p.Skips))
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

func stepNote(step dispatcher.PlannedStep) string {
	note := step.Kind + ", about " + terminal.Seconds(step.Seconds)
	if step.Reason != "" {
		note += ": " + terminal.OneLine(step.Reason)
	}
	return note
}

func (a *app) printOmissions(p dispatcher.Preview, prefix string) {
	for _, skip := range p.Skips {
		outcome := history.Skipped
		if skip.Fails {
			outcome = history.Failed
		}
		a.line("%s%s", prefix, terminal.StepLine(history.Step{Object: skip.Object, Target: skip.Target, Outcome: outcome, Detail: skip.Reason}))
	}
	for _, warning := range p.Warnings {
		a.line("%swarning: %s", prefix, terminal.OneLine(warning))
	}
}

// printScript writes the statements that change something, a batch each.
func (a *app) printScript(previews []dispatcher.Preview) error {
	for _, p := range previews {
		if p.Azure && len(p.Tables) > 0 && p.Tables[0].Database != p.Tables[len(p.Tables)-1].Database {
			return usagef("on Azure SQL Database a script cannot change database; choose one with --databases")
		}
	}
	batch := func(sql string) { a.printSQL(sql + "\nGO\n") }
	batch(sqlserver.SessionSettings + "\n" + sqlserver.LockTimeoutSQL(sqlserver.LockTimeout))
	current := ""
	for _, p := range previews {
		a.printOmissions(p, "-- ")
		for _, table := range p.Tables {
			database := table.Database
			if table.FromMaster {
				database = "master"
			}
			for _, step := range table.Steps {
				if step.Measures {
					continue
				}
				if database != current && !p.Azure {
					batch("USE " + sqlserver.Name(database) + ";")
					current = database
				}
				batch("-- " + value.Plain(stepNote(step)) + "\n" + step.Statement)
			}
		}
	}
	return nil
}
