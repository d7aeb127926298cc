package broker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "broker")
	check(err)
	defer os.RemoveAll(dir)
	store, err := state.Open(dir)
	check(err)
	defer store.Close()
	b, err := broker.Open(store)
	check(err)
	defer b.Close()

	ended := make(chan struct{})
	check(b.Serve(broker.Service{
		Queue:      "shouting",
		Contract:   broker.Contract{Requests: []broker.MessageType{{Name: "word"}}},
		MaxReaders: 4,
		Handle: func(_ context.Context, d broker.Delivery) broker.Answer {
			return broker.Reply([]byte(strings.ToUpper(string(d.Body))))
		},
		Consume: func(tx *broker.Tx, n broker.Notice) error {
			fmt.Printf("%s %q\n", n.Kind, n.Body)
			if n.Kind == broker.Ended {
				tx.AfterCommit(func() { close(ended) })
			}
			return nil
		},
	}))
	check(b.Write(func(tx *broker.Tx) error {
		id, err := tx.Begin(broker.Conversation{Queue: "shouting"})
		if err != nil {
			return err
		}
		for _, word := range []string{"one", "two"} {
			if err := tx.Send(id, broker.Message{Type: "word", Body: []byte(word)}); err != nil {
				return err
			}
		}
		return tx.End(id)
	}))
	<-ended
	// Output:
	// replied "ONE"
	// replied "TWO"
	// ended ""
}
