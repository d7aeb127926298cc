package notify

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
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
	broker    *broker.Broker
	load      func(config string) (Receivers, error)
	log       zerolog.Logger
	directory *directory
	progress  chan struct{} // signalled when a delivery has been tried
}

// Configs say where a Notifier finds receivers.
type Configs struct {
	// Own is zero for an owner without a config.
	Own Receivers
	// Load reads the receivers of a config file that the process was not given.
	Load func(config string) (Receivers, error)
}

// Start serves the queue, and with it what earlier owners left undelivered.
// With nil for configs, it knows only the receivers that come with an event.
func Start(b *broker.Broker, configs *Configs, log zerolog.Logger) (*Notifier, error) {
	n := &Notifier{broker: b, log: log, directory: newDirectory(), progress: make(chan struct{}, 1)}
	if configs != nil {
		n.load = configs.Load
		n.SetOwn(configs.Own)
	}
	validate := func(body []byte) error { return json.Unmarshal(body, new(delivery)) }
	return n, b.Serve(broker.Service{
		Queue:      QueueName,
		Contract:   broker.Contract{Name: messageType, Requests: []broker.MessageType{{Name: messageType, Validate: validate}}},
		MaxReaders: maxReaders,
		Admit:      n.directory.admit,
		Handle:     n.handle,
		Consume:    n.consume,
	})
}

// SetOwn puts the receivers of the owner's config in force, also for deliveries that wait.
func (n *Notifier) SetOwn(r Receivers) {
	if r.Config == "" {
		return
	}
	for name, target := range r.Targets {
		if err := target.ready(r.readSecret); err != nil {
			n.log.Warn().Str("target", name).Err(err).Msg("notifications cannot be sent to this target")
		}
	}
	n.directory.setOwn(r)
	n.release()
}

// Offer lets the deliveries that wait for a caller's config go to its receivers.
func (n *Notifier) Offer(r Receivers) {
	if r.Config != "" {
		n.directory.offer(r)
		n.release()
	}
}

// release returns once the held deliveries are due again, so that a Drain waits for them.
func (n *Notifier) release() {
	n.broker.Release(Tag)
	_ = n.broker.Write(func(*broker.Tx) error { return nil }) // a failed store reports itself
}

// Queue adds a delivery for each target that wants the event to the caller's
// transaction. A zero Time stands for now.
func (n *Notifier) Queue(tx *broker.Tx, to Receivers, event Event) error {
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	to, inForce := n.directory.current(to)
	d := delivery{Queued: time.Now(), Config: to.Config, Event: event.plain()}
	if to.unread { // no file is read inside a transaction
		_, err := n.begin(tx, d, eventLifetime)
		return err
	}
	ids, err := n.address(tx, to, d)
	if !inForce {
		n.setRoutes(tx, route{receivers: to}, ids...)
	}
	return err
}

// address begins a copy of d for each recipient.
func (n *Notifier) address(tx *broker.Tx, to Receivers, d delivery) (ids []broker.ID, err error) {
	for name, target := range to.Targets {
		if !target.wants(d.Event) {
			continue
		}
		for _, recipient := range target.recipients() {
			d.ID = rand.Text()
			d.Target = name
			d.Recipient = recipient
			id, err := n.begin(tx, d, eventLifetime)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (n *Notifier) setRoutes(tx *broker.Tx, r route, ids ...broker.ID) {
	tx.AfterCommit(func() {
		for _, id := range ids {
			n.directory.setRoute(id, r)
		}
	})
}

// wants applies the target's filters.
func (t Target) wants(event Event) bool {
	kindWanted := len(t.Events) == 0 || slices.Contains(t.Events, string(event.Kind))
	jobWanted := len(t.Jobs) == 0 || event.Job == "" || slices.Contains(t.Jobs, event.Job)
	return kindWanted && jobWanted
}

// recipients lists a mail target's addresses or, for a webhook, one empty text.
func (t Target) recipients() []string {
	if t.Email != nil {
		return t.Email.To
	}
	return []string{""}
}

// Beat adds a call of a job's heartbeat URL to the caller's transaction. The
// job's receivers say whose secret the URL is.
func (n *Notifier) Beat(tx *broker.Tx, of Receivers, job string, monitor Endpoint) error {
	of, _ = n.directory.current(of)
	id, err := n.begin(tx, delivery{Queued: time.Now(), Config: of.Config, Heartbeat: job}, beatLifetime)
	n.setRoutes(tx, route{of, &monitor}, id)
	return err
}

func (n *Notifier) begin(tx *broker.Tx, d delivery, lifetime time.Duration) (broker.ID, error) {
	body, err := json.Marshal(d)
	if err != nil {
		return 0, err
	}
	group := d.groupIn(d.Config)
	tx.Supersede(group) // a receiver that refuses everything must not fill the state
	if n.directory.isOwn(d.Config) {
		tx.Supersede(d.groupIn(""))
	}
	id, err := tx.Begin(broker.Conversation{
		Queue:    QueueName,
		Tag:      Tag,
		Group:    group,
		Label:    d.receiver(),
		Lifetime: d.Queued.Add(lifetime),
	})
	if err != nil {
		return 0, err
	}
	return id, errors.Join(tx.Send(id, broker.Message{Type: messageType, Body: body}), tx.End(id))
}

// Retry takes a delivery out of quarantine. If it is of the caller's config, it
// goes to the receiver as the caller has it.
func (n *Notifier) Retry(id broker.ID, callers Receivers) error {
	n.Offer(callers)
	return n.broker.Write(func(tx *broker.Tx) error {
		if d := stored(tx, id); d.Config != "" && d.Config == callers.Config {
			n.setRoutes(tx, route{receivers: callers}, id)
		}
		return tx.Resume(id, Tag)
	})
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
