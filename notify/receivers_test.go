package notify

import (
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
)

const otherConfig = "/other.yaml"

func hookByVariable() map[string]Target {
	return map[string]Target{"ops": {Webhook: &Webhook{Endpoint: Endpoint{URLEnv: "HOOK"}}}}
}

// handedWith are receivers whose "ops" is in the variable HOOK, which holds url in the caller's environment.
func handedWith(t *testing.T, config, url string) Receivers {
	return validated(t, config, hookByVariable()).Handed(Secrets{"$HOOK": url})
}

// expect drains the queue, and compares the numbers of requests that the receivers have had.
func (o *owner) expect(want []int, receivers ...*receiver) {
	o.t.Helper()
	o.Drain(o.t.Context())
	var got []int
	for _, r := range receivers {
		got = append(got, len(r.got()))
	}
	if !slices.Equal(got, want) {
		o.t.Errorf("the receivers had %v requests, want %v; left %+v", got, want, o.left())
	}
}

// leave queues deliveries that this owner does not get to try.
func leave(t *testing.T, dir string, queue func(*owner)) {
	o := ownWith(t, dir, Configs{})
	must(t, o.broker.Disable(QueueName, "for the next owner"))
	queue(o)
	must(t, o.broker.Close())
	must(t, o.broker.Enable(QueueName))
	o.stop()
}

func TestEachCallersEventsAndHeartbeatsUseItsOwnSecrets(t *testing.T) {
	owners, first, second := receive(t, 200), receive(t, 200), receive(t, 200)
	t.Setenv("HOOK", owners.url)
	o := own(t, t.TempDir(), hookByVariable())
	callers := []Receivers{handedWith(t, ownConfig, first.url), handedWith(t, otherConfig, second.url)}
	for _, caller := range callers {
		o.Offer(caller)
	}
	must(t, o.broker.Write(func(tx *broker.Tx) (err error) {
		for _, caller := range callers {
			err = errors.Join(err, o.Queue(tx, caller, failure), o.Beat(tx, caller, "stats", Endpoint{URLEnv: "HOOK"}))
		}
		return err
	}))
	o.expect([]int{0, 2, 2}, owners, first, second)
	o.queue(failure)
	o.expect([]int{1, 2, 2}, owners, first, second)
	if len(o.directory.routes) > 0 {
		t.Errorf("%d routes outlive their deliveries", len(o.directory.routes))
	}
}

func TestOnlyAnOwnerWithTheSameConfigSuppliesASecretThatTheCallerLacks(t *testing.T) {
	owners := receive(t, 200)
	t.Setenv("HOOK", owners.url)
	o := own(t, t.TempDir(), hookByVariable())
	o.queueFor(validated(t, otherConfig, hookByVariable()).Handed(nil), failure)
	o.expect([]int{0}, owners)
	o.queueFor(validated(t, ownConfig, hookByVariable()).Handed(nil), failure)
	o.expect([]int{1}, owners)
}

func TestAReloadAppliesToTheEventsOfARunThatHasBegun(t *testing.T) {
	before, after := receive(t, 200), receive(t, 200)
	loaded := validated(t, ownConfig, map[string]Target{"ops": hook(before.url, "")})
	o := ownWith(t, t.TempDir(), Configs{Own: loaded})
	o.SetOwn(validated(t, ownConfig, map[string]Target{"new": hook(after.url, "")}))
	o.queueFor(loaded, failure)
	o.expect([]int{0, 1}, before, after)
}

func TestALaterOwnerDeliversToTheConfigThatQueued(t *testing.T) {
	owners, byFile, byVariable := receive(t, 200), receive(t, 200), receive(t, 200)
	t.Setenv("HOOK", owners.url)
	other := validated(t, otherConfig, map[string]Target{"ops": hookByVariable()["ops"], "dba": hook(byFile.url, "")})
	dir := t.TempDir()
	leave(t, dir, func(o *owner) {
		o.queueFor(other.Handed(Secrets{"$HOOK": byVariable.url}), failure)
		o.queueFor(ReceiversIn(otherConfig), failure)
	})

	o := ownWith(t, dir, Configs{
		Own:  validated(t, ownConfig, map[string]Target{"ops": hookByVariable()["ops"], "dba": hook(owners.url, "")}),
		Load: func(string) (Receivers, error) { return other, nil },
	})
	o.expect([]int{0, 2, 0}, owners, byFile, byVariable)
	if left := o.left(); len(left) != 2 || left[0].State != broker.Held || !strings.Contains(left[0].HeldReason, "HOOK") {
		t.Errorf("left %+v", left)
	}
	o.Offer(other.Handed(Secrets{"$HOOK": byVariable.url}))
	o.expect([]int{0, 2, 2}, owners, byFile, byVariable)
}

func TestAnEventWaitsForAConfigThatCannotBeReadUnlessItIsGone(t *testing.T) {
	for failed, delivered := range map[error]int{fs.ErrPermission: 1, fs.ErrNotExist: 0} {
		r := receive(t, 200)
		o := ownWith(t, t.TempDir(), Configs{Load: func(string) (Receivers, error) { return Receivers{}, failed }})
		o.queueFor(ReceiversIn(otherConfig), failure)
		o.expect([]int{0}, r)
		o.Offer(handedWith(t, otherConfig, r.url))
		o.expect([]int{delivered}, r)
		if left := o.left(); len(left) > 0 {
			t.Errorf("%v: left %+v", failed, left)
		}
	}
}

func TestARefusalIsNeitherReplacedNorRetriedByAnotherConfigsReceiver(t *testing.T) {
	wrong, right, owners := receive(t, http.StatusNotFound), receive(t, 200), receive(t, 200)
	o := own(t, t.TempDir(), map[string]Target{"ops": hook(owners.url, "")})
	o.queueFor(handedWith(t, otherConfig, wrong.url), failure)
	o.expect([]int{1}, wrong)
	o.queue(failure)
	o.expect([]int{1}, owners)
	left := o.left()
	if len(left) != 1 {
		t.Fatalf("left %+v", left)
	}
	must(t, o.Retry(left[0].ID, handedWith(t, ownConfig, owners.url)))
	o.expect([]int{1, 0, 1}, wrong, right, owners)
	o.Offer(handedWith(t, otherConfig, wrong.url))
	o.expect([]int{2, 0, 1}, wrong, right, owners)
	must(t, o.Retry(left[0].ID, handedWith(t, otherConfig, right.url)))
	o.expect([]int{2, 1, 1}, wrong, right, owners)
}

// The first release's deliveries name no config.
func TestADeliveryWithoutAConfigGoesToTheOwnersTarget(t *testing.T) {
	r, dir := receive(t, http.StatusNotFound), t.TempDir()
	body := `{"queued":"` + time.Now().Format(time.RFC3339) + `","id":"FIRST","target":"ops","event":{"event":"failure","summary":"x"}}`
	leave(t, dir, func(o *owner) {
		must(t, o.broker.Write(func(tx *broker.Tx) error {
			id, err := tx.Begin(broker.Conversation{Queue: QueueName, Tag: Tag, Group: "notifications/ops", Label: "ops"})
			return errors.Join(err, tx.Send(id, broker.Message{Type: "notification", Body: []byte(body)}), tx.End(id))
		}))
	})
	without := ownWith(t, dir, Configs{})
	without.expect([]int{0}, r)
	without.stop()

	o := own(t, dir, map[string]Target{"ops": hook(r.url, "")})
	o.expect([]int{1}, r)
	r.answer(http.StatusOK)
	o.queue(failure)
	o.expect([]int{2}, r)
	if left := o.left(); len(left) > 0 || !strings.Contains(r.got()[0], `"id":"FIRST"`) {
		t.Errorf("sent %v, and left %+v", r.got(), left)
	}
}
