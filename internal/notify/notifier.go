package notify

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
)

const (
	// QueueName is the broker queue of the deliveries.
	QueueName = "notifications"
	// Tag is that of their conversations. No run has it, so no abort removes them.
	Tag = -1

	messageType = "notification"
	// A receiver has one delivery at a time, so a mute one holds up no other.
	maxReaders = 16

	eventLifetime = 24 * time.Hour
	// A late heartbeat would vouch for a job that may have failed since.
	beatLifetime = 10 * time.Minute
	drainLimit   = 15 * time.Second
)

// Notifier delivers through the broker, so that its callers never wait for a
// receiver and a restart loses nothing. Its deliveries end when the broker closes.
type Notifier struct {
	broker   *broker.Broker
	log      zerolog.Logger
	progress chan struct{} // signalled when a delivery has been tried

	mu       sync.Mutex
	targets  map[string]Target
	monitors map[string]Endpoint // by job
}

// Start serves the queue, and with it what earlier owners left undelivered.
func Start(b *broker.Broker, targets map[string]Target, log zerolog.Logger) (*Notifier, error) {
	n := &Notifier{broker: b, log: log, progress: make(chan struct{}, 1), monitors: map[string]Endpoint{}}
	n.SetTargets(targets)
	validate := func(body []byte) error { return json.Unmarshal(body, new(delivery)) }
	return n, b.Serve(broker.Service{
		Queue:      QueueName,
		Contract:   broker.Contract{Name: messageType, Requests: []broker.MessageType{{Name: messageType, Validate: validate}}},
		MaxReaders: maxReaders,
		Handle:     n.handle,
		Consume:    n.consume,
	})
}

// SetTargets replaces the validated targets, also for deliveries that wait.
func (n *Notifier) SetTargets(targets map[string]Target) {
	for name, target := range targets {
		if err := target.Ready(); err != nil {
			n.log.Warn().Str("target", name).Err(err).Msg("notifications cannot be sent to this target")
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.targets = targets
}

// Queue adds a delivery for each target that wants the event to the caller's
// transaction. A zero Time stands for now.
func (n *Notifier) Queue(tx *broker.Tx, event Event) error {
	n.mu.Lock()
	targets := n.targets
	n.mu.Unlock()
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	for name, target := range targets {
		for _, recipient := range target.recipients(event) {
			d := delivery{ID: rand.Text(), Target: name, Recipient: recipient, Event: event.plain()}
			if err := begin(tx, d, eventLifetime); err != nil {
				return err
			}
		}
	}
	return nil
}

// recipients lists a mail target's addresses or, for a webhook, one empty text.
// It is empty if the target does not want the event.
func (t Target) recipients(event Event) []string {
	switch {
	case len(t.Events) > 0 && !slices.Contains(t.Events, string(event.Kind)),
		len(t.Jobs) > 0 && event.Job != "" && !slices.Contains(t.Jobs, event.Job):
		return nil
	case t.Email != nil:
		return t.Email.To
	}
	return []string{""}
}

// Beat adds a call of a job's heartbeat URL to the caller's transaction.
func (n *Notifier) Beat(tx *broker.Tx, job string, monitor Endpoint) error {
	n.mu.Lock()
	n.monitors[job] = monitor
	n.mu.Unlock()
	return begin(tx, delivery{Heartbeat: job}, beatLifetime)
}

func begin(tx *broker.Tx, d delivery, lifetime time.Duration) error {
	d.Queued = time.Now()
	body, err := json.Marshal(d)
	if err != nil {
		return err
	}
	group := QueueName + "/" + d.receiver()
	tx.Supersede(group) // a receiver that refuses everything must not fill the state
	id, err := tx.Begin(broker.Conversation{Queue: QueueName, Tag: Tag, Group: group, Label: d.receiver(), Lifetime: d.Queued.Add(lifetime)})
	if err != nil {
		return err
	}
	return errors.Join(tx.Send(id, broker.Message{Type: messageType, Body: body}), tx.End(id))
}

// Drain waits until no delivery is due within its own limit of 15 seconds, or
// ctx ends. What is left stays for the next owner of the state. It is for one
// caller at a time, before the broker closes.
func (n *Notifier) Drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	deadline, _ := ctx.Deadline()
	due := func(s broker.Status) bool {
		return s.State == broker.Running || s.State == broker.Waiting || s.State == broker.Delayed && s.Timer.Before(deadline)
	}
	for {
		left, _ := n.broker.Conversations(broker.Filter{Queue: QueueName}) // a failed store reports itself
		if ctx.Err() != nil || !slices.ContainsFunc(left, due) {
			if len(left) > 0 {
				n.log.Warn().Int("notifications", len(left)).Msg("some notifications are not delivered yet; see maintd conversations")
			}
			return
		}
		select {
		case <-n.progress:
		case <-ctx.Done():
		}
	}
}
