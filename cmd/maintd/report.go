package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/web"
	"github.com/maintd/maintd/internal/workspace"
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
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var id int64
			if len(args) > 0 {
				if id, err = parseID(args[0], "run"); err != nil {
					return fmt.Errorf("%w; `maintd history` lists the runs", err)
				}
			}
			if output == "-" && a.json {
				return usagef("--json and -o - both need standard output; give -o a file, or use `maintd history RUN --json`")
			}
			return a.report(id, output)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `FILE` to write, or - for standard output (default maintd-run-RUN.html)")
	return cmd
}

type reportResult struct {
	File string      `json:"file"`
	Run  history.Run `json:"run"`
}

func (a *app) report(id int64, output string) error {
	var run history.Run
	var page bytes.Buffer
	err := a.workspace.WithHistory(func(log history.Log) (err error) {
		if run, err = log.Run(id); err != nil {
			return err
		}
		return web.WriteReport(&page, log, run)
	})
	if workspace.IsEmpty(err) {
		return fmt.Errorf("there is no run to report on: %w; start one with `maintd run`, or check --state", err)
	} else if err != nil {
		return err
	}
	if output == "-" {
		_, err := page.WriteTo(a.out)
		return err
	}
	file := cmp.Or(output, fmt.Sprintf("maintd-run-%d.html", run.ID))
	if err := os.WriteFile(file, page.Bytes(), 0o600); err != nil {
		return fmt.Errorf("cannot write the report: %w; choose another file with -o", err)
	}
	return a.print(reportResult{file, run}, func() {
		a.line("Wrote %s: run %d, %s on %s, %s.", file, run.ID, run.Job, run.Server, run.Outcome)
	})
}
