package dispatcher_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/history"
	"github.com/maintd/maintd/internal/notify"
	"github.com/maintd/maintd/internal/simulator"
	"github.com/maintd/maintd/internal/simulator/estate"
	"github.com/maintd/maintd/internal/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/sqltask"
	"github.com/maintd/maintd/tasks/updatestats"
)

// second is how many pages one core scans in a simulated second.
const second = 12_800

// world is a dispatcher and its simulated servers, on a fake clock that starts
// at midnight UTC. The first server is db1 in the config, and so on.
type world struct {
	*testing.T
	*dispatcher.Dispatcher
	server  *simulator.Server
	servers []*simulator.Server
	broker  *broker.Broker
	log     history.Log
	// restart stops the dispatcher, and opens another on the same state.
	restart func()
	// limits are more keys of each server, and top more of the config.
	limits, top string
}

func inWorld(t *testing.T, e estate.Estate, test func(*world)) {
	t.Helper()
	inWorldAt(t, 1, []estate.Estate{e}, test)
}

func inWorldAt(t *testing.T, speed float64, estates []estate.Estate, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t}
		for _, e := range estates {
			w.servers = append(w.servers, simtest.Start(t, e, simulator.Options{Speed: speed}))
		}
		w.server = w.servers[0]
		w.open()
		test(w)
	})
}

func (w *world) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	i := slices.IndexFunc(w.servers, func(s *simulator.Server) bool { return s.Address() == address })
	return w.servers[i].DialContext(ctx, network, address)
}

// open gives the world a dispatcher with a new state directory.
func (w *world) open() {
	store, err := state.Open(w.TempDir())
	w.must(err)
	w.broker, err = broker.Open(store)
	w.must(err)
	notifier, err := notify.Start(w.broker, nil, zerolog.Nop())
	w.must(err)
	var d *dispatcher.Dispatcher
	b := w.broker
	w.restart = func() {
		if d != nil {
			d.Close()
		}
		d, err = dispatcher.Open(store, b, dispatcher.Options{Log: zerolog.Nop(), Dialer: w, Notifier: notifier})
		w.must(err)
		w.Dispatcher = d
	}
	w.restart()
	w.log = history.New(store)
	w.Cleanup(func() {
		d.Close()
		w.must(b.Close())
		w.must(store.Close())
	})
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

// jobs reads one job's keys, in YAML's flow style, as a job on every server.
func (w *world) jobs(name, keys string) []config.Job {
	w.Helper()
	text, names := w.top+"\nservers:\n", []string{}
	for i, s := range w.servers {
		names = append(names, fmt.Sprint("db", i+1))
		text += fmt.Sprintf("  %s: {dsn: '%s', %s}\n", names[i], s.DSN(), w.limits)
	}
	text += fmt.Sprintf("jobs:\n  %s: {server: [%s], %s}\n", name, strings.Join(names, ", "), keys)
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: []byte(text)},
		[]tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition, sqltask.Definition})
	w.must(err)
	return c.Jobs
}

const fullScan = "task: update-stats, options: {sample: full}"

func (w *world) start(name, keys string) *dispatcher.Run {
	w.Helper()
	return w.startAs(dispatcher.Request{Job: w.jobs(name, keys)[0], Trigger: dispatcher.Manual})
}

func (w *world) startAs(req dispatcher.Request) *dispatcher.Run {
	w.Helper()
	run, err := w.Start(req)
	w.must(err)
	return run
}

// expect waits for a run, and checks how it ended.
func (w *world) expect(run *dispatcher.Run, outcome history.RunOutcome, tables history.Counts) history.Run {
	w.Helper()
	record := run.Wait()
	if record.Outcome != outcome || record.Tables != tables {
		w.Fatalf("the run %s (%s) with %+v, want %s with %+v\nsteps: %+v", record.Outcome, record.Detail, record.Tables, outcome, tables, w.steps(run, ""))
	}
	stored, err := w.log.Run(run.ID())
	if w.must(err); stored.Outcome != outcome || stored.Tables != tables || len(w.steps(run, history.Waiting)) > 0 {
		w.Fatalf("history disagrees: %+v", stored)
	}
	return record
}

func (w *world) steps(run *dispatcher.Run, outcome history.Outcome) []history.Step {
	steps, err := w.log.Steps(history.Filter{Run: run.ID(), Outcome: string(outcome)})
	w.must(err)
	return steps
}

// expectEvent checks that the run's history mentions something.
func (w *world) expectEvent(run *dispatcher.Run, kind history.EventKind, text string) {
	w.Helper()
	events, err := w.log.Events(run.ID())
	if w.must(err); !slices.ContainsFunc(events, func(e history.Event) bool { return e.Kind == kind && strings.Contains(e.Text, text) }) {
		w.Errorf("no %s event says %q: %+v", kind, text, events)
	}
}

// expectClean checks that no session of maintd's, and no conversation, is left.
func (w *world) expectClean() {
	w.Helper()
	synctest.Wait()
	for _, s := range w.server.Sessions() {
		if s.Program == "maintd" {
			w.Errorf("session left: %+v", s)
		}
	}
	if open := w.conversations(); len(open) > 0 {
		w.Errorf("conversations left: %+v", open)
	}
}

func (w *world) conversations() []broker.Status {
	open, err := w.broker.Conversations(broker.Filter{})
	w.must(err)
	return open
}

// started lists the maintenance statements that began, on a table or on any.
func (w *world) started(table string) (starts []simulator.Event) {
	for _, e := range w.server.Events() {
		if e.Event == "start" && e.Maintenance() && (table == "" || e.Object == table) {
			starts = append(starts, e)
		}
	}
	return starts
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// shop is simtest.Shop with statements that each use one core, and some faults.
func shop(faults []estate.Fault, pages ...int64) estate.Estate {
	e := simtest.Shop(pages...)
	e.Server.MaxDOP, e.Faults = 1, faults
	return e
}
