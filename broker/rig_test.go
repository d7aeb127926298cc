package broker_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var contract = broker.Contract{
	Name:     "work",
	Requests: []broker.MessageType{{Name: "step", Validate: refuseBad}},
	Reply:    broker.MessageType{Name: "result", Validate: refuseBad},
}

func refuseBad(body []byte) error {
	if string(body) == "bad" {
		return errors.New("it is bad")
	}
	return nil
}

func step(body string) broker.Message { return broker.Message{Type: "step", Body: []byte(body)} }

// tester is a test, a benchmark or a property.
type tester interface {
	Helper()
	Fatal(...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBroker(t tester, dir string) (*state.Store, *broker.Broker) {
	store, err := state.Open(dir)
	must(t, err)
	b, err := broker.Open(store)
	must(t, err)
	return store, b
}

// rig is a broker on a fake clock.
type rig struct {
	*broker.Broker
	*testing.T
	store   *state.Store
	notices []broker.Notice
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.store, r.Broker = openBroker(t, t.TempDir())
		defer func() {
			_ = r.Close()
			must(t, r.store.Close())
		}()
		test(r)
	})
}

// Cleanup is the broker's, not the test's.
func (r *rig) Cleanup(tag int64) { must(r, r.Broker.Cleanup(tag)) }

// serve serves queue "q" with one reader, and records the notices.
func (r *rig) serve(s broker.Service) {
	consume := s.Consume
	s.Queue, s.Contract, s.MaxReaders = "q", contract, max(s.MaxReaders, 1)
	s.Consume = func(tx *broker.Tx, n broker.Notice) error {
		if r.notices = append(r.notices, n); consume != nil {
			return consume(tx, n)
		}
		return nil
	}
	must(r, r.Serve(s))
}

// begin opens a conversation on "q" and lets the broker do all it can.
func (r *rig) begin(c broker.Conversation, bodies ...string) (id broker.ID) {
	c.Queue = "q"
	must(r, r.Write(func(tx *broker.Tx) (err error) {
		id, err = tx.Begin(c)
		for _, body := range bodies {
			err = errors.Join(err, tx.Send(id, step(body)))
		}
		return err
	}))
	synctest.Wait()
	return id
}

func (r *rig) wantNotices(want ...broker.NoticeKind) {
	r.Helper()
	synctest.Wait()
	var got []broker.NoticeKind
	for _, n := range r.notices {
		got = append(got, n.Kind)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("notices %v, want %v", got, want)
	}
}

func reply(context.Context, broker.Delivery) broker.Answer { return broker.Reply(nil) }

func untilCancelled(ctx context.Context, _ broker.Delivery) broker.Answer {
	<-ctx.Done()
	return broker.Refund([]byte(context.Cause(ctx).Error()))
}
