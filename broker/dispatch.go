package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// alarmsPerCommit keeps a mass expiry from holding up other writes.
const alarmsPerCommit = 1000

// finish does all that follows from a transaction's changes: it tells the
// initiators, claims what can start, and stores the result.
func (tx *Tx) finish() error {
	b := tx.broker
	now := instantOf(time.Now())
	if err := tx.ringAlarms(now); err != nil {
		return err
	}
	b.mailbox.apply()
	for len(tx.closing) > 0 || len(b.toDispatch) > 0 {
		var err error
		if len(tx.closing) > 0 {
			c := tx.closing[0]
			tx.closing = tx.closing[1:]
			err = tx.closeIfDone(c)
		} else {
			err = tx.dispatch(b.toDispatch[0], now)
		}
		if err != nil {
			return err
		}
	}
	if len(b.alarms) > 0 && !b.closed {
		b.alarm.Reset(time.Until(b.alarms[0].alarm().time()))
	} else {
		b.alarm.Stop()
	}
	return tx.flush()
}

func (tx *Tx) ringAlarms(now instant) error {
	b := tx.broker
	for range alarmsPerCommit {
		if b.closed || len(b.alarms) == 0 || !b.alarms[0].alarm().reached(now) {
			break
		}
		c := b.alarms[0]
		if !c.lifetime.reached(now) {
			b.move(c, func() { c.timer = never }) // a past timer on disk does no harm
			b.markForDispatch(c.queue)
		} else if !c.done() {
			tx.edit(c, func() { c.gone = true })
			if err := tx.notify(c, Notice{Kind: Expired}); err != nil {
				return err
			}
		} else if err := tx.closeIfDone(c); err != nil {
			return err
		}
	}
	return nil
}

// done reports whether a conversation that was told to End can do so now.
func (c *conversation) done() bool { return c.ending && !c.gone && c.pending() == 0 }

func (tx *Tx) closeIfDone(c *conversation) error {
	if c.reader != nil || c.failure == nil && !c.done() {
		return nil
	}
	notice := Notice{Kind: Ended, Err: c.failure}
	tx.edit(c, func() {
		c.gone = true
		c.failure = nil
	})
	return tx.notify(c, notice)
}

func (tx *Tx) notify(c *conversation, n Notice) error {
	service := c.queue.service
	if service == nil || service.Consume == nil {
		return nil
	}
	n.Conversation = c.id
	n.Tag = c.tag
	n.Gone = c.gone
	if err := service.Consume(tx, n); err != nil {
		return fmt.Errorf("recording that conversation %d %s: %w", c.id, n.Kind, err)
	}
	return nil
}

// dispatch fills the free readers of q, the first queue in toDispatch. After a
// poison message it leaves q there, so that Consume's changes take effect first.
func (tx *Tx) dispatch(q *queue, now instant) error {
	b := tx.broker
	for _, bl := range q.backlogs {
		bl.waiting = false
	}
	for !b.closed && q.disabled == "" && q.busy < q.maxReaders {
		c := b.best(q, now)
		if c == nil {
			break
		}
		if c.deliveries >= MaxDeliveries {
			return tx.poison(c, Notice{Err: errors.New(cmp.Or(c.lastError, interruptedError))})
		}
		if err := tx.admit(c); err != nil {
			return err
		}
	}
	q.marked = false
	b.toDispatch = b.toDispatch[1:]
	return nil
}

func (tx *Tx) admit(c *conversation) error {
	verdict := Start()
	if admit := c.queue.service.Admit; admit != nil {
		verdict = admit(Candidate{ID: c.id, Tag: c.tag, Rank: c.rank})
	}
	c.backlog.reason = ""
	switch {
	case verdict.kind == verdictStart:
		return tx.claim(c)
	case verdict.kind == verdictHold:
		tx.broker.move(c, func() { c.held = cmp.Or(verdict.reason, "held back") })
	case verdict.kind == verdictRequeue && verdict.rank.compare(c.rank) != 0:
		tx.broker.move(c, func() { c.rank = verdict.rank })
	default:
		c.backlog.waiting = true
		c.backlog.reason = verdict.reason
	}
	return nil
}

// claim counts a delivery and takes its reader and its group. Write starts the
// handler once that is on disk.
func (tx *Tx) claim(c *conversation) (err error) {
	b := tx.broker
	r := &reader{conversation: c, service: c.queue.service, done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(b.ctx)
	b.lock(c.group)
	tx.edit(c, func() {
		c.reader = r
		c.inFlight = true
		c.deliveries++
	})
	r.Delivery = Delivery{Conversation: c.id, Tag: c.tag, Reader: c.queue.takeReader(r)}
	b.workers.Add(1)
	tx.claimed = append(tx.claimed, r)
	r.Message, err = tx.readHead(c)
	r.Deliveries = c.deliveries
	return err
}

// poison quarantines a conversation whose first message has used up its deliveries.
func (tx *Tx) poison(c *conversation, n Notice) error {
	tx.edit(c, func() {
		c.quarantined = true
		c.inFlight = false
		c.lastError = n.Err.Error()
	})
	if c.disableOnPoison {
		if err := tx.disable(c.queue, fmt.Sprintf("poison message in conversation %d", c.id)); err != nil {
			return err
		}
	}
	n.Kind = Poisoned
	return tx.notify(c, n)
}
