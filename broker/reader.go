package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

const firstBackOff = time.Second

var (
	errNoAnswer = errors.New("the handler gave no answer")
	errFailed   = errors.New("the delivery failed")
)

// reader is one delivery, from its claim until its answer is consumed.
type reader struct {
	Delivery
	conversation *conversation
	service      *Service
	ctx          context.Context
	cancel       context.CancelCauseFunc
	done         chan struct{} // closed once the answer is committed
}

func (b *Broker) deliver(r *reader) {
	answer := Retry(nil, errNoAnswer)
	defer func() {
		if value := recover(); value != nil {
			answer = Retry(nil, fmt.Errorf("the handler panicked: %v\n%s", value, debug.Stack()))
		}
		r.cancel(nil)
		// Only the store can fail here, and Failed says so.
		_ = b.Write(func(tx *Tx) error {
			if err := tx.acknowledge(r, answer); err != nil {
				tx.Fail(err)
				return err
			}
			return nil
		})
		close(r.done)
		b.workers.Done()
	}()
	if given := r.service.Handle(r.ctx, r.Delivery); given.kind != "" {
		answer = r.service.Contract.checkAnswer(given)
	}
}

// checkAnswer ends the conversation on a bad reply. The work was done, so a
// retry would do it twice.
func (c *Contract) checkAnswer(a Answer) Answer {
	if a.body == nil {
		return a
	}
	if err := c.Reply.check(a.body); err != nil {
		return End(nil, err)
	}
	return a
}

// acknowledge frees the reader and the group, applies the answer and hands it
// to Consume.
func (tx *Tx) acknowledge(r *reader, a Answer) error {
	c := r.conversation
	tx.broker.unlock(c.group) // first, so that other queues get their turn at it
	c.queue.freeReader(r.Reader)
	tx.closing = append(tx.closing, c)
	notice := Notice{Kind: a.kind, Delivery: &r.Delivery, Body: a.body, Err: a.err}
	if a.kind == Retried || a.kind == Poisoned {
		notice.Kind = Retried // until it is quarantined
		notice.Err = cmp.Or(a.err, errFailed)
	}

	var err error
	tx.edit(c, func() {
		c.reader = nil
		c.inFlight = false
		if a.kind == Ended {
			notice.Err = cmp.Or(a.err, c.failure)
			c.failure = nil // this is its one Ended notice
		}
		if !c.gone {
			err = tx.apply(c, a, notice.Err)
		}
	})
	switch {
	case err != nil:
		return err
	case !c.gone && (a.kind == Poisoned || a.kind == Retried && c.deliveries >= MaxDeliveries):
		return tx.poison(c, notice)
	}
	return tx.notify(c, notice)
}

func (tx *Tx) apply(c *conversation, a Answer, cause error) error {
	switch a.kind {
	case Replied, Ended:
		c.gone = a.kind == Ended
		c.lastError = ""
		return tx.dropHead(c)
	case Retried:
		c.lastError = cause.Error()
		if c.deliveries < MaxDeliveries {
			c.timer = instantOf(time.Now().Add(backOff(c.deliveries)))
		}
	case Refunded:
		c.deliveries--
		if a.delay > 0 {
			c.timer = instantOf(time.Now().Add(a.delay))
		}
	}
	return nil
}

// backOff doubles with each failure, plus up to half as much again, so that
// messages which failed together do not come back together.
func backOff(failures int) time.Duration {
	delay := firstBackOff << max(failures-1, 0)
	return delay + rand.N(delay/2)
}
