package broker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state"
)

// TestAgainstModel plays random operations, restarts and crashes. Every start
// must be the one that the model picks, which covers order, group locks and
// limits. After every operation nothing that could start may be left waiting,
// and memory and disk must both hold exactly the model's messages.
//
// A failure prints its seed for -rapid.seed. -rapid.checks=N plays more games.
func TestAgainstModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			g := newGame(t, root)
			defer g.stop()
			t.Repeat(map[string]func(*rapid.T){
				"":         g.check,
				"begin":    g.begin,
				"begin 2":  g.begin,
				"begin 3":  g.begin,
				"change":   g.change,
				"answer":   g.answer,
				"answer 2": g.answer,
				"answer 3": g.answer,
				"undone":   g.undone,
				"control":  g.control,
				"repair":   g.repair,
				"sleep":    g.sleep,
				"rare":     g.rare,
			})
			g.finish(t)
		})
	})
}

var (
	queues    = []string{"a", "b"}
	anyQueue  = rapid.SampledFrom(queues)
	anyTag    = rapid.Int64Range(1, 3)
	anyGroup  = rapid.SampledFrom([]string{"x", "y", "z", ""})
	anyRank   = rapid.SampledFrom([]broker.Rank{{}, {Score: 1}, {Score: 2}, {Tier: 1}})
	errPlayed = errors.New("played")
)

// game drives a broker and the model side by side. The model changes before
// each operation, or in the callbacks, while the test's goroutine waits.
type game struct {
	model
	root     string
	store    *state.Store
	broker   *broker.Broker
	lastID   broker.ID
	sent     int
	toHold   map[broker.ID]bool
	toRank   map[broker.ID]broker.Rank
	endings  map[broker.ID]error // Ended notices due for EndWithError
	given    broker.NoticeKind   // the answer on its way to Consume
	crashed  bool                // the broker is on its way out, and no longer counts
	problems []string

	mu       sync.Mutex
	handlers map[broker.ID]handler
}

type handler struct {
	broker.Delivery
	answer chan broker.Answer
}

func newGame(t *rapid.T, root string) *game {
	g := &game{
		model: model{limits: map[string]int{"a": 2, "b": 1}, disabled: map[string]bool{}, paused: map[int64]bool{}},
		root:  root, toHold: map[broker.ID]bool{}, toRank: map[broker.ID]broker.Rank{},
		endings: map[broker.ID]error{}, handlers: map[broker.ID]handler{},
	}
	g.start(t, g.newDir(t))
	return g
}

func (g *game) newDir(t *rapid.T) string {
	dir, err := os.MkdirTemp(g.root, "")
	must(t, err)
	return dir
}

func (g *game) start(t *rapid.T, dir string) {
	g.store, g.broker = openBroker(t, dir)
	for _, c := range g.conversations {
		c.held = false
		g.toRank[c.id] = c.Rank
	}
	g.write(t, func(tx *broker.Tx) error { // ranks are not durable
		for _, c := range g.conversations {
			g.expect(tx.SetRank(c.id, c.Rank) == nil, "conversation %d did not survive", c.id)
		}
		return nil
	})
	for _, queue := range queues {
		must(t, g.broker.Serve(broker.Service{
			Queue: queue, Contract: contract, MaxReaders: g.limits[queue],
			Admit: g.admit, Handle: g.handle, Consume: g.consume,
		}))
	}
}

func (g *game) stop() {
	_ = g.broker.Close()
	_ = g.store.Close()
}

func (g *game) expect(ok bool, format string, args ...any) bool {
	if !ok {
		g.problems = append(g.problems, fmt.Sprintf(format, args...))
	}
	return ok
}

func (g *game) write(t *rapid.T, fn func(*broker.Tx) error) { must(t, g.broker.Write(fn)) }

func (g *game) pick(t *rapid.T, keep func(*modelConversation) bool) *modelConversation {
	found := g.where(keep)
	if len(found) == 0 {
		t.Skip("no such conversation")
	}
	return found[rapid.IntRange(0, len(found)-1).Draw(t, "conversation")]
}

func (g *game) admit(candidate broker.Candidate) broker.Verdict {
	c := g.find(candidate.ID)
	if g.paused[candidate.Tag] || !g.expect(c != nil, "%d was offered after its end", candidate.ID) {
		return broker.Wait("paused")
	}
	if !g.expect(c == g.next(c.Queue) && !c.overdue(), "%d was offered out of turn", c.id) {
		return broker.Wait("")
	}
	if g.toHold[c.id] {
		c.held, g.toHold[c.id] = true, false
		return broker.Hold("guard")
	}
	if rank, ok := g.toRank[c.id]; ok && rank != c.Rank {
		c.Rank = rank
		return broker.Requeue(rank)
	}
	g.expect(c.messages[0].Deliveries < 5, "%d was offered with %d deliveries", c.id, c.messages[0].Deliveries)
	c.reader = g.freeReader(c.Queue)
	c.messages[0].Deliveries++
	return broker.Start()
}

func (g *game) handle(ctx context.Context, d broker.Delivery) broker.Answer {
	h := handler{d, make(chan broker.Answer)}
	g.mu.Lock()
	g.handlers[d.Conversation] = h
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.handlers, d.Conversation)
	}()
	select {
	case answer := <-h.answer:
		return answer
	case <-ctx.Done():
		return broker.Refund([]byte("cancelled"))
	}
}

func (g *game) consume(tx *broker.Tx, n broker.Notice) error {
	if g.crashed {
		return nil
	}
	c := g.find(n.Conversation)
	if cause, due := g.endings[n.Conversation]; due && n.Delivery == nil {
		g.expect(n.Kind == broker.Ended && errors.Is(n.Err, cause) && c == nil, "%+v instead of the end", n)
		delete(g.endings, n.Conversation)
		return nil
	}
	switch {
	case !g.expect(c != nil, "%+v for no conversation", n):
	case n.Delivery != nil:
		return g.consumeAnswer(tx, c, n)
	case n.Kind == broker.Poisoned:
		g.expect(c.messages[0].Deliveries >= 5, "%d was poisoned early", c.id)
		g.quarantine(c)
	default:
		g.expect(n.Kind == broker.Ended && c.done() || n.Kind == broker.Expired && c.overdue(), "%+v came early", n)
		g.remove(c)
	}
	return nil
}

func (g *game) consumeAnswer(tx *broker.Tx, c *modelConversation, n broker.Notice) error {
	want := g.given
	if string(n.Body) == "cancelled" {
		want = broker.Refunded
	}
	status, err := tx.Status(c.id)
	if err != nil {
		return err
	}
	c.reader, c.timer = 0, status.Timer
	switch {
	case c.cleanedUp, want == broker.Ended:
		g.remove(c)
	case want == broker.Replied:
		c.messages = c.messages[1:]
	case want == broker.Refunded:
		c.messages[0].Deliveries--
	case want == broker.Poisoned, c.messages[0].Deliveries >= 5:
		want = broker.Poisoned
		g.quarantine(c)
	default:
		least, delay := time.Second<<(c.messages[0].Deliveries-1), time.Until(c.timer)
		g.expect(delay >= least && delay < 2*least, "back-off of %s, want about %s", delay, least)
	}
	g.expect(n.Kind == want && n.Gone == (g.find(c.id) == nil), "%+v, want %s", n, want)
	if string(n.Body) == "follow up" || n.Gone {
		return g.send(tx, c, 0) // dropped if it is gone
	}
	return nil
}

func (g *game) quarantine(c *modelConversation) {
	c.quarantined = true
	g.disabled[c.Queue] = g.disabled[c.Queue] || c.DisableOnPoison
}

func (g *game) send(tx *broker.Tx, c *modelConversation, deliveries int) error {
	g.sent++
	m := broker.Message{Type: "step", Body: fmt.Appendf(nil, "m%d", g.sent), Deliveries: deliveries}
	if !c.cleanedUp {
		c.messages = append(c.messages, m)
	}
	return tx.Send(c.id, m)
}

func (g *game) check(t *rapid.T) {
	synctest.Wait()
	var want []string
	for _, c := range g.conversations {
		g.expect(!c.overdue() && !c.done() && !c.cleanedUp, "%d should have ended", c.id)
		h, running := g.handlers[c.id]
		if g.expect(running == (c.reader != 0), "%d: handler running is %t", c.id, running) && running && !c.cleanedUp {
			g.expect(string(h.Body) == string(c.messages[0].Body) && h.Deliveries == c.messages[0].Deliveries &&
				h.Reader == c.reader && h.Tag == c.Tag, "wrong delivery %+v", h.Delivery)
		}
		want = append(want, describe(c.id, c.Tag, c.quarantined, c.reader != 0, c.messages))
	}
	for _, queue := range queues {
		g.expect(g.next(queue) == nil, "queue %s left work waiting", queue)
	}
	g.expect(len(g.endings) == 0, "no Ended notice for %v", g.endings)
	if len(g.problems) > 0 {
		t.Fatalf("%q", g.problems)
	}
	slices.Sort(want)
	if got := contents(t, g.broker); !slices.Equal(got, want) {
		t.Fatalf("the broker holds\n%q, want\n%q", got, want)
	}
}

func contents(t *rapid.T, view broker.View) (all []string) {
	list, err := view.Conversations(broker.Filter{})
	must(t, err)
	for _, c := range list {
		_, messages, err := view.Conversation(c.ID)
		must(t, err)
		all = append(all, describe(c.ID, c.Tag, c.State == broker.Quarantined, c.State == broker.Running, messages))
	}
	slices.Sort(all)
	return all
}

// finish answers or cleans up all that is left, after which nothing may remain.
func (g *game) finish(t *rapid.T) {
	for len(g.handlers) > 0 {
		g.give(g.where(func(c *modelConversation) bool { return c.reader != 0 })[0], broker.Replied, broker.Reply(nil))
		g.check(t)
	}
	for tag := range int64(3) {
		g.cleanup(t, tag+1, true)
		g.check(t)
	}
	var rows int
	must(t, g.store.DB().QueryRow("SELECT (SELECT count(*) FROM conversations) + (SELECT count(*) FROM messages)").Scan(&rows))
	if left := g.broker.Remembered(); rows+left > 0 {
		t.Fatalf("%d rows and %d things in memory are left", rows, left)
	}
}

// crash goes on from a copy of the files as they are now.
func (g *game) crash(t *rapid.T) {
	dir := g.newDir(t)
	for _, name := range []string{"maintd.db", "maintd.db-wal"} {
		content, err := os.ReadFile(filepath.Join(g.store.Dir(), name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	g.crashed = true
	g.stop()
	g.crashed = false
	for _, c := range g.conversations {
		c.reader = 0
	}
	g.start(t, dir)
}
