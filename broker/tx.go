package broker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/maintd/maintd/state"
)

// Tx changes conversations, and through the embedded state.Tx any other table,
// in one commit. A call that is refused leaves the rest of the Tx as it was.
type Tx struct {
	*state.Tx
	broker *Broker

	touched []touch         // to be stored, or restored
	closing []*conversation // that may have an Ended notice due
	claimed []*reader
}

type touch struct {
	conversation *conversation
	before       restorable
}

// Begin opens a conversation on a served queue. It stays until it is ended,
// expires or is cleaned up, whether or not it has messages.
func (tx *Tx) Begin(spec Conversation) (ID, error) {
	b := tx.broker
	q := b.queues[spec.Queue]
	if q == nil || q.service == nil {
		return 0, errNotServed(spec.Queue)
	}
	if spec.Priority < 0 || spec.Priority > 10 {
		return 0, fmt.Errorf("priority %d is not between 1 and 10", spec.Priority)
	}
	b.lastID++
	c := &conversation{id: b.lastID, queue: q, restorable: restorable{gone: true}} // which undoing goes back to
	b.conversations[c.id] = c
	tx.edit(c, func() {
		c.restorable = restorable{rank: spec.Rank, gone: b.cleaning[spec.Tag] > 0, row: row{
			tag:             spec.Tag,
			group:           spec.Group,
			label:           spec.Label,
			priority:        cmp.Or(spec.Priority, 5),
			lifetime:        instantOf(spec.Lifetime),
			disableOnPoison: spec.DisableOnPoison,
		}}
	})
	return c.id, nil
}

// Send appends a message to a conversation, if its contract allows it.
func (tx *Tx) Send(id ID, m Message) error {
	return tx.with(id, func(c *conversation) error {
		if c.queue.service == nil {
			return errNotServed(c.queue.name)
		}
		if err := c.queue.service.Contract.checkRequest(m); err != nil {
			return err
		}
		if err := tx.insertMessage(c, m); err != nil {
			return err
		}
		tx.edit(c, func() {
			if c.pending() == 0 {
				c.deliveries = m.Deliveries
			}
			c.tail++
		})
		return nil
	})
}

// SetRank moves a conversation in its queue. It writes nothing by itself, so a
// restart may bring back an earlier rank.
func (tx *Tx) SetRank(id ID, rank Rank) error {
	return tx.change(id, func(c *conversation) { c.rank = rank })
}

// End ends a conversation as soon as it has no pending message, which may be
// now. Until then it still takes sends. Consume hears Ended.
func (tx *Tx) End(id ID) error {
	return tx.change(id, func(c *conversation) {
		c.ending = true
		tx.closing = append(tx.closing, c)
	})
}

// EndWithError ends a conversation now and drops its messages. A running
// handler is cancelled with err as the cause, and its answer is consumed. Then
// Consume hears Ended with err.
func (tx *Tx) EndWithError(id ID, err error) error {
	return tx.change(id, func(c *conversation) {
		tx.drop(c, err)
		c.failure = err
		tx.closing = append(tx.closing, c)
	})
}

// EndWithCleanup is EndWithError without the Ended notice.
func (tx *Tx) EndWithCleanup(id ID) error {
	return tx.change(id, func(c *conversation) { tx.drop(c, ErrCleanedUp) })
}

// Supersede cleans up the quarantined conversations of a group.
func (tx *Tx) Supersede(group string) {
	for len(tx.broker.quarantine[group]) > 0 {
		c := tx.broker.quarantine[group][0]
		tx.edit(c, func() { c.gone = true })
	}
}

// Resume takes a conversation out of quarantine and gives it to tag, with no
// delivery counted and no lifetime.
func (tx *Tx) Resume(id ID, tag int64) error {
	return tx.with(id, func(c *conversation) error {
		if !c.quarantined {
			return fmt.Errorf("conversation %d is not quarantined", id)
		}
		if tx.broker.cleaning[tag] > 0 {
			return fmt.Errorf("conversation %d cannot join tag %d, which is being cleaned up", id, tag)
		}
		if err := tx.retagMessages(c, tag); err != nil {
			return err
		}
		tx.edit(c, func() {
			c.tag = tag
			c.quarantined = false
			c.deliveries = 0
			c.lifetime = never
		})
		return nil
	})
}

// Status describes one conversation.
func (tx *Tx) Status(id ID) (Status, error) {
	c, err := tx.find(id)
	if err != nil {
		return Status{}, err
	}
	return c.status(instantOf(time.Now())), nil
}

// Messages returns a conversation's pending messages in order, with the one
// being delivered, if any, first.
func (tx *Tx) Messages(id ID) ([]Message, error) {
	c, err := tx.find(id)
	if err != nil {
		return nil, err
	}
	return readMessages(tx, c.status(never))
}

func (tx *Tx) find(id ID) (*conversation, error) {
	if c := tx.broker.conversations[id]; c != nil {
		return c, nil
	}
	return nil, errNoConversation(id)
}

// with calls fn unless the conversation is on its way out.
func (tx *Tx) with(id ID, fn func(*conversation) error) error {
	c, err := tx.find(id)
	if err != nil || c.gone {
		return err
	}
	return fn(c)
}

func (tx *Tx) change(id ID, change func(*conversation)) error {
	return tx.with(id, func(c *conversation) error {
		tx.edit(c, func() { change(c) })
		return nil
	})
}

// edit is the only way to change a conversation's row. However many edits a
// transaction makes, the row is written once.
func (tx *Tx) edit(c *conversation, change func()) {
	if !c.touched {
		c.touched = true
		tx.touched = append(tx.touched, touch{c, c.restorable})
	}
	tx.broker.move(c, change)
	tx.broker.markForDispatch(c.queue)
}

func (tx *Tx) drop(c *conversation, cause error) {
	c.gone = true
	if r := c.reader; r != nil {
		tx.AfterCommit(func() { r.cancel(cause) })
	}
}

func (tx *Tx) undo() {
	for _, t := range tx.touched {
		c := t.conversation
		tx.broker.move(c, func() {
			c.restorable = t.before
			c.touched = false
		})
		tx.broker.forgetIfGone(c)
	}
}

func (s *schedule) forgetIfGone(c *conversation) {
	if c.gone && c.reader == nil {
		delete(s.conversations, c.id)
	}
}

func errNoConversation(id ID) error { return fmt.Errorf("conversation %d: %w", id, ErrNotFound) }

func errNotServed(queue string) error { return fmt.Errorf("queue %q has no service", queue) }
