package inspect

import (
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

// Queues lists the queues of every server that a run has reached.
func Queues(w *workspace.Workspace) (queues []broker.QueueStatus, err error) {
	err = w.WithQueues(func(view broker.View, log history.Log) (err error) {
		queues, err = control.KnownQueues(view, log)
		return err
	})
	return queues, workspace.UnlessEmpty(err)
}

// Conversations lists the open conversations that match.
func Conversations(w *workspace.Workspace, filter broker.Filter) (open []broker.Status, err error) {
	err = w.WithQueues(func(view broker.View, _ history.Log) (err error) {
		open, err = view.Conversations(filter)
		return err
	})
	return open, workspace.UnlessEmpty(err)
}

// Trace is the messages of one conversation.
type Trace struct {
	// Open is missing once the conversation has ended.
	Open   *broker.Status  `json:"open,omitempty"`
	Steps  []history.Step  `json:"steps"`
	Events []history.Event `json:"events"`
}

// ReadTrace finds a conversation, which is open or else has steps in the history.
func ReadTrace(w *workspace.Workspace, id broker.ID) (Trace, error) {
	var t Trace
	err := w.WithQueues(func(view broker.View, log history.Log) error {
		status, _, err := view.Conversation(id)
		switch {
		case err == nil:
			t.Open = &status
		case !errors.Is(err, broker.ErrNotFound):
			return err
		}
		t.Steps, t.Events, err = log.Trace(int64(id))
		return err
	})
	if err := workspace.UnlessEmpty(err); err != nil {
		return t, err
	}
	if t.Open == nil && len(t.Steps) == 0 {
		return t, control.NoConversation(id)
	}
	return t, nil
}
