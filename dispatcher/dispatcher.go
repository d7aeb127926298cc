// Package dispatcher takes a run from its plan to its end: it sends the steps
// through the broker, admits and executes them, records the results, and aborts.
package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/notify"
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
type Dispatcher struct {
	store      *state.Store
	broker     *broker.Broker
	history    history.Log
	identities *identity.Registry
	options    Options

	hosted sync.WaitGroup
	// beating lets one run at a time decide on its job's heartbeat.
	beating sync.Mutex

	// mu guards the rest, and all that changes in runs, servers and tables. The
	// broker's callbacks take it, so it is never held while waiting for the broker.
	mu      sync.Mutex
	runs    map[int64]*Run
	servers map[string]*server // by instance, while they have runs
	shared  map[sharedLimit]int
	strays  map[string][]stray // by lane
	pauses  []Pause
	closed  bool
}

// Open records the runs of a dead owner as interrupted. None of their work starts again by itself.
func Open(store *state.Store, b *broker.Broker, options Options) (*Dispatcher, error) {
	d := &Dispatcher{
		store: store, broker: b, history: history.New(store), options: options,
		runs: map[int64]*Run{}, servers: map[string]*server{}, shared: map[sharedLimit]int{}, strays: map[string][]stray{},
	}
	var err error
	if d.pauses, err = Pauses(d.history); err != nil {
		return nil, err
	}
	if d.identities, err = identity.Open(store, options.Dialer); err != nil {
		return nil, err
	}
	return d, d.recover()
}

// Close cancels the runs, keeps what they leave for a later start, and returns
// when their servers are free. The broker is closed after it.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	d.closed = true
	for _, r := range d.runs {
		r.stop(errShutdown)
	}
	d.mu.Unlock()
	d.hosted.Wait()
}

// ErrAlreadyRunning is wrapped when a job is not started a second time.
var ErrAlreadyRunning = errors.New("already running")

// Start records a run and lets it go on in the background. It does not wait for the server.
func (d *Dispatcher) Start(req Request) (*Run, error) {
	now := time.Now()
	if req.IgnoreWindow {
		req.Job.Window = nil
	}
	if err := CheckWindow(req.Job, now); err != nil {
		return nil, err
	}
	r := newRun(d, req, now)
	err := d.store.Write(func(tx *state.Tx) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.closed {
			return errShutdown
		}
		if err := d.rival(r); err != nil {
			return err
		}
		if err := history.BeginRun(tx, &r.record); err != nil {
			return err
		}
		r.id = r.record.ID
		r.log = d.options.Log.With().Int64("run", r.id).Str("job", req.Job.Name).Str("server", req.Job.Server.Name).Logger()
		d.runs[r.id] = r
		d.hosted.Go(r.host)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Runs lists the live runs that match, oldest first.
func (d *Dispatcher) Runs(which Selector) []*Run {
	d.mu.Lock()
	defer d.mu.Unlock()
	var runs []*Run
	for _, id := range slices.Sorted(maps.Keys(d.runs)) {
		if which.Matches(d.runs[id].record) {
			runs = append(runs, d.runs[id])
		}
	}
	return runs
}

// liveServers lists the servers of the runs under way.
func (d *Dispatcher) liveServers() (servers []config.Server) {
	for _, r := range d.Runs(Selector{}) {
		servers = append(servers, r.request.Job.Server)
	}
	return servers
}

// Instance connects to a server, and returns what the state knows it by.
func (d *Dispatcher) Instance(ctx context.Context, server config.Server) (string, error) {
	pool, err := server.Pool(d.options.Dialer)
	if err != nil {
		return "", err
	}
	defer pool.Close()
	instance, _, err := d.identities.Identify(ctx, identity.Candidate{Entry: server.Name, Pool: pool, Live: d.liveServers})
	return instance, err
}

// Selector picks runs. Fields that are zero match all.
type Selector struct {
	Run  int64  `json:"run,omitempty"`
	Job  string `json:"job,omitempty"`
	Task string `json:"task,omitempty"`
	// Server is a configured name, an address or an instance.
	Server string `json:"server,omitempty"`
}

// Matches reports whether the selector picks a run.
func (s Selector) Matches(r history.Run) bool {
	return (s.Run == 0 || s.Run == r.ID) && (s.Job == "" || s.Job == r.Job) && (s.Task == "" || s.Task == r.Task) &&
		(s.Server == "" || s.Server == r.Server || s.Server == r.Instance)
}

// Prune deletes the history that is older than keep. A command without a config
// passes 0, for what the last config said or else the default.
func (d *Dispatcher) Prune(ctx context.Context, keep time.Duration) error {
	const kind = "history-kept"
	facts, err := d.history.Recall("", "", kind)
	stored := config.DefaultHistory
	if len(facts) > 0 {
		stored, err = tasks.Decode[time.Duration](facts[0].Value)
	}
	if keep = cmp.Or(keep, stored); err == nil && keep != stored {
		err = d.history.Record(tasks.Fact{Kind: kind, Value: tasks.Encode(keep)})
	}
	if err != nil {
		return err
	}
	return d.history.Prune(ctx, time.Now().Add(-keep))
}

// rival finds a run of the same job on the same server that keeps r from starting.
func (d *Dispatcher) rival(r *Run) error {
	for _, other := range d.runs {
		if other != r && r.sameJob(other) && !r.mayOverlap(other) {
			return fmt.Errorf("job %s is %w on %s as run %d; `maintd status` shows it, and `maintd run --abort %[1]s` stops it",
				r.record.Job, ErrAlreadyRunning, r.record.Server, other.id)
		}
	}
	return nil
}

// mayOverlap lets a backup start beside an earlier run that is not paused. A scheduled
// one needs only that run's list of databases, and leaves out those still in hand.
// One that somebody waits for starts once the other has taken all its backups.
func (r *Run) mayOverlap(earlier *Run) bool {
	if r.queue == tasks.Maintenance || earlier.paused(time.Now()) != "" {
		return false
	}
	if !r.request.Trigger.attended() {
		return earlier.enlisted || earlier.ctx.Err() != nil
	}
	for _, t := range earlier.tables {
		if t.lane.queue == r.queue {
			return false
		}
	}
	return earlier.planned
}
