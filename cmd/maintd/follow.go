package main

import (
	"cmp"
	"slices"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
)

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

// follow shows the reports of a call as progress, or if quiet only their
// warnings, and collects the runs that end.
func (a *app) follow(quiet bool, call func(func(control.Report)) error) (runResult, error) {
	progress := terminal.NewProgress(a.errOut)
	result := runResult{Runs: []endedRun{}}
	err := call(func(r control.Report) {
		if r.Update == nil {
			result.Problems = append(result.Problems, r.Problem)
			return
		}
		if quiet {
			terminal.ShowWarnings(a.errOut, *r.Update)
		} else {
			progress.Show(*r.Update)
		}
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
	_ = a.workspace.WithHistory(func(log history.Log) error {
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
		a.complain(problem)
	}
	return a.print(result, func() {
		for _, run := range result.Runs {
			// A run that got nowhere has only an error to show.
			if run.Outcome == history.RunFailed && run.Steps == (history.Counts{}) {
				a.complain(run.Job + " on " + run.Server + " failed: " + run.Detail)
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
