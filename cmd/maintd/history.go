package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

var (
	runOutcomes  = []string{"running", "succeeded", "failed", "aborted", "incomplete", "interrupted"}
	stepOutcomes = []string{"waiting", "done", "skipped", "failed", "deferred", "aborted"}
)

type historyFlags struct {
	history.Filter
	since, until string
	steps, csv   bool
}

func (a *app) historyCommand() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history [RUN]",
		Short: "List past runs, or their steps",
		Long:  "List past runs, newest first. With a RUN, a database, a table or --steps, list steps.",
		Example: `  maintd history --job stats --since 7d
  maintd history 42 --outcome failed
  maintd history --table Sales.Orders --csv`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			isExport := f.csv || a.json && len(args) > 0
			if isExport && !cmd.Flags().Changed("limit") {
				f.Limit = 0
			}
			if err := f.complete(args); err != nil {
				return err
			}
			if f.steps {
				return a.listSteps(f)
			}
			return a.listRuns(f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Job, "job", "", "only this `JOB`")
	flags.StringVar(&f.Server, "server", "", "only the server with this `NAME`")
	flags.StringVar(&f.Database, "database", "", "only steps in this `DATABASE`")
	flags.StringVar(&f.Schema, "schema", "", "only steps in this `SCHEMA`; a dot in --table is then part of its name")
	flags.StringVar(&f.Table, "table", "", "only steps on this `TABLE` or schema.table")
	flags.StringVar(&f.Outcome, "outcome", "",
		"only this `OUTCOME`: of runs, "+strings.Join(runOutcomes, ", ")+"; of steps, "+strings.Join(stepOutcomes, ", "))
	flags.StringVar(&f.since, "since", "", "only runs started from this `TIME`: 7d, 2027-01-31 or \"2027-01-31 22:00\"")
	flags.StringVar(&f.until, "until", "", "only runs started before this `TIME`")
	flags.IntVar(&f.Limit, "limit", 50, "most rows; 0 for all, which is the default for --csv, and for a RUN with --json")
	flags.BoolVar(&f.steps, "steps", false, "list steps rather than runs")
	flags.BoolVar(&f.csv, "csv", false, "print CSV")
	return cmd
}

// complete checks the flags and fills in the filter.
func (f *historyFlags) complete(args []string) (err error) {
	f.Run, err = parseRun(args)
	if err != nil {
		return fmt.Errorf("%w; for a job's runs, use --job", err)
	}
	if schema, table, dotted := strings.Cut(f.Table, "."); dotted && f.Schema == "" {
		f.Schema = schema
		f.Table = table
	}
	f.Outcome = strings.ToLower(f.Outcome)
	isRunOutcome := slices.Contains(runOutcomes, f.Outcome)
	isStepOutcome := slices.Contains(stepOutcomes, f.Outcome)
	if f.Run != 0 || f.Database+f.Schema+f.Table != "" || isStepOutcome && !isRunOutcome {
		f.steps = true
	}
	fits := f.steps && isStepOutcome || !f.steps && isRunOutcome
	if f.Outcome != "" && !fits {
		return usagef("%q is not an outcome here; runs have %s, and steps have %s",
			f.Outcome, strings.Join(runOutcomes, ", "), strings.Join(stepOutcomes, ", "))
	}
	f.Since, err = parseTime("--since", f.since, past)
	if err != nil {
		return err
	}
	f.Until, err = parseTime("--until", f.until, past)
	return err
}

func (a *app) listRuns(f historyFlags) error {
	runs, err := inspect.Runs(a.workspace, f.Filter)
	if err != nil {
		return err
	}
	if f.csv {
		return a.exportRuns(runs)
	}
	return a.print(struct {
		Runs []history.Run `json:"runs"`
	}{runs}, func() {
		table := terminal.NewTable("RUN", "JOB", "SERVER", "STARTED", "ELAPSED", "OUTCOME",
			"DONE", "SKIPPED", "FAILED", "LEFT", "DETAIL")
		for _, r := range runs {
			table.Add(r.ID, r.Job, r.Server, terminal.Time(r.Started), value.Rough(r.Elapsed()), r.Outcome,
				r.Tables.Done, r.Tables.Skipped, r.Tables.Failed, r.Tables.Deferred+r.Tables.Aborted, r.Detail)
		}
		table.Print(a.out, "No runs match.")
		a.mentionLimit(len(runs), f.Limit)
	})
}

func (a *app) exportRuns(runs []history.Run) error {
	rows := terminal.NewCSV(a.out, "run", "job", "task", "server", "trigger", "outcome",
		"started", "ended", "seconds", "statement_seconds",
		"done", "skipped", "failed", "deferred", "aborted", "detail")
	for _, r := range runs {
		rows.Add(r.ID, r.Job, r.Task, r.Server, r.Trigger, r.Outcome,
			r.Started, r.Ended, r.Elapsed().Seconds(), r.StatementSeconds,
			r.Tables.Done, r.Tables.Skipped, r.Tables.Failed, r.Tables.Deferred, r.Tables.Aborted, r.Detail)
	}
	return rows.Flush()
}

type stepsResult struct {
	// RunEvents is empty unless one run was asked for.
	inspect.RunEvents
	Steps []history.Step `json:"steps"`
}

func (a *app) listSteps(f historyFlags) error {
	if f.csv {
		return a.exportSteps(f.Filter)
	}
	steps := []history.Step{}
	run, err := inspect.EachStep(a.workspace, f.Filter, func(s history.Step) { steps = append(steps, s) })
	if err != nil {
		return err
	}
	result := stepsResult{run, steps}
	return a.print(result, func() {
		a.printSteps(result)
		a.mentionLimit(len(steps), f.Limit)
	})
}

// exportSteps writes each step as it is read: there may be millions.
func (a *app) exportSteps(filter history.Filter) error {
	rows := terminal.NewCSV(a.out, "run", "step", "job", "server", "database", "schema", "table", "kind", "target",
		"outcome", "started", "ended", "seconds", "cores", "attempts", "pages",
		"reason", "detail", "statement", "output")
	_, err := inspect.EachStep(a.workspace, filter, func(s history.Step) {
		rows.Add(s.Run, s.Number, s.Job, s.Server, s.Database, s.Schema, s.Table, s.Kind, s.Target,
			s.Outcome, s.Started, s.Ended, s.Elapsed().Seconds(), s.Cores, s.Attempts, s.Pages,
			s.Reason, s.Detail, s.Statement, s.Output)
	})
	if err != nil {
		return err
	}
	return rows.Flush()
}

func (a *app) printSteps(result stepsResult) {
	if run := result.Run; run != nil {
		outcome := strings.TrimSuffix(string(run.Outcome)+": "+terminal.OneLine(run.Detail), ": ")
		a.line("Run %d, %s on %s, started %s: %s", run.ID, run.Job, run.Server, terminal.Time(run.Started), outcome)
		for _, e := range result.Events {
			a.line("%s  %s: %s", terminal.Time(e.At), e.Kind, terminal.OneLine(e.Text))
		}
	}
	table := terminal.NewTable("RUN", "CONVERSATION", "TABLE", "KIND", "STARTED", "ELAPSED", "OUTCOME", "WHY")
	for _, s := range result.Steps {
		table.Add(s.Run, terminal.OrDash(s.Conversation), s.Object, s.Kind,
			terminal.Time(s.Started), value.Rough(s.Elapsed()), s.Outcome, cmp.Or(s.Detail, s.Reason))
	}
	table.Print(a.out, "No steps match.")
	if slices.ContainsFunc(result.Steps, func(s history.Step) bool { return s.Output != "" }) {
		a.note("`maintd conversations show CONVERSATION` prints the statements and their output, as do --json and --csv.")
	}
}
