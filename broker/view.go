package broker

import (
	"time"

	"github.com/maintd/maintd/state"
)

// View looks into the queues. A *Broker is the owner's, and Stored is the one
// for a directory with no owner.
type View interface {
	// Queues returns the queues that are served, disabled or in use, by name.
	Queues() ([]QueueStatus, error)

	// Conversations lists the quarantined first, then those in flight, then
	// the oldest.
	Conversations(Filter) ([]Status, error)

	// Conversation returns one conversation and its pending messages, or an
	// error that wraps ErrNotFound.
	Conversation(ID) (Status, []Message, error)
}

// Queues implements View.
func (b *Broker) Queues() (queues []QueueStatus, err error) {
	err = b.store.Write(func(*state.Tx) error {
		totals := b.newTally()
		now := instantOf(time.Now())
		for _, c := range b.conversations {
			q := totals[c.queue]
			q.Conversations++
			q.addTag(c.tag)
			state, reason := c.state(now)
			if state == Quarantined {
				q.Quarantined++
				continue
			}
			q.Depth += c.pending()
			if state == Held {
				q.addHeld(reason, c.pending())
			}
		}
		queues = totals.sorted()
		return nil
	})
	return queues, err
}

// Disabled says why a queue is disabled, or is empty. Unlike Queues, it reads no conversation.
func (b *Broker) Disabled(queue string) (reason string, err error) {
	err = b.store.Write(func(*state.Tx) error {
		if q := b.queues[queue]; q != nil {
			reason = q.disabled
		}
		return nil
	})
	return reason, err
}

// Conversations implements View.
func (b *Broker) Conversations(f Filter) (list []Status, err error) {
	err = b.store.Write(func(*state.Tx) error {
		list = b.list(f, instantOf(time.Now()))
		return nil
	})
	return list, err
}

// Conversation implements View.
func (b *Broker) Conversation(id ID) (status Status, messages []Message, err error) {
	err = b.Write(func(tx *Tx) (err error) {
		status, err = tx.Status(id)
		if err == nil {
			messages, err = tx.Messages(id)
		}
		return err
	})
	return status, messages, err
}

// Attempt is a pending message with deliveries counted against it.
type Attempt struct {
	Message
	Conversation ID
	InFlight     bool // its last delivery was never answered
}

// Attempts returns what a tag has tried and not finished, outside quarantine.
// A new owner asks before it cleans up after a dead one.
func (b *Broker) Attempts(tag int64) ([]Attempt, error) {
	fields := func(a *Attempt) []any { return []any{&a.Conversation, &a.Type, &a.Body, &a.Deliveries, &a.InFlight} }
	return state.Query(b.store, `SELECT c.id, m.type, m.body,
			iif(m.sequence = c.head, c.deliveries, m.deliveries) AS counted, c.in_flight AND m.sequence = c.head
		FROM conversations c CROSS JOIN messages m ON m.tag = c.tag AND m.conversation = c.id
		WHERE c.tag = ? AND NOT c.quarantined AND (c.deliveries > 0 OR c.tail - c.head > 1) AND counted > 0
		ORDER BY c.id, m.sequence`, fields, tag)
}
