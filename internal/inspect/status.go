// Package inspect answers questions about a state directory, whether or not it has
// an owner. It changes nothing, and treats a directory never used as an empty one.
package inspect

import (
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

// Status is what runs now, and what needs attention.
type Status struct {
	control.Status
	Attention
	// Orphans are runs whose owner died, or that may have left sessions behind.
	Orphans []history.Run `json:"orphans,omitempty"`
	// Troubled are the queues that are disabled or hold quarantined conversations.
	Troubled []broker.QueueStatus `json:"troubled_queues,omitempty"`
}

// ReadStatus asks the owner for its runs, and reads the rest from the state.
func ReadStatus(w *workspace.Workspace) (Status, error) {
	var jobs []config.Job
	if c, err := w.OptionalConfig(); err == nil { // a mistake in it must not hide the runs
		jobs = c.Jobs
	}
	status := Status{Status: control.Status{Runs: []dispatcher.Progress{}, Pauses: []dispatcher.Pause{}}}
	err := w.WithQueues(func(view broker.View, log history.Log) (err error) {
		status.Attention, err = readAttention(log, jobs)
		if err != nil {
			return err
		}
		return errors.Join(status.readQueues(view), status.readRuns(view, log))
	})
	return status, workspace.UnlessEmpty(err)
}

func (s *Status) readQueues(view broker.View) error {
	queues, err := view.Queues()
	for _, q := range queues {
		if !q.Enabled || q.Quarantined > 0 {
			s.Troubled = append(s.Troubled, q)
		}
	}
	return err
}

func (s *Status) readRuns(view broker.View, log history.Log) (err error) {
	s.Orphans, err = log.Unswept()
	if err != nil {
		return err
	}
	if owner, ok := view.(*control.Client); ok {
		s.Status, err = owner.Status()
		return err
	}
	unended, err := log.Unended() // with no owner, nothing is at work on these
	if err != nil {
		return err
	}
	s.Orphans = append(s.Orphans, unended...)
	s.Pauses, err = dispatcher.Pauses(log)
	return err
}
