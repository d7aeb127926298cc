package inspect

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/web"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

// Runs lists the runs that match, newest first.
func Runs(w *workspace.Workspace, filter history.Filter) ([]history.Run, error) {
	runs := []history.Run{}
	err := w.WithHistory(func(log history.Log) (err error) {
		runs, err = log.Runs(filter)
		return err
	})
	for i := range runs {
		markIfDead(w, &runs[i])
	}
	return runs, workspace.UnlessEmpty(err)
}

// RunEvents is a run and what happened to it as a whole.
type RunEvents struct {
	Run    *history.Run    `json:"run,omitempty"`
	Events []history.Event `json:"events,omitempty"`
}

// EachStep visits the steps that match. If the filter names a run, that must exist, and is returned.
func EachStep(w *workspace.Workspace, filter history.Filter, visit func(history.Step)) (RunEvents, error) {
	if filter.Run == 0 {
		err := w.WithHistory(func(log history.Log) error { return log.EachStep(filter, visit) })
		return RunEvents{}, workspace.UnlessEmpty(err)
	}
	var found RunEvents
	err := w.WithHistory(func(log history.Log) error {
		run, err := log.Run(filter.Run)
		if err != nil {
			return err
		}
		markIfDead(w, &run)
		events, err := log.Events(run.ID)
		if err != nil {
			return err
		}
		found = RunEvents{&run, events}
		return log.EachStep(filter, visit)
	})
	return found, err
}

// markIfDead shows a run whose owner died as the next owner will record it.
func markIfDead(w *workspace.Workspace, run *history.Run) {
	if run.Outcome != history.Running {
		return
	}
	dir, _ := w.StateDir() // the run was read from it
	owner, err := control.Dial(dir)
	switch {
	case err == nil:
		_ = owner.Close(nil) // only an owner's own client can fail to close
	case errors.Is(err, control.ErrNoOwner):
		run.Outcome = history.Interrupted
		run.Detail = "maintd died; see `maintd status`"
	}
}

// Report renders the page about a run, or with 0 about the newest.
func Report(w *workspace.Workspace, id int64) (history.Run, []byte, error) {
	var run history.Run
	var page bytes.Buffer
	err := w.WithHistory(func(log history.Log) (err error) {
		run, err = log.Run(id)
		if err != nil {
			return err
		}
		return web.WriteReport(&page, log, run)
	})
	if workspace.IsEmpty(err) {
		err = fmt.Errorf("there is no run to report on: %w; start one with `maintd run`, or check --state", err)
	}
	return run, page.Bytes(), err
}
