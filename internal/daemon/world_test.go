package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/updatestats"
)

var definitions = []tasks.Definition{updatestats.Definition, backup.Definition, checkdb.Definition}

// world is a host whose runs only take time, and whose clock can be set.
type world struct {
	tasktest.Memory
	t    *testing.T
	jobs []config.Job
	stop func()
	// store holds the catalog of backups, once there is one.
	store *state.Store

	mu     sync.Mutex
	skew   time.Duration
	runs   []history.Run
	events []notify.Event
	// lengths and outcomes are by a run's name; the default is a second's success.
	lengths  map[string]time.Duration
	outcomes map[string]history.RunOutcome
	// dying loses what is committed.
	dying bool
	down  chan struct{}
}

// inWorld runs a test with a daemon that has just started, at a time in January 2027 (UTC).
func inWorld(t *testing.T, at, yaml string, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, lengths: map[string]time.Duration{}, outcomes: map[string]history.RunOutcome{}}
		w.setClock(at)
		w.load(yaml)
		w.start()
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) Store() *state.Store { return w.store }

// january reads "4 22:00", the 4th being a Monday.
func january(text string) time.Time {
	t, err := time.Parse("2006-01-_2 15:04", "2027-01-"+text)
	if err != nil {
		panic(err)
	}
	return t
}

func (w *world) load(yaml string) {
	w.t.Helper()
	const common = `
timezone: UTC
servers: {a: {dsn: "sqlserver://a"}, b: {dsn: "sqlserver://b"}}
x-stats: &stats {task: update-stats, server: a}
`
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: []byte(common + yaml)}, definitions)
	if err != nil {
		w.t.Fatal(err)
	}
	w.jobs = c.Jobs
}

// start starts a daemon. Stopping it interrupts its runs.
func (w *world) start() {
	ctx, cancel := context.WithCancel(context.Background())
	w.down = make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		s, err := newScheduler(w, zerolog.Nop())
		if err == nil {
			err = s.configure(ctx, w.jobs)
		}
		if err == nil {
			err = s.loop(ctx, nil)
		}
		if err != nil {
			w.t.Error(err)
		}
	})
	w.stop = sync.OnceFunc(func() {
		cancel()
		loop.Wait()
		close(w.down)
		synctest.Wait()
	})
	synctest.Wait()
}

func (w *world) until(at string) {
	time.Sleep(january(at).Sub(w.Now()))
	synctest.Wait()
}

func (w *world) downUntil(at string) {
	w.stop()
	w.until(at)
	w.start()
}

func (w *world) setClock(at string) { w.with(func() { w.skew = time.Until(january(at)) }) }

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) takes(run string, d time.Duration) { w.with(func() { w.lengths[run] = d }) }

func (w *world) ends(run string, o history.RunOutcome) { w.with(func() { w.outcomes[run] = o }) }

// name is like stats, stats/weekend or stats@b.
func name(run history.Run) string {
	return strings.TrimSuffix(strings.TrimSuffix(run.Job+"/"+run.Part, "/")+"@"+run.Server, "@a")
}

// wantRuns compares all runs so far, each written like "4 22:00 stats schedule".
func (w *world) wantRuns(want ...string) {
	w.t.Helper()
	var got []string
	w.with(func() {
		for _, run := range w.runs {
			got = append(got, fmt.Sprint(run.Started.UTC().Format("2 15:04 "), name(run), " ", run.Trigger))
		}
	})
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Errorf("runs:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// wantEvents wants one notification for each text, which it must contain.
func (w *world) wantEvents(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.EqualFunc(w.events, want, func(e notify.Event, text string) bool {
		return strings.Contains(fmt.Sprint(e.Kind, ": ", e.Summary, e.Details), text)
	}) {
		w.t.Errorf("notifications: %+v\nwant: %q", w.events, want)
	}
}

func (w *world) Now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Add(w.skew).Round(0)
}

func (w *world) Latest(history.RunOutcome) ([]history.Run, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	latest := map[string]history.Run{}
	for _, run := range w.runs {
		latest[name(run)] = run
	}
	return slices.Collect(maps.Values(latest)), nil
}

func (w *world) Start(req dispatcher.Request) (func() history.Run, error) {
	now := w.Now()
	if err := dispatcher.CheckWindow(req.Job, now); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	run := history.Run{
		ID: int64(len(w.runs) + 1), Job: req.Job.Name, Part: req.Job.Part, Server: req.Job.Server.Name, Instance: "SQL-" + req.Job.Server.Name,
		Trigger: string(req.Trigger), Outcome: history.Running, Started: now, WindowClose: req.Until(now),
	}
	if slices.ContainsFunc(w.runs, func(other history.Run) bool { return other.Outcome == history.Running && name(other) == name(run) }) {
		return nil, dispatcher.ErrAlreadyRunning
	}
	w.runs = append(w.runs, run)
	over, down, outcome := time.After(max(time.Second, w.lengths[name(run)])), w.down, w.outcomes[name(run)]
	return func() history.Run {
		select {
		case <-over:
			if run.Outcome = outcome; outcome == "" {
				run.Outcome = history.Succeeded
			}
		case <-down:
			run.Outcome = history.Interrupted
		}
		run.Ended = w.Now()
		w.with(func() { w.runs[run.ID-1] = run })
		return run
	}, nil
}

// Wait is for the runs that a test has added to the record as running. They end after their length.
func (w *world) Wait(run history.Run) history.Run {
	var length time.Duration
	w.with(func() { length = w.lengths[name(run)] })
	time.Sleep(run.Started.Add(length).Sub(w.Now()))
	run.Outcome, run.Ended = history.Succeeded, w.Now()
	w.with(func() { w.runs[run.ID-1] = run })
	return run
}

func (w *world) Commit(facts []tasks.Fact, events []notify.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dying {
		return nil
	}
	w.events = append(w.events, events...)
	return w.Record(facts...)
}
