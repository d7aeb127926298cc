package broker_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
)

// fillEveryState leaves conversations 1 to 6 delayed, quarantined, idle, held,
// running and waiting.
func fillEveryState(r *rig) {
	r.serve(broker.Service{
		Admit: func(c broker.Candidate) broker.Verdict {
			if c.Tag == 2 {
				return broker.Wait("paused")
			}
			return broker.Start()
		},
		Handle: func(ctx context.Context, d broker.Delivery) broker.Answer {
			switch string(d.Body) {
			case "later":
				return broker.Later(nil, 24*time.Hour)
			case "poison":
				return broker.Retry(nil, errPlayed)
			}
			return untilCancelled(ctx, d)
		},
	})
	r.begin(broker.Conversation{Tag: 1}, "later")
	r.begin(broker.Conversation{Tag: 1, Label: "dbo.Orders"}, "poison")
	time.Sleep(time.Hour)
	r.begin(broker.Conversation{Tag: 1})
	r.begin(broker.Conversation{Tag: 2}, "one", "two")
	r.begin(broker.Conversation{Tag: 1, Group: "table"}, "running", "behind")
	r.begin(broker.Conversation{Tag: 1}, "waiting")
}

func (r *rig) wantListed(view broker.View, f broker.Filter, want ...broker.ID) {
	r.Helper()
	list, err := view.Conversations(f)
	must(r, err)
	var got []broker.ID
	for _, c := range list {
		got = append(got, c.ID)
	}
	if !slices.Equal(got, want) {
		r.Errorf("%T lists %v for %+v, want %v", view, got, f, want)
	}
}

func (r *rig) wantQueue(view broker.View, want broker.QueueStatus) {
	r.Helper()
	got, err := view.Queues()
	if must(r, err); !reflect.DeepEqual(got, []broker.QueueStatus{want}) {
		r.Errorf("%T shows\n%+v, want\n%+v", view, got, want)
	}
}

func TestLiveView(t *testing.T) {
	withRig(t, func(r *rig) {
		fillEveryState(r)
		for i, state := range []broker.State{broker.Delayed, broker.Quarantined, broker.Idle, broker.Held, broker.Running, broker.Waiting} {
			r.wantListed(r.Broker, broker.Filter{State: state}, broker.ID(i+1))
		}
		r.wantQueue(r.Broker, broker.QueueStatus{
			Name: "q", Enabled: true, Readers: 1, MaxReaders: 1, Depth: 6, Conversations: 6, Quarantined: 1,
			Held: []broker.HeldCount{{Reason: "paused", Messages: 2}}, Tags: []int64{1, 2},
		})
	})
}

func TestBothViewsFilterAndOrderAlike(t *testing.T) {
	withRig(t, func(r *rig) {
		fillEveryState(r)
		for _, view := range []broker.View{r.Broker, broker.Stored(r.store)} {
			r.wantListed(view, broker.Filter{}, 2, 5, 1, 3, 4, 6)
			r.wantListed(view, broker.Filter{Queue: "q", Limit: 3}, 2, 5, 1)
			r.wantListed(view, broker.Filter{Queue: "other"})
			r.wantListed(view, broker.Filter{Tag: 2}, 4)
			got, messages, err := view.Conversation(2)
			want := broker.Status{
				ID: 2, Queue: "q", Tag: 1, Label: "dbo.Orders", Priority: 5, State: broker.Quarantined,
				Pending: 1, Deliveries: 5, LastError: "played",
			}
			if err != nil || got != want || len(messages) != 1 || string(messages[0].Body) != "poison" {
				r.Errorf("%T: %+v, %+v, %v", view, got, messages, err)
			}
			if _, _, err := view.Conversation(7); !errors.Is(err, broker.ErrNotFound) {
				r.Errorf("%T: %v", view, err)
			}
		}
	})
}

func TestStoredView(t *testing.T) {
	withRig(t, func(r *rig) {
		fillEveryState(r)
		view := broker.Stored(r.store)
		r.wantListed(view, broker.Filter{State: broker.Waiting}, 4, 6)
		must(r, r.Disable("q", "by hand"))
		for state, want := range map[broker.State][]broker.ID{
			broker.Delayed: {1}, broker.Quarantined: {2}, broker.Idle: {3}, broker.Held: {4, 6}, broker.Interrupted: {5},
		} {
			r.wantListed(view, broker.Filter{State: state}, want...)
		}
		r.wantQueue(view, broker.QueueStatus{
			Name: "q", DisabledReason: "by hand", Depth: 6, Conversations: 6, Quarantined: 1,
			Held: []broker.HeldCount{{Reason: "queue disabled: by hand", Messages: 3}}, Tags: []int64{1, 2},
		})
	})
}

func TestAttempts(t *testing.T) {
	withRig(t, func(r *rig) {
		fillEveryState(r)
		carried := broker.Message{Type: "step", Body: []byte("carried"), Deliveries: 3}
		must(r, r.Write(func(tx *broker.Tx) error { return tx.Send(6, carried) }))
		got, err := r.Attempts(1)
		want := []broker.Attempt{
			{Conversation: 5, InFlight: true, Message: broker.Message{Type: "step", Body: []byte("running"), Deliveries: 1}},
			{Conversation: 6, Message: carried},
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			r.Errorf("%+v, %v", got, err)
		}
	})
}

func TestLeftoversSleepUntilTheirQueueIsServed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{Handle: untilCancelled})
		r.begin(broker.Conversation{Tag: 1}, "old step")
		r.begin(broker.Conversation{Tag: 2}, "notification")
		r.begin(broker.Conversation{Tag: 2, Lifetime: time.Now().Add(time.Minute)}, "late")
		must(r, errors.Join(r.Close(), r.store.Close()))
		r.wantNotices(broker.Refunded)

		r.store, r.Broker = openBroker(r, r.store.Dir())
		time.Sleep(time.Hour)
		r.wantListed(r.Broker, broker.Filter{State: broker.Waiting}, 1, 2, 3)
		r.Cleanup(1)
		r.serve(broker.Service{Handle: reply})
		r.wantNotices(broker.Refunded, broker.Expired, broker.Replied)
	})
}
