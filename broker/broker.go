// Package broker is a durable message broker on SQLite, after SQL Server's
// Service Broker: ordered conversations, group locks, activated readers and
// poison detection. docs/broker.md has its states and its write ordering.
//
// The functions given to Write, Admit, Consume and after-commit hooks all run
// on the store's writer, one at a time, so state that only they touch needs no
// lock. They must not block, and of a Broker's methods they may call only
// Wake, Release, Explain and SetMaxReaders: the others wait for the writer.
package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/maintd/maintd/state"
)

var (
	// ErrNotFound is wrapped for a conversation that has ended or never began,
	// and for an unknown queue.
	ErrNotFound = errors.New("not found")

	// ErrCleanedUp is the cause of a handler's context when its conversation
	// was cleaned up.
	ErrCleanedUp = errors.New("the conversation was cleaned up")

	// ErrClosed is the cause of a handler's context when the broker closes.
	ErrClosed = errors.New("the broker is closing")
)

// Broker owns the conversations of one store. It is safe for concurrent use.
type Broker struct {
	store    *state.Store
	ctx      context.Context // the parent of every handler's
	cancel   context.CancelCauseFunc
	workers  sync.WaitGroup // the handlers and the loop
	mailbox  mailbox
	alarm    *time.Timer
	schedule // only the writer touches this and what follows

	lastID, reservedID ID
	cleaning           map[int64]int // Cleanup calls in progress, by tag
	closed             bool
}

// Open loads the conversations that earlier owners left in store. None of them
// starts or expires until its queue is served. Close the broker before the store.
func Open(store *state.Store) (*Broker, error) {
	b := &Broker{store: store, schedule: newSchedule(), cleaning: map[int64]int{}}
	if err := b.load(); err != nil {
		return nil, err
	}
	b.ctx, b.cancel = context.WithCancelCause(context.Background())
	b.mailbox.bell = make(chan struct{}, 1)
	b.alarm = time.AfterFunc(time.Hour, b.mailbox.ring)
	b.alarm.Stop()
	b.workers.Go(b.loop)
	return b, nil
}

// loop makes a transaction when there is something to do and nobody is writing.
func (b *Broker) loop() {
	for {
		select {
		case <-b.mailbox.bell:
			_ = b.Write(func(*Tx) error { return nil }) // only the store can fail, and Failed says so
		case <-b.store.Failed():
			b.cancel(b.store.Err())
			return
		case <-b.ctx.Done():
			return
		}
	}
}

// Close starts nothing more, cancels the running handlers and consumes their
// answers. Everything else stays on disk for the next owner. Write still works
// afterwards. The error is the store's failure, if it has one.
func (b *Broker) Close() error {
	err := b.Write(func(*Tx) error {
		b.closed = true
		return nil
	})
	b.cancel(ErrClosed)
	b.workers.Wait()
	b.alarm.Stop()
	if errors.Is(err, state.ErrClosed) {
		return nil
	}
	return b.store.Err()
}

// Serve starts delivering a queue's messages, those left by an earlier owner
// included. Serving a queue again replaces its service.
func (b *Broker) Serve(service Service) error {
	if service.Queue == "" || service.Handle == nil || service.MaxReaders < 1 {
		return fmt.Errorf("service of queue %q needs a queue name, a handler and at least one reader", service.Queue)
	}
	return b.Write(func(*Tx) error {
		b.serve(b.queue(service.Queue), &service)
		return nil
	})
}

// Write runs fn in a transaction and returns once that is durable. An error
// from fn undoes all that fn did. Whatever can start as a result is claimed in
// the same commit.
func (b *Broker) Write(fn func(*Tx) error) error {
	tx := &Tx{broker: b}
	err := b.store.Write(func(storeTx *state.Tx) error {
		tx.Tx = storeTx
		b.mailbox.apply()
		err := fn(tx)
		if err != nil {
			tx.undo()
			b.mailbox.ring() // what the mailbox held still has to take effect
			return err
		}
		if err := tx.finish(); err != nil {
			storeTx.Fail(err) // memory has moved on, and the file cannot follow
		}
		return nil
	})
	if failure := b.store.Err(); failure != nil {
		b.cancel(failure) // before a handler can act on a claim that is not on disk
	}
	for _, r := range tx.claimed {
		go b.deliver(r)
	}
	return err
}

// Wake asks Admit again about every tag that it told to Wait. It never blocks.
func (b *Broker) Wake() { b.mailbox.post(b.wake) }

// Release asks Admit again about the conversations of tag that it told to
// Hold. It never blocks.
func (b *Broker) Release(tag int64) { b.mailbox.post(func() { b.release(tag) }) }

// Explain shows a tag's waiting conversations as held for a reason, or with none
// as not held, until Admit is next asked: it is not while every reader is taken.
// It never blocks.
func (b *Broker) Explain(tag int64, reason string) {
	b.mailbox.post(func() {
		for _, q := range b.queues {
			if bl := q.backlogs[tag]; bl != nil {
				bl.reason = reason
			}
		}
	})
}

// SetMaxReaders changes a served queue's limit. Readers above a lower limit
// finish their deliveries. It never blocks.
func (b *Broker) SetMaxReaders(queue string, limit int) {
	b.mailbox.post(func() {
		if q := b.queues[queue]; q != nil {
			q.maxReaders = limit
			b.markForDispatch(q)
		}
	})
}

// Disable stops a queue from starting deliveries, across restarts, until it is
// enabled. It still takes messages, which show as held for the given reason.
// The queue need not be served.
func (b *Broker) Disable(queue, reason string) error {
	return b.Write(func(tx *Tx) error { return tx.disable(b.queue(queue), reason) })
}

// Enable undoes Disable, and a poison message's disabling of a queue.
func (b *Broker) Enable(queue string) error {
	return b.Write(func(tx *Tx) error {
		q := b.queues[queue]
		if q == nil {
			return fmt.Errorf("queue %q: %w", queue, ErrNotFound)
		}
		return tx.enable(q)
	})
}
