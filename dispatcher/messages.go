package dispatcher

import (
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/tasks"
)

const stepType = "step"

var contract = broker.Contract{
	Name:     "maintenance",
	Requests: []broker.MessageType{{Name: stepType, Validate: validate[stepMessage]}},
	Reply:    broker.MessageType{Name: "result", Validate: validate[replyMessage]},
}

// stepMessage goes from a run to a reader.
type stepMessage struct {
	Number int `json:"number"`
	tasks.Step
}

func (m stepMessage) valid() bool { return m.Number > 0 && m.Kind != "" }

// replyMessage is the reader's answer.
type replyMessage struct {
	attempt.Outcome
	// Blocked is set if the step was last seen waiting for a lock.
	Blocked bool `json:"blocked,omitempty"`
}

func (m replyMessage) valid() bool { return m.Kind != "" }

// answer tells the broker what to do with the step's message.
func (m replyMessage) answer() broker.Answer {
	body := tasks.Encode(m)
	switch m.Kind {
	case attempt.NotSent, attempt.Postponed:
		return broker.Later(body, m.Wait)
	case attempt.Retried:
		return broker.Retry(body, m.Err)
	case attempt.Stuck:
		return broker.End(body, m.Err)
	}
	return broker.Reply(body)
}

func validate[M interface{ valid() bool }](body []byte) error {
	m, err := tasks.Decode[M](body)
	if err == nil && !m.valid() {
		return errors.New("a required field is missing")
	}
	return err
}
