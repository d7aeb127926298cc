package main

import (
	"context"
	"errors"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/state/history"
)

// withOwner calls use with the state directory's owner, which this process becomes if there is none.
func (a *app) withOwner(ctx context.Context, use func(*control.Client) error) error {
	dir, err := a.workspace.StateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: allTasks}
	if c, err := a.workspace.OptionalConfig(); err == nil {
		options.Receivers, options.History = c.Receivers(), c.History
	}
	offerStandIn(&options)
	client, err := control.Reach(ctx, options)
	if err != nil {
		return err
	}
	err = use(client)
	closing := client.Close(func() {
		a.note("This process hosts runs that others started, and stays until they end; `maintd run --abort` stops them.")
	})
	if err == nil {
		return closing
	}
	return err
}

// markIfDead shows a run whose owner died as the next owner will record it.
func (a *app) markIfDead(run *history.Run) {
	if run.Outcome != history.Running {
		return
	}
	dir, _ := a.workspace.StateDir()
	if client, err := control.Dial(dir); err == nil {
		_ = client.Close(nil)
	} else if errors.Is(err, control.ErrNoOwner) {
		run.Outcome, run.Detail = history.Interrupted, "maintd died; see `maintd status`"
	}
}
