package broker_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/broker"
)

func TestContractRefusesASendAndKeepsTheRest(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{Handle: reply})
		id := r.begin(broker.Conversation{})
		must(r, r.Write(func(tx *broker.Tx) error {
			for want, m := range map[string]broker.Message{
				`no message type "other"`:           {Type: "other"},
				`only the target send a "result"`:   {Type: "result"},
				`invalid "step" message: it is bad`: step("bad"),
			} {
				if err := tx.Send(id, m); err == nil || !strings.Contains(err.Error(), want) {
					r.Errorf("%v, want %s", err, want)
				}
			}
			if err := tx.Send(id+1, step("good")); !errors.Is(err, broker.ErrNotFound) {
				r.Errorf("send to no conversation: %v", err)
			}
			for _, c := range []broker.Conversation{{Queue: "other"}, {Queue: "q", Priority: 11}} {
				if _, err := tx.Begin(c); err == nil {
					r.Errorf("began %+v", c)
				}
			}
			return tx.Send(id, step("good"))
		}))
		r.wantNotices(broker.Replied)
	})
}

func TestInvalidReplyEndsTheConversation(t *testing.T) {
	withRig(t, func(r *rig) {
		var dropped []broker.Message
		r.serve(broker.Service{
			Handle: func(context.Context, broker.Delivery) broker.Answer { return broker.Reply([]byte("bad")) },
			Consume: func(tx *broker.Tx, n broker.Notice) (err error) {
				dropped, err = tx.Messages(n.Conversation)
				return err
			},
		})
		r.begin(broker.Conversation{}, "one", "two")
		r.wantNotices(broker.Ended)
		if n := r.notices[0]; n.Err == nil || n.Body != nil || len(dropped) != 1 {
			r.Errorf("%+v, dropping %v", n, dropped)
		}
	})
}

func TestPanicsBecomePoisonWhileOtherWorkGoesOn(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{Handle: func(_ context.Context, d broker.Delivery) broker.Answer {
			if string(d.Body) == "panic" {
				panic("oops")
			}
			return broker.Reply(nil)
		}})
		r.begin(broker.Conversation{Group: "table"}, "panic")
		r.begin(broker.Conversation{Group: "table"}, "fine")
		time.Sleep(time.Hour)
		r.wantNotices(broker.Retried, broker.Replied, broker.Retried, broker.Retried, broker.Retried, broker.Poisoned)
		if err := r.notices[5].Err; !strings.Contains(err.Error(), "panicked: oops") {
			r.Error(err)
		}
	})
}

func TestAnswerAndNextClaimAreOneCommit(t *testing.T) {
	withRig(t, func(r *rig) {
		var events []string
		r.serve(broker.Service{
			Admit: func(broker.Candidate) broker.Verdict {
				events = append(events, "admit")
				return broker.Start()
			},
			Handle: func(_ context.Context, d broker.Delivery) broker.Answer {
				stored, _, err := broker.Stored(r.store).Conversation(d.Conversation)
				if err != nil || stored.Deliveries != 1 || stored.State != broker.Interrupted {
					r.Errorf("on disk as the handler starts: %+v, %v", stored, err)
				}
				events = append(events, "handle")
				return broker.Reply(nil)
			},
			Consume: func(tx *broker.Tx, _ broker.Notice) error {
				events = append(events, "consume")
				tx.AfterCommit(func() { events = append(events, "commit") })
				return nil
			},
		})
		r.begin(broker.Conversation{}, "one", "two")
		if got := strings.Join(events, " "); got != "admit handle consume admit commit handle consume commit" {
			r.Error(got)
		}
	})
}

func TestWaitingTagIsAskedOnceAndNeverPolled(t *testing.T) {
	withRig(t, func(r *rig) {
		asked := 0
		r.serve(broker.Service{Handle: reply, Admit: func(c broker.Candidate) broker.Verdict {
			asked++
			return broker.Requeue(c.Rank) // which means Wait
		}})
		for range 10 {
			r.begin(broker.Conversation{}, "one")
		}
		asked = 0
		r.Wake()
		time.Sleep(24 * time.Hour)
		synctest.Wait()
		if asked != 1 {
			r.Errorf("asked %d times", asked)
		}
	})
}

func TestAdmitMayReleaseWhatItHolds(t *testing.T) {
	withRig(t, func(r *rig) {
		asked := 0
		r.serve(broker.Service{Handle: reply, Admit: func(c broker.Candidate) broker.Verdict {
			if asked++; asked > 1 {
				return broker.Start()
			}
			r.Release(c.Tag)
			return broker.Hold("once")
		}})
		r.begin(broker.Conversation{}, "one")
		r.wantNotices(broker.Replied)
	})
}

func TestFreedGroupPassesOverAHeldConversation(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{MaxReaders: 2, Handle: untilCancelled, Admit: func(c broker.Candidate) broker.Verdict {
			if c.ID == 2 {
				return broker.Hold("guard")
			}
			return broker.Start()
		}})
		for range 4 {
			r.begin(broker.Conversation{Group: "table"}, "one")
		}
		must(r, r.CleanupConversation(1))
		r.wantListed(r.Broker, broker.Filter{State: broker.Running}, 3)
	})
}

func TestCleanupWaitsForHandlersAndDropsNewWork(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{
			Handle: func(ctx context.Context, d broker.Delivery) broker.Answer {
				defer time.Sleep(time.Minute) // a long rollback
				return untilCancelled(ctx, d)
			},
			Consume: func(tx *broker.Tx, n broker.Notice) error {
				id, err := tx.Begin(broker.Conversation{Queue: "q", Tag: n.Tag})
				return errors.Join(err, tx.Send(id, step("new")), tx.Send(n.Conversation, step("follow-up")))
			},
		})
		r.begin(broker.Conversation{Tag: 1}, "running")
		r.begin(broker.Conversation{Tag: 1}, "waiting")
		start := time.Now()
		r.Cleanup(1)
		if len(r.notices) != 1 || time.Since(start) != time.Minute || r.Remembered() != 0 {
			r.Fatalf("after %s: notices %+v", time.Since(start), r.notices)
		}
		if n := r.notices[0]; !n.Gone || string(n.Body) != broker.ErrCleanedUp.Error() {
			r.Errorf("%+v", n)
		}
	})
}

func TestCleanupOfOneConversation(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{Handle: untilCancelled})
		first, second := r.begin(broker.Conversation{}, "one"), r.begin(broker.Conversation{}, "two")
		must(r, r.CleanupConversation(first))
		r.wantNotices(broker.Refunded)
		if status, _, err := r.Conversation(second); err != nil || status.State != broker.Running {
			r.Errorf("%+v, %v", status, err)
		}
		if err := r.CleanupConversation(first); !errors.Is(err, broker.ErrNotFound) {
			r.Errorf("second cleanup: %v", err)
		}
	})
}

func TestExpiryShowsWhatWasLeftAndSparesARunningHandler(t *testing.T) {
	withRig(t, func(r *rig) {
		var left []string
		r.serve(broker.Service{
			Handle: func(ctx context.Context, _ broker.Delivery) broker.Answer {
				if time.Sleep(time.Hour); ctx.Err() != nil {
					r.Error("cancelled")
				}
				return broker.Reply(nil)
			},
			Consume: func(tx *broker.Tx, n broker.Notice) error {
				messages, err := tx.Messages(n.Conversation)
				if n.Kind == broker.Expired {
					left = append(left, string(messages[0].Body))
				}
				return err
			},
		})
		c := broker.Conversation{Lifetime: time.Now().Add(time.Minute)}
		r.begin(c, "running", "behind")
		r.begin(c, "waiting")
		time.Sleep(time.Hour)
		r.wantNotices(broker.Expired, broker.Replied, broker.Expired)
		if !slices.Equal(left, []string{"waiting", "behind"}) {
			r.Errorf("left %q", left)
		}
	})
}

func TestMassExpiryStartsNothingOverdue(t *testing.T) {
	withRig(t, func(r *rig) {
		const count = 1500 // more than one commit takes
		r.serve(broker.Service{Handle: reply})
		must(r, r.Write(func(tx *broker.Tx) error {
			return beginMany(tx, count, broker.Conversation{Queue: "q", Lifetime: time.Now()})
		}))
		r.wantNotices(slices.Repeat([]broker.NoticeKind{broker.Expired}, count)...)
	})
}

func TestFailedStoreCancelsHandlersAndStartsNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not delete open files")
	}
	withRig(t, func(r *rig) {
		causes := make(chan error, 2)
		r.serve(broker.Service{MaxReaders: 2, Handle: func(ctx context.Context, d broker.Delivery) broker.Answer {
			if string(d.Body) == "running" {
				<-ctx.Done()
			}
			causes <- context.Cause(ctx)
			return broker.Refund(nil)
		}})
		r.begin(broker.Conversation{}, "running")
		must(r, os.Remove(filepath.Join(r.store.Dir(), "maintd.db")))
		err := r.Write(func(tx *broker.Tx) error { return beginMany(tx, 5, broker.Conversation{Queue: "q"}) })
		if err == nil || !errors.Is(<-causes, err) || !errors.Is(<-causes, err) || !errors.Is(r.Close(), err) {
			r.Errorf("the handlers and Close were not given %v", err)
		}
		r.wantNotices()
	})
}

func TestFailedConsumeLosesNoMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serve(broker.Service{Handle: reply, Consume: func(*broker.Tx, broker.Notice) error { return errPlayed }})
		id := r.begin(broker.Conversation{}, "one")
		status, _, err := broker.Stored(r.store).Conversation(id)
		if !errors.Is(r.store.Err(), errPlayed) || err != nil || status.Pending != 1 {
			r.Errorf("store: %v; on disk: %+v, %v", r.store.Err(), status, err)
		}
	})
}
