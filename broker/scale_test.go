package broker_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
)

var stepBody = strings.Repeat("x", 200)

func beginMany(tx *broker.Tx, count int, c broker.Conversation) error {
	for i := range count {
		c.Rank.Score = float64(i * 7919 % 1000)
		c.Label = fmt.Sprintf("Sales.dbo.Table%d_%d", c.Tag, i)
		c.Group = "server/" + c.Label
		id, err := tx.Begin(c)
		if err := errors.Join(err, tx.Send(id, step(stepBody))); err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkScale times what has to stay quick with 100,000 conversations waiting.
func BenchmarkScale(b *testing.B) {
	const conversations, chunk = 100_000, 1000
	timed := func(name string, fn func() error) {
		start := time.Now()
		must(b, fn())
		b.ReportMetric(float64(time.Since(start).Milliseconds()), name+"-ms")
	}
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for b.Loop() {
		store, live := openBroker(b, b.TempDir())
		must(b, live.Serve(broker.Service{
			Queue: "q", Contract: contract, MaxReaders: 1, Handle: reply,
			Admit: func(broker.Candidate) broker.Verdict { return broker.Wait("paused") },
		}))
		before := heap()
		timed("send", func() (err error) {
			for range conversations / chunk {
				err = errors.Join(err, live.Write(func(tx *broker.Tx) error {
					return beginMany(tx, chunk, broker.Conversation{Queue: "q", Tag: 1})
				}))
			}
			return err
		})
		b.ReportMetric((heap()-before)/conversations, "B/conversation")
		for name, view := range map[string]broker.View{"live": live, "stored": broker.Stored(store)} {
			timed(name+"-queues", func() error { _, err := view.Queues(); return err })
			timed(name+"-list", func() error { _, err := view.Conversations(broker.Filter{Limit: 100}); return err })
		}
		must(b, live.Close())
		timed("load", func() (err error) { live, err = broker.Open(store); return err })
		timed("attempts", func() error { _, err := live.Attempts(1); return err })
		timed("cleanup", func() error { return live.Cleanup(1) })
		must(b, errors.Join(live.Close(), store.Close()))
	}
}
