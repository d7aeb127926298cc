package main

import (
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/terminal"
)

// follow shows the runs of a call as progress or, if quiet, only their warnings.
func (a *app) follow(quiet bool, call func(operate.Show) (operate.Result, error)) (operate.Result, error) {
	if quiet {
		return call(func(update dispatcher.Update) { terminal.ShowWarnings(a.errOut, update) })
	}
	progress := terminal.NewProgress(a.errOut, allTasks)
	defer progress.Close()
	return call(progress.Show)
}

func (a *app) printRuns(result operate.Result) error {
	for _, problem := range result.Problems {
		a.complain(problem)
	}
	return a.print(result, func() {
		for _, run := range result.Runs {
			if run.GotNowhere() {
				a.complain(run.Job + " on " + run.Server + " failed: " + run.Detail)
			} else {
				terminal.Summary(a.out, run.Run, run.NotDone, allTasks)
			}
		}
	})
}

// conclude prints the runs, and returns the exit code of the worst.
func (a *app) conclude(result operate.Result, err error) error {
	if err != nil {
		return err
	}
	if err := a.printRuns(result); err != nil {
		return err
	}
	return exitFor(result.Outcome())
}
