// Package dispatcher takes a run from its plan to its end, and records what came
// of it. Its parts are the packages below it: docs/architecture.md has the picture.
package dispatcher

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/dispatcher/monitor"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Options are a Dispatcher's connections to the rest of the program.
type Options struct {
	Log zerolog.Logger
	// Dialer is nil for the network.
	Dialer sqlserver.Dialer
	// Notifier is on the same broker.
	Notifier *notify.Notifier
	// StepEnded, unless it is nil, hears of each step that a reader has ended. It must not block.
	StepEnded func(history.Step)
}

// Dispatcher hosts the runs of one state directory, which share its limits and locks.
type Dispatcher struct{ parts *parts }

// parts are what all runs use. None is replaced after Open, and each guards its own data.
type parts struct {
	Options
	store      *state.Store
	broker     *broker.Broker
	history    history.Log
	identities *identity.Registry
	sources    planner.Sources
	admission  *admission.Fleet
	monitors   *monitor.Servers
	sweeper    monitor.Sweeper
	runs       *liveRuns
	service    *service
	concluder  concluder
}

// Open records the runs of a dead owner as interrupted. None of their work starts again by itself.
func Open(store *state.Store, b *broker.Broker, options Options) (*Dispatcher, error) {
	log := history.New(store)
	pauses, err := Pauses(log)
	if err != nil {
		return nil, err
	}
	identities, err := identity.Open(store, options.Dialer)
	if err != nil {
		return nil, err
	}
	directory := identities.Directory
	runs := &liveRuns{byID: map[int64]*Run{}}
	p := &parts{
		Options:    options,
		store:      store,
		broker:     b,
		history:    log,
		identities: identities,
		sources:    planner.Sources{Dialer: options.Dialer, Memory: log, Backups: recovery.NewCatalog(store), Directory: directory},
		admission:  admission.New(b, directory, pauses),
		monitors:   &monitor.Servers{},
		sweeper:    monitor.Sweeper{Log: log, Dialer: options.Dialer, Directory: directory},
		runs:       runs,
		service:    &service{broker: b, runs: runs, admitted: map[broker.ID]admitted{}},
		concluder:  concluder{broker: b, history: log, identities: identities, notifier: options.Notifier},
	}
	d := &Dispatcher{p}
	return d, d.endDeadRuns()
}

// Close cancels the runs, keeps what they leave for a later start, and returns
// when their servers are free. The broker is closed after it.
func (d *Dispatcher) Close() {
	runs := d.parts.runs.close()
	for _, r := range runs {
		r.stop(stopFor(shutDown))
	}
	for _, r := range runs {
		r.Wait()
	}
}

// Start records a run and lets it go on in the background. It does not wait for the server.
func (d *Dispatcher) Start(req Request) (r *Run, err error) {
	now := time.Now()
	if req.IgnoreWindow {
		req.Job.Window = nil
	}
	if err := CheckWindow(req.Job, now); err != nil {
		return nil, err
	}
	record := req.record(now)
	// The writer takes one start at a time, so two of one job cannot both pass.
	err = d.parts.store.Write(func(tx *state.Tx) error {
		if d.parts.runs.isClosed() {
			return stopFor(shutDown)
		}
		if err := d.parts.runs.conflict(req, record); err != nil {
			return err
		}
		if err := history.BeginRun(tx, &record); err != nil {
			return err
		}
		r = newRun(d.parts, req, record)
		if err := d.parts.runs.add(r); err != nil {
			return err
		}
		r.begin()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Runs lists the live runs that match, oldest first.
func (d *Dispatcher) Runs(which Selector) []*Run { return d.parts.runs.matching(which) }

// Instance connects to a server, and returns what the state knows it by.
func (d *Dispatcher) Instance(ctx context.Context, server config.Server) (string, error) {
	pool, err := server.Pool(d.parts.Dialer)
	if err != nil {
		return "", err
	}
	defer pool.Close()
	candidate := identity.Candidate{Entry: server.Name, Pool: pool, Live: d.parts.runs.servers}
	instance, _, err := d.parts.identities.Identify(ctx, candidate)
	return instance, err
}

// CleanupConversation removes one conversation. If its run is live, the step
// in hand is cancelled and the table is left for the next run.
func (d *Dispatcher) CleanupConversation(id broker.ID) error {
	if err := d.parts.broker.CleanupConversation(id); err != nil {
		return err
	}
	return d.parts.broker.Write(func(*broker.Tx) error {
		for _, r := range d.Runs(Selector{}) {
			r.conversations.forget(id)
			r.wakeIfOver()
		}
		return nil
	})
}

// Prune deletes the history that is older than keep. A command without a config
// passes 0, for what the last config said or else the default.
func (d *Dispatcher) Prune(ctx context.Context, keep time.Duration) error {
	const kind = "history-kept"
	log := d.parts.history
	stored, err := tasks.Recall[time.Duration](tasks.Input{Memory: log}, kind)
	if err != nil {
		return err
	}
	last := cmp.Or(stored[""], config.DefaultHistory)
	keep = cmp.Or(keep, last)
	if keep != last {
		if err := log.Record(tasks.Fact{Kind: kind, Value: tasks.Encode(keep)}); err != nil {
			return err
		}
	}
	return log.Prune(ctx, time.Now().Add(-keep))
}

// QueueNames are the broker's names for the queues of an instance.
func QueueNames(instance string) []string { return admission.LaneNames(instance) }
