package broker

import "fmt"

// Contract says what each side of a conversation may send.
type Contract struct {
	Name     string
	Requests []MessageType // from the initiator to the target, with Send
	Reply    MessageType   // from the target to the initiator, in an Answer
}

// MessageType is a kind of message and the check on its body.
type MessageType struct {
	Name     string
	Validate func(body []byte) error // nil accepts any body
}

// Message is what the initiator sends.
type Message struct {
	Type string
	Body []byte

	// Deliveries have been counted against the message. At Send it is 0,
	// unless the message takes over from one that an earlier owner tried.
	Deliveries int
}

func (c *Contract) checkRequest(m Message) error {
	for _, t := range c.Requests {
		if t.Name == m.Type {
			return t.check(m.Body)
		}
	}
	if m.Type == c.Reply.Name && m.Type != "" {
		return fmt.Errorf("contract %q lets only the target send a %q message", c.Name, m.Type)
	}
	return fmt.Errorf("contract %q has no message type %q", c.Name, m.Type)
}

func (t MessageType) check(body []byte) error {
	if t.Validate == nil {
		return nil
	}
	if err := t.Validate(body); err != nil {
		return fmt.Errorf("invalid %q message: %w", t.Name, err)
	}
	return nil
}
