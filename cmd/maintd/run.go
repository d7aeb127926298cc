package main

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/history"
	"github.com/maintd/maintd/internal/terminal"
)

type runFlags struct {
	jobFlags
	abort, keepPaused, ignoreWindow, quiet bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [JOB...]",
		Short: "Run jobs now and wait for them, or abort them",
		Long: `Run jobs of the config, or one task on the server that --dsn names, and wait.
Ctrl-C aborts this command's own runs. With --abort, stop the runs that match, or all,
and return when their servers are free.`,
		Example: `  maintd run stats
  maintd run --dsn sqlserver://maintd@db1 --task update-stats --set sample=full --readers 8
  maintd run --abort stats --server prod`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.abort {
				return a.abort(cmd.Context(), f, args)
			}
			if cmd.Flags().Changed("readers") && f.Readers < 1 {
				return usagef("--readers must be at least 1")
			}
			return a.run(cmd.Context(), f, args)
		},
	}
	f.register(cmd, a)
	flags := cmd.Flags()
	flags.IntVar(&f.Readers, "readers", 0, "most statements at once (default: the server's limit, 4 unless configured)")
	flags.BoolVar(&f.abort, "abort", false, "abort runs instead of starting them")
	flags.BoolVar(&f.keepPaused, "keep-paused", false, "on abort, leave resumable rebuilds paused for the next run")
	flags.BoolVar(&f.ignoreWindow, "ignore-window", false, "run now, and to the end, whatever the job's window")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	return cmd
}

func (a *app) run(ctx context.Context, f runFlags, names []string) error {
	req, _, err := f.request(a, names)
	if err != nil {
		return err
	}
	return a.withOwner(ctx, zerolog.Nop(), func(owner *control.Client) error {
		result, err := a.follow(f.quiet, func(report func(control.Report)) error {
			return owner.Run(ctx, control.RunRequest{Request: req, IgnoreWindow: f.ignoreWindow}, f.keepPaused, report)
		})
		return a.conclude(result, err)
	})
}

// runResult is what came of the runs that a command followed.
type runResult struct {
	Runs []endedRun `json:"runs"`
	// Problems are the runs that could not be started, or aborted.
	Problems []string `json:"problems,omitempty"`
}

type endedRun struct {
	history.Run
	// NotDone are some of the steps that failed, were deferred or were skipped.
	NotDone []history.Step `json:"not_done,omitempty"`
}

// follow shows the reports of a call as progress, and collects the runs that end.
func (a *app) follow(quiet bool, call func(func(control.Report)) error) (runResult, error) {
	out := a.errOut
	if quiet {
		out = io.Discard
	}
	progress := terminal.NewProgress(out)
	result := runResult{Runs: []endedRun{}}
	err := call(func(r control.Report) {
		if r.Update == nil {
			result.Problems = append(result.Problems, r.Problem)
			return
		}
		progress.Show(*r.Update)
		if !r.Update.Run.Ended.IsZero() {
			result.Runs = append(result.Runs, endedRun{Run: r.Update.Run})
		}
	})
	progress.Close()
	slices.SortFunc(result.Runs, func(a, b endedRun) int { return cmp.Compare(a.ID, b.ID) })
	a.addNotDone(result.Runs)
	return result, err
}

// addNotDone is a courtesy: the totals and the exit code stand without it.
func (a *app) addNotDone(runs []endedRun) {
	_ = a.withHistory(func(log history.Log) error {
		for i := range runs {
			for _, f := range []history.Filter{
				{Outcome: string(history.Failed), Limit: 20},
				{Outcome: string(history.Deferred), Limit: 5},
				{Outcome: string(history.Skipped), Limit: 5},
			} {
				f.Run = runs[i].ID
				steps, _ := log.Steps(f)
				slices.Reverse(steps)
				runs[i].NotDone = append(runs[i].NotDone, steps...)
			}
		}
		return nil
	})
}

func (a *app) printRuns(result runResult) error {
	for _, problem := range result.Problems {
		terminal.Block(a.errOut, "", "maintd: "+problem)
	}
	return a.print(result, func() {
		for _, run := range result.Runs {
			// A run that got nowhere has only an error to show.
			if run.Outcome == history.RunFailed && run.Steps == (history.Counts{}) {
				terminal.Block(a.errOut, "", "maintd: "+run.Job+" on "+run.Server+" failed: "+run.Detail)
			} else {
				terminal.Summary(a.out, run.Run, run.NotDone)
			}
		}
	})
}

// conclude prints the runs, and returns the exit code of the worst.
func (a *app) conclude(result runResult, err error) error {
	if err != nil {
		return err
	}
	if err := a.printRuns(result); err != nil {
		return err
	}
	ended := func(outcomes ...history.RunOutcome) bool {
		return slices.ContainsFunc(result.Runs, func(run endedRun) bool { return slices.Contains(outcomes, run.Outcome) })
	}
	switch {
	case ended(history.RunAborted):
		return exitAborted
	case ended(history.RunFailed, history.Interrupted) || len(result.Problems) > 0:
		return exitFailed
	case ended(history.Incomplete):
		return exitIncomplete
	}
	return nil
}
