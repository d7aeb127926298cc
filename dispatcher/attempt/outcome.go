package attempt

import (
	"time"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Kind says what becomes of a step after an attempt.
type Kind string

const (
	Done    Kind = "done"
	Skipped Kind = "skipped"
	Failed  Kind = "failed"
	// Deferred is left for the next run.
	Deferred Kind = "deferred"
	// Stuck has failed, and its statement may still be running, so nothing more goes to its table.
	Stuck Kind = "stuck"

	// NotSent never reached the server. It comes again, and history does not show the attempt.
	NotSent Kind = "not sent"
	// Postponed comes again after Outcome.Wait, through no fault of its own.
	Postponed Kind = "postponed"
	// Retried comes again too, but counts towards poison.
	Retried Kind = "retried"
)

// Final reports that the step does not come again.
func (k Kind) Final() bool { return k.InHistory() != history.Waiting }

// InHistory is the step's outcome as history shows it.
func (k Kind) InHistory() history.Outcome {
	switch k {
	case Done:
		return history.Done
	case Skipped:
		return history.Skipped
	case Failed, Stuck:
		return history.Failed
	case Deferred:
		return history.Deferred
	}
	return history.Waiting
}

// Outcome is what came of an attempt. It travels as the reader's reply.
type Outcome struct {
	Kind Kind `json:"kind"`
	// Detail says why the step is not Done.
	Detail string `json:"detail,omitempty"`
	// Err is the error that the attempt met, if any.
	Err  error         `json:"-"`
	Wait time.Duration `json:"-"`

	// Record has the times, the statements and their output. It is zero if the task was never called.
	Record history.Attempt `json:"record"`
	Result tasks.Result    `json:"result,omitzero"`
	// Setbacks are for the table's next attempt.
	Setbacks Setbacks `json:"setbacks,omitzero"`

	// Cancelled is set if it was stopped while at work.
	Cancelled bool `json:"cancelled,omitempty"`
	// Busy is set if it found its table locked, or was in a user's way.
	Busy    bool `json:"busy,omitempty"`
	Corrupt bool `json:"corrupt,omitempty"`
}

// Setbacks are what a table's attempts have met so far. They bound how often it is postponed.
type Setbacks struct {
	Busy int `json:"busy,omitempty"`
	// AwaySince is the time since which they have all found the server away.
	AwaySince time.Time `json:"away_since,omitzero"`
}
