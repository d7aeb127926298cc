package operate

import (
	"slices"

	"github.com/maintd/maintd/state/history"
)

// Result is what came of the runs that a command followed.
type Result struct {
	Runs []EndedRun `json:"runs"`
	// Problems are the runs that could not be started, or aborted.
	Problems []string `json:"problems,omitempty"`
}

// EndedRun is a run with the steps that its summary shows.
type EndedRun struct {
	history.Run
	// NotDone are some of the steps that failed, were deferred or were skipped.
	NotDone []history.Step `json:"not_done,omitempty"`
}

// Empty reports that there was no run to follow.
func (r Result) Empty() bool { return len(r.Runs) == 0 && len(r.Problems) == 0 }

// Outcome is that of the worst run: aborted, failed, incomplete or succeeded.
func (r Result) Outcome() history.RunOutcome {
	switch {
	case r.has(history.RunAborted):
		return history.RunAborted
	case r.has(history.RunFailed), r.has(history.Interrupted), len(r.Problems) > 0:
		return history.RunFailed
	case r.has(history.Incomplete):
		return history.Incomplete
	}
	return history.Succeeded
}

func (r Result) has(outcome history.RunOutcome) bool {
	return slices.ContainsFunc(r.Runs, func(run EndedRun) bool { return run.Outcome == outcome })
}

// GotNowhere reports that the run failed before it had any step.
func (r EndedRun) GotNowhere() bool {
	return r.Outcome == history.RunFailed && r.Steps == history.Counts{}
}

// someNotDone lists the last few of a run's steps of each outcome other than done.
func someNotDone(log history.Log, run int64) (notDone []history.Step) {
	for _, filter := range []history.Filter{
		{Run: run, Outcome: string(history.Failed), Limit: 20},
		{Run: run, Outcome: string(history.Deferred), Limit: 5},
		{Run: run, Outcome: string(history.Skipped), Limit: 5},
	} {
		steps, _ := log.Steps(filter) // the summary says how many it leaves out
		slices.Reverse(steps)
		notDone = append(notDone, steps...)
	}
	return notDone
}
