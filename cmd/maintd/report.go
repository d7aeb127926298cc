package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/state/history"
)

func (a *app) reportCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Write a run's timeline as one HTML file",
		Long: `Write a page about a run, or about the newest: a timeline with a lane per reader, the tables
that bounded it, failures and skips, and the job's duration over past runs. It needs no other file.`,
		Example: `  maintd report
  maintd report 42 -o last-night.html`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return a.report(args, output) },
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `FILE` to write, or - for standard output (default maintd-run-RUN.html)")
	return cmd
}

type reportResult struct {
	File string      `json:"file"`
	Run  history.Run `json:"run"`
}

func (a *app) report(args []string, output string) error {
	id, err := parseRun(args)
	if err != nil {
		return fmt.Errorf("%w; `maintd history` lists the runs", err)
	}
	if output == "-" && a.json {
		return usagef("--json and -o - both need standard output; give -o a file, or use `maintd history RUN --json`")
	}
	run, page, err := inspect.Report(a.workspace, id)
	if err != nil {
		return err
	}
	if output == "-" {
		_, err := a.out.Write(page)
		return err
	}
	file := cmp.Or(output, fmt.Sprintf("maintd-run-%d.html", run.ID))
	if err := os.WriteFile(file, page, 0o600); err != nil {
		return fmt.Errorf("cannot write the report: %w; choose another file with -o", err)
	}
	return a.print(reportResult{file, run}, func() {
		a.line("Wrote %s: run %d, %s on %s, %s.", file, run.ID, run.Job, run.Server, run.Outcome)
	})
}
