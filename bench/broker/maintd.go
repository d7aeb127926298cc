package main

import (
	"context"
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state"
)

// maintdQueue gives each message a conversation of its own, which is the
// broker's most expensive way to carry it.
type maintdQueue struct {
	store  *state.Store
	broker *broker.Broker
}

func startMaintd(dir string, readers int, on events) *maintdQueue {
	store, err := state.Open(dir)
	check(err)
	b, err := broker.Open(store)
	check(err)
	check(b.Serve(broker.Service{
		Queue:      "bench",
		Contract:   broker.Contract{Requests: []broker.MessageType{{Name: "step"}}},
		MaxReaders: readers,
		Handle: func(context.Context, broker.Delivery) broker.Answer {
			on.started()
			return broker.Reply(nil)
		},
		Consume: func(tx *broker.Tx, n broker.Notice) error {
			if n.Kind == broker.Replied {
				tx.AfterCommit(on.acknowledged)
			}
			return nil
		},
	}))
	return &maintdQueue{store, b}
}

func (q *maintdQueue) send() { check(q.broker.Write(sendOne)) }

func sendOne(tx *broker.Tx) error {
	id, err := tx.Begin(broker.Conversation{Queue: "bench"})
	if err != nil {
		return err
	}
	return errors.Join(tx.Send(id, broker.Message{Type: "step", Body: body}), tx.End(id))
}

func (q *maintdQueue) close() { check(errors.Join(q.broker.Close(), q.store.Close())) }

// fill adds a backlog, a multiple of 1,000, and leaves the queue disabled.
func (q *maintdQueue) fill(messages int) {
	const chunk = 1000
	check(q.broker.Disable("bench", "filling"))
	for range messages / chunk {
		check(q.broker.Write(func(tx *broker.Tx) error {
			for range chunk {
				if err := sendOne(tx); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}
