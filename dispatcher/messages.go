package dispatcher

import (
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

const stepType = "step"

var contract = broker.Contract{
	Name:     "maintenance",
	Requests: []broker.MessageType{{Name: stepType, Validate: validate[stepMessage]}},
	Reply:    broker.MessageType{Name: "result", Validate: validate[resultMessage]},
}

// stepMessage goes from a run to a reader.
type stepMessage struct {
	Number int `json:"number"`
	tasks.Step
}

func (m stepMessage) valid() bool { return m.Number > 0 && m.Kind != "" }

// resultMessage is the reader's answer. Its Outcome is Waiting if the step is to come again.
type resultMessage struct {
	Outcome history.Outcome `json:"outcome"`
	Detail  string          `json:"detail,omitempty"`
	Attempt history.Attempt `json:"attempt"`
	// Cancelled is set if it was stopped while at work.
	Cancelled bool `json:"cancelled,omitempty"`
	// Busy is set if it found its table locked, or was in a user's way.
	Busy    bool         `json:"busy,omitempty"`
	Corrupt bool         `json:"corrupt,omitempty"`
	Result  tasks.Result `json:"result,omitzero"`
}

func (m resultMessage) valid() bool { return m.Outcome != "" }

func validate[M interface{ valid() bool }](body []byte) error {
	m, err := tasks.Decode[M](body)
	if err == nil && !m.valid() {
		return errors.New("a required field is missing")
	}
	return err
}
