package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/operate"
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
	request, _, err := f.request(a.workspace, names)
	if err != nil {
		return err
	}
	req := control.RunRequest{Request: request, IgnoreWindow: f.ignoreWindow}
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		return a.conclude(a.follow(f.quiet, func(show operate.Show) (operate.Result, error) {
			return o.Run(ctx, req, f.keepPaused, show)
		}))
	})
}

func (a *app) abort(ctx context.Context, f runFlags, names []string) error {
	if len(names) > 1 {
		return usagef("--abort takes one job, or none for all")
	}
	which := dispatcher.Selector{Job: firstOr(names, ""), Task: f.Task, Server: f.server}
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		result, err := a.follow(f.quiet, func(show operate.Show) (operate.Result, error) {
			return o.Abort(ctx, which, f.keepPaused, show)
		})
		if err != nil {
			return err
		}
		if result.Empty() {
			return a.print(result, func() { a.line("Nothing is running in %s.", o.StateDir()) })
		}
		return failIf(len(result.Problems) > 0, a.printRuns(result))
	})
}
