package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/value"
)

const (
	attemptTimeout = 30 * time.Second
	shortestPause  = 5 * time.Second
	longestPause   = 10 * time.Minute
)

// delivery is a message's body. It names its receiver, and so holds no secret.
type delivery struct {
	Queued time.Time `json:"queued"`
	// Config is the file that has the receiver. If it is empty, that is the owner's.
	Config string `json:"config,omitempty"`
	// Heartbeat is the job whose monitor is to be called. The rest is then empty.
	Heartbeat string `json:"heartbeat,omitempty"`
	// ID is the same in every attempt, so that a receiver can tell a repeat.
	ID string `json:"id,omitempty"`
	// Target is empty for an event that is yet to be addressed to those of Config.
	Target    string `json:"target,omitempty"`
	Recipient string `json:"recipient,omitempty"`
	Event     Event  `json:"event,omitzero"`
}

// stored returns the delivery of a conversation, or a zero one if it has none.
func stored(tx *broker.Tx, id broker.ID) (d delivery) {
	if messages, _ := tx.Messages(id); len(messages) > 0 {
		_ = json.Unmarshal(messages[0].Body, &d)
	}
	return d
}

func (d delivery) unaddressed() bool { return d.Heartbeat == "" && d.Target == "" }

func (d delivery) receiver() string {
	switch {
	case d.Heartbeat != "":
		return "heartbeat of " + d.Heartbeat
	case d.unaddressed():
		return "receivers of " + d.Config
	}
	return strings.TrimSpace(d.Target + " " + d.Recipient)
}

// groupIn names the deliveries to that config's receiver of the same name.
func (d delivery) groupIn(config string) string {
	if config == "" {
		return QueueName + "/" + d.receiver()
	}
	return QueueName + "/" + d.receiver() + " in " + config
}

// refusal is an answer that another attempt would only get again.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// errObsolete ends a delivery that nobody waits for any more.
var errObsolete = errors.New("its receiver is no longer configured")

func (n *Notifier) handle(ctx context.Context, message broker.Delivery) broker.Answer {
	var d delivery
	if err := json.Unmarshal(message.Body, &d); err != nil {
		return broker.End(nil, err)
	}
	_, known := n.directory.find(d.Config)
	err := withTimeLimit(ctx, func(ctx context.Context) error { return n.deliver(ctx, message.Conversation, d) })
	log := n.log.With().Str("target", d.receiver()).Logger()
	_, refused := errors.AsType[refusal](err)
	switch age := time.Since(d.Queued); {
	case err == nil:
		log.Debug().Str("event", string(d.Event.Kind)).Msg("notification delivered")
		return broker.Reply(nil)
	case ctx.Err() != nil:
		return broker.Refund(nil)
	case errors.Is(err, errObsolete):
		return broker.End(nil, err)
	case isMissing(err) && !known:
		log.Warn().Err(err).Msg("notification waits for a maintd that is given its config")
		n.directory.setHold(message.Conversation, hold{d.Config, err.Error()})
		return broker.Refund(nil)
	case refused, age > eventLifetime: // one that was retried by hand has no lifetime
		return broker.Poison(nil, err)
	case message.Deliveries == 1:
		// Counting the first failure makes the conversation show its cause.
		log.Warn().Err(err).Msg("notification not delivered; it will be tried again")
		return broker.Retry(nil, err)
	default:
		// The others are not counted: a receiver that is away does not make it poison.
		log.Debug().Err(err).Msg("notification still not delivered")
		return broker.Later(nil, min(max(age/2, shortestPause), longestPause))
	}
}

// withTimeLimit gives one call of a receiver its time limit.
func withTimeLimit(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, fmt.Errorf("no answer within %s", attemptTimeout))
	defer cancel()
	return call(ctx)
}

// deliver tries the receivers that came with the delivery, and then those of its config.
func (n *Notifier) deliver(ctx context.Context, id broker.ID, d delivery) error {
	route, routed := n.directory.route(id)
	if d.Heartbeat != "" && route.monitor == nil {
		return errObsolete
	}
	if routed {
		if err := n.send(ctx, route, d); !isMissing(err) {
			return err
		}
	}
	var err error
	route.receivers, err = n.receiversOf(d.Config)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.unaddressed():
		return errObsolete
	case err != nil:
		return missing{err}
	}
	return n.send(ctx, route, d)
}

// receiversOf reads the file of a config that this process has not been given.
func (n *Notifier) receiversOf(config string) (Receivers, error) {
	if r, found := n.directory.find(config); found {
		return r, nil
	}
	if config == "" || n.load == nil {
		return Receivers{}, errors.New("this maintd was not given its config")
	}
	r, err := n.load(config)
	return r.Handed(nil), err
}

func (n *Notifier) send(ctx context.Context, to route, d delivery) error {
	read := to.receivers.readSecret
	target, found := to.receivers.Targets[d.Target]
	switch {
	case to.monitor != nil:
		return to.monitor.call(ctx, read, http.MethodGet, nil)
	case d.unaddressed():
		return n.broker.Write(func(tx *broker.Tx) error {
			_, err := n.address(tx, to.receivers, d)
			return err
		})
	case !found:
		return missing{fmt.Errorf("%s has no target %q", to.receivers.Config, d.Target)}
	}
	return target.send(ctx, read, d)
}

func (t Target) send(ctx context.Context, read secretReader, d delivery) error {
	switch {
	case t.Webhook != nil:
		return t.Webhook.send(ctx, read, d.ID, d.Event)
	case slices.Contains(t.Email.To, d.Recipient):
		return t.Email.send(ctx, read, d.Recipient, d.Event)
	}
	return errObsolete
}

// consume logs each delivery that is given up, with what it would have said.
func (n *Notifier) consume(tx *broker.Tx, notice broker.Notice) error {
	tx.AfterCommit(func() {
		if notice.Gone || notice.Kind == broker.Poisoned {
			n.directory.forget(notice.Conversation)
		}
		select {
		case n.progress <- struct{}{}:
		default:
		}
	})
	var outcome string
	switch {
	case notice.Kind == broker.Poisoned:
		outcome = "notification refused; put the target right, then use maintd conversations retry"
	case notice.Kind == broker.Expired:
		outcome = "notification given up: its receiver could not be reached in time"
	case notice.Kind == broker.Ended && notice.Err != nil:
		outcome = "notification dropped"
	default:
		return nil
	}
	var d delivery
	if notice.Delivery != nil {
		_ = json.Unmarshal(notice.Delivery.Body, &d)
	} else {
		d = stored(tx, notice.Conversation)
	}
	n.log.Error().Int64("conversation", int64(notice.Conversation)).Str("target", d.receiver()).
		Str("summary", d.Event.Summary).Err(notice.Err).Msg(outcome)
	return nil
}

// Ready reads a validated target's secrets and certificates, and sends nothing.
func (t Target) Ready() error { return t.ready(value.ReadSecret) }

func (t Target) ready(read secretReader) (err error) {
	if t.Webhook != nil {
		_, err = t.Webhook.resolve(read)
	} else {
		_, err = t.Email.client(context.Background(), read)
	}
	return err
}
