package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/state/history"
)

// Show is told of each change in the runs that a command follows.
type Show func(dispatcher.Update)

// Run starts jobs and follows them to their end. When ctx ends it aborts them.
func (o *Operator) Run(ctx context.Context, req control.RunRequest, keepPaused bool, show Show) (Result, error) {
	return o.follow(show, func(report func(control.Report)) error {
		return o.owner.Run(ctx, req, keepPaused, report)
	})
}

// Abort stops the runs that match, and follows them until their servers are free.
// Its result is empty only if nothing runs: a misspelt name must not look like a free server.
func (o *Operator) Abort(ctx context.Context, which dispatcher.Selector, keepPaused bool, show Show) (Result, error) {
	req := control.AbortRequest{Selector: which, DSN: o.workspace.DSN, KeepPaused: keepPaused}
	withoutSteps := func(update dispatcher.Update) {
		update.Steps = nil // what led up to this is for the run's own terminal
		show(update)
	}
	result, err := o.follow(withoutSteps, func(report func(control.Report)) error {
		return o.owner.Abort(ctx, req, report)
	})
	if err != nil {
		return result, err
	}
	if result.Empty() {
		return result, o.checkNothingRuns()
	}
	for _, run := range result.Runs {
		if run.SessionsLeft {
			const problem = "run %d may have left a session on %s; run this again when the server can be reached"
			result.Problems = append(result.Problems, fmt.Sprintf(problem, run.ID, run.Server))
		}
	}
	return result, nil
}

func (o *Operator) checkNothingRuns() error {
	status, err := o.owner.Status()
	if err != nil || len(status.Runs) == 0 {
		return err
	}
	var running []string
	for _, run := range status.Runs {
		running = append(running, run.Run.Job+" on "+run.Run.Server)
	}
	running = slices.Compact(running)
	return fmt.Errorf("no run matches, so none was aborted; these are running: %s", strings.Join(running, ", "))
}

// follow shows the reports of a call, and collects the runs that end.
func (o *Operator) follow(show Show, call func(report func(control.Report)) error) (Result, error) {
	result := Result{Runs: []EndedRun{}}
	err := call(func(r control.Report) {
		if r.Update == nil {
			result.Problems = append(result.Problems, r.Problem)
			return
		}
		show(*r.Update)
		if !r.Update.Run.Ended.IsZero() {
			result.Runs = append(result.Runs, EndedRun{Run: r.Update.Run})
		}
	})
	slices.SortFunc(result.Runs, func(a, b EndedRun) int { return cmp.Compare(a.ID, b.ID) })
	// The totals and the outcome stand without these steps, so a failure to read them is no error.
	_ = o.workspace.WithHistory(func(log history.Log) error {
		for i, run := range result.Runs {
			result.Runs[i].NotDone = someNotDone(log, run.ID)
		}
		return nil
	})
	return result, err
}
