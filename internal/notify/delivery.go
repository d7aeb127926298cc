package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
)

const (
	attemptTimeout = 30 * time.Second
	shortestPause  = 5 * time.Second
	longestPause   = 10 * time.Minute
)

// delivery is a message's body. It names its receiver, and so holds no secret.
type delivery struct {
	Queued time.Time `json:"queued"`
	// Heartbeat is the job whose monitor is to be called. The rest is then empty.
	Heartbeat string `json:"heartbeat,omitempty"`
	// ID is the same in every attempt, so that a receiver can tell a repeat.
	ID        string `json:"id,omitempty"`
	Target    string `json:"target,omitempty"`
	Recipient string `json:"recipient,omitempty"`
	Event     Event  `json:"event,omitzero"`
}

func (d delivery) receiver() string {
	if d.Heartbeat != "" {
		return "heartbeat of " + d.Heartbeat
	}
	return strings.TrimSpace(d.Target + " " + d.Recipient)
}

// refusal is an answer that another attempt would only get again.
type refusal struct{ error }

// errObsolete ends a delivery that nobody waits for any more.
var errObsolete = errors.New("its receiver is no longer configured")

func (n *Notifier) handle(ctx context.Context, message broker.Delivery) broker.Answer {
	var d delivery
	if err := json.Unmarshal(message.Body, &d); err != nil {
		return broker.End(nil, err)
	}
	err := attempt(ctx, func(ctx context.Context) error { return n.send(ctx, d) })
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

// attempt gives one call of a receiver its time limit.
func attempt(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, fmt.Errorf("no answer within %s", attemptTimeout))
	defer cancel()
	return call(ctx)
}

func (n *Notifier) send(ctx context.Context, d delivery) error {
	n.mu.Lock()
	target, known := n.targets[d.Target]
	monitor, monitored := n.monitors[d.Heartbeat]
	n.mu.Unlock()
	switch {
	case monitored:
		return monitor.call(ctx, http.MethodGet, nil)
	case !known && d.Heartbeat == "":
		// It waits, since this owner may be a run with another config, or with none.
		return fmt.Errorf("the config has no target %q", d.Target)
	case target.Webhook != nil:
		return target.Webhook.send(ctx, d.ID, d.Event)
	case target.Email != nil && slices.Contains(target.Email.To, d.Recipient):
		return target.Email.send(ctx, d.Recipient, d.Event)
	}
	return errObsolete
}

// consume logs each delivery that is given up, with what it would have said.
func (n *Notifier) consume(tx *broker.Tx, notice broker.Notice) error {
	tx.AfterCommit(func() {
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
	} else if messages, _ := tx.Messages(notice.Conversation); len(messages) > 0 {
		_ = json.Unmarshal(messages[0].Body, &d)
	}
	n.log.Error().Int64("conversation", int64(notice.Conversation)).Str("target", d.receiver()).
		Str("summary", d.Event.Summary).Err(notice.Err).Msg(outcome)
	return nil
}

// Ready reads a validated target's secrets and certificates, and sends nothing.
func (t Target) Ready() error {
	if t.Webhook != nil {
		return t.Webhook.Ready()
	}
	_, err := t.Email.client(context.Background())
	return err
}
