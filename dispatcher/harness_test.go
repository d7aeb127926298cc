package dispatcher_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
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
	// proxies stand before the servers that have one. aliases are more addresses of servers.
	proxies map[*simulator.Server]*simtest.Proxy
	aliases *sync.Map
	store   *state.Store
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
		w := &world{T: t, proxies: map[*simulator.Server]*simtest.Proxy{}, aliases: &sync.Map{}}
		network := &simulator.Network{}
		for _, e := range estates {
			w.servers = append(w.servers, simtest.Start(t, e, simulator.Options{Speed: speed, Network: network}))
		}
		for _, s := range w.servers {
			w.aliases.Store(s.Address(), s)
		}
		w.server = w.servers[0]
		w.open()
		test(w)
	})
}

func (w *world) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	known, _ := w.aliases.Load(address)
	server := known.(*simulator.Server)
	if proxy := w.proxies[server]; proxy != nil {
		return proxy.DialContext(ctx, network, address)
	}
	return server.DialContext(ctx, network, address)
}

// proxy puts a faulty network before a server, and turns its encryption off. It must come before the first run.
func (w *world) proxy(server *simulator.Server) *simtest.Proxy {
	w.proxies[server] = simtest.NewProxy(w, server)
	return w.proxies[server]
}

func (w *world) dsn(server *simulator.Server) string {
	if w.proxies[server] != nil {
		return server.DSN() + "&encrypt=disable"
	}
	return server.DSN()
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
	w.store, w.log = store, history.New(store)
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
		text += fmt.Sprintf("  %s: {dsn: '%s', %s}\n", names[i], w.dsn(s), w.limits)
	}
	text += fmt.Sprintf("jobs:\n  %s: {server: [%s], %s}\n", name, strings.Join(names, ", "), keys)
	return w.config(text)
}

var allTasks = []tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition, sqltask.Definition}

// config reads the jobs of a whole file.
func (w *world) config(text string) []config.Job {
	w.Helper()
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: []byte(text)}, allTasks)
	w.must(err)
	return c.Jobs
}

// runEach starts the jobs at the same moment, and returns their records in that order.
func (w *world) runEach(jobs []config.Job) (records []history.Run) {
	w.Helper()
	var runs []*dispatcher.Run
	for _, job := range jobs {
		runs = append(runs, w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Manual}))
	}
	for _, run := range runs {
		records = append(records, run.Wait())
	}
	return records
}

// expectOutcomes runs the jobs together.
func (w *world) expectOutcomes(jobs []config.Job, outcomes ...history.RunOutcome) []history.Run {
	w.Helper()
	records := w.runEach(jobs)
	for i, record := range records {
		if record.Outcome != outcomes[i] {
			steps, _ := w.log.Steps(history.Filter{Run: record.ID})
			w.Fatalf("%s on %s %s (%s), want %s\nsteps: %+v", record.Job, record.Server, record.Outcome, record.Detail, outcomes[i], steps)
		}
	}
	return records
}

// finished lists the statements that have succeeded on a server, and hold the text.
func finished(server *simulator.Server, text string) []simulator.Event {
	return slices.DeleteFunc(simtest.Ended(server), func(e simulator.Event) bool { return e.Outcome != "ok" || !strings.Contains(e.SQL, text) })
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
