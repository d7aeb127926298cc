package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
)

func (a *app) abort(ctx context.Context, f runFlags, names []string) error {
	if len(names) > 1 {
		return usagef("--abort takes one job, or none for all")
	}
	req := control.AbortRequest{Selector: dispatcher.Selector{Job: firstOr(names, ""), Task: f.Task, Server: f.server}, DSN: a.workspace.DSN, KeepPaused: f.keepPaused}
	return a.withOwner(ctx, func(owner *control.Client) error {
		result, err := a.follow(f.quiet, func(report func(control.Report)) error {
			return owner.Abort(ctx, req, func(r control.Report) {
				if r.Update != nil { // what led up to this is for the run's own terminal
					r.Update.Steps = nil
				}
				report(r)
			})
		})
		if err != nil {
			return err
		}
		if len(result.Runs)+len(result.Problems) == 0 {
			return a.abortedNothing(owner, result)
		}
		for _, run := range result.Runs {
			if run.SessionsLeft {
				result.Problems = append(result.Problems, fmt.Sprintf("run %d may have left a session on %s; run this again when the server can be reached", run.ID, run.Server))
			}
		}
		if err := a.printRuns(result); err != nil || len(result.Problems) == 0 {
			return err
		}
		return exitFailed
	})
}

// abortedNothing is a success only if nothing runs: a misspelt name must not look like a free server.
func (a *app) abortedNothing(owner *control.Client, result runResult) error {
	status, err := owner.Status()
	if err != nil {
		return err
	}
	var running []string
	for _, run := range status.Runs {
		running = append(running, run.Run.Job+" on "+run.Run.Server)
	}
	if len(running) > 0 {
		return fmt.Errorf("no run matches, so none was aborted; these are running: %s", strings.Join(slices.Compact(running), ", "))
	}
	dir, _ := a.workspace.StateDir()
	return a.print(result, func() { a.line("Nothing is running in %s.", dir) })
}
