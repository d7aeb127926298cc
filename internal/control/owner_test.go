package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/updatestats"
)

// place is a state directory, and a server on which every statement hangs.
type place struct {
	*testing.T
	options Options
	server  *simulator.Server
}

func newPlace(t *testing.T) *place {
	dir, err := os.MkdirTemp("", "control") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	e := simtest.Shop(100, 100)
	e.Faults = []estate.Fault{{Hang: true}}
	options := Options{Dir: dir, Tasks: []tasks.Definition{updatestats.Definition}, Log: zerolog.Nop()}
	return &place{t, options, simtest.Listen(t, e, simulator.Options{Speed: 1e5})}
}

func (p *place) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *place) reach() *Client {
	p.Helper()
	c, err := Reach(p.Context(), p.options)
	p.must(err)
	return c
}

func (p *place) source() config.Source {
	return config.Source{Path: "/maintd.yaml", Text: fmt.Appendf(nil, `
servers: {prod: {dsn: %q}}
windows: {later: {days: %s}}
jobs:
  first: {task: update-stats, options: {tables: [T1]}}
  second: {task: update-stats, options: {tables: [T2]}}
  closed: {task: update-stats, window: later}`, p.server.DSN(), time.Now().AddDate(0, 0, 3).Format("Mon"))}
}

func (p *place) request(jobs ...string) RunRequest {
	return RunRequest{Request: config.Request{Source: p.source(), Names: jobs}}
}

// ending is what a caller last heard of its run.
type ending struct {
	outcome history.RunOutcome
	problem string
	err     error
}

func (e *ending) hear(r Report) {
	e.problem += r.Problem
	if r.Update != nil {
		e.outcome = r.Update.Run.Outcome
	}
}

func (p *place) run(ctx context.Context, c *Client, jobs ...string) <-chan ending {
	return background(func() (e ending) {
		e.err = c.Run(ctx, p.request(jobs...), false, e.hear)
		return e
	})
}

func background[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

func (p *place) expect(got ending, outcome history.RunOutcome) {
	p.Helper()
	if got != (ending{outcome: outcome}) {
		p.Errorf("the run ended with %+v, want %s", got, outcome)
	}
}

func (p *place) abort(c *Client, job string) (e ending) {
	e.err = c.Abort(p.Context(), AbortRequest{Selector: dispatcher.Selector{Job: job}}, e.hear)
	return e
}

func TestOneOwnerAtATime(t *testing.T) {
	p := newPlace(t)
	p.must(os.WriteFile(filepath.Join(p.options.Dir, "maintd.sock"), nil, 0o600)) // a dead owner's
	if _, err := Dial(p.options.Dir); !errors.Is(err, ErrNoOwner) {
		t.Errorf("without an owner: %v", err)
	}
	first, second := p.reach(), p.reach()
	if _, err := Own(p.options); !errors.Is(err, state.ErrLocked) || first.owner == nil || second.owner != nil {
		t.Errorf("the owners are %v and %v; a third got %v", first.owner, second.owner, err)
	}
	p.must(second.Close(nil))
	p.must(first.Close(func() { t.Error("it waited for runs") }))
	next := p.reach()
	if next.owner == nil {
		t.Error("the directory was not given up")
	}
	p.must(next.Close(nil))
}

func TestCallersThatComeAndGoTogetherAreAllServed(t *testing.T) {
	p := newPlace(t)
	var callers []<-chan error
	for i := range 12 {
		callers = append(callers, background(func() error {
			c, err := Reach(t.Context(), p.options)
			if err != nil {
				return err
			}
			return errors.Join(c.Pause(dispatcher.Pause{Job: fmt.Sprint(i)}), c.Close(nil))
		}))
	}
	for _, caller := range callers {
		p.must(<-caller)
	}
	c := p.reach()
	defer c.Close(nil)
	if status, err := c.Status(); err != nil || len(status.Pauses) != len(callers) {
		t.Errorf("%+v, error %v", status, err)
	}
}

func TestNoLeaseIsHeldOrTakenOnceTheOwnerHasRetired(t *testing.T) {
	var l leases
	idle := func() bool { return true }
	if err := l.take(); err != nil || l.retire(idle) {
		t.Fatalf("retired under a lease; error %v", err)
	}
	l.release()
	if l.retire(func() bool { return false }) || !l.retire(idle) {
		t.Fatal("retiring does not go by idleness")
	}
	if err := l.take(); !errors.Is(err, ErrOwnerGone) {
		t.Errorf("a lease after retiring: %v", err)
	}
}

func TestAnOwnerStaysForItsCallersAndTheirRuns(t *testing.T) {
	p := newPlace(t)
	owner, guest := p.reach(), p.reach()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	if err := runCall.follow(ctx, guest, p.request("first"), func(Report) { leave() }); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	p.must(guest.Close(nil))
	waits := make(chan struct{})
	closed := background(func() error { return owner.Close(func() { close(waits) }) })
	<-waits

	last := p.reach()
	if last.owner != nil {
		t.Fatal("the owner left a run behind")
	}
	p.expect(p.abort(last, ""), history.RunAborted)
	second := p.run(t.Context(), last, "second") // only the lease has kept it for this
	_, err := p.server.Await(t.Context(), func(e simulator.Event) bool { return e.Object == "dbo.T2" })
	p.must(err)
	p.expect(p.abort(last, "second"), history.RunAborted)
	p.expect(<-second, history.RunAborted)
	p.must(last.Close(nil))
	p.must(<-closed)
	if _, err := owner.owner.Start(dispatcher.Request{}); !errors.Is(err, ErrOwnerGone) {
		t.Errorf("a start after retiring: %v", err)
	}
}

func TestAbortsTakeOnlyTheirOwnRuns(t *testing.T) {
	p := newPlace(t)
	c := p.reach()
	defer c.Close(nil)
	ctx, ctrlC := context.WithCancel(t.Context())
	first, second := p.run(ctx, c, "first"), p.run(t.Context(), c, "second")
	simtest.AwaitStarts(t, p.server, 2)
	if again := <-p.run(t.Context(), c, "first"); !strings.Contains(again.problem, "already running") {
		t.Errorf("a second start: %+v", again)
	}
	p.expect(p.abort(c, "misspelt"), "")
	ctrlC()
	p.expect(<-first, history.RunAborted)
	if status, err := c.Status(); err != nil || len(status.Runs) != 1 || status.Runs[0].Stopping {
		t.Errorf("%+v, error %v", status, err)
	}
	p.expect(p.abort(c, "second"), history.RunAborted)
	p.expect(<-second, history.RunAborted)
}

func TestAnOwnerThatClosesTellsItsCallersAndTheNextCanAbort(t *testing.T) {
	p := newPlace(t)
	source := p.source()
	source.Path = filepath.Join(p.options.Dir, "maintd.yaml")
	p.must(os.WriteFile(source.Path, source.Text, 0o600))
	owner, err := Own(p.options)
	p.must(err)
	guest := p.reach()
	run := background(func() (e ending) {
		e.err = guest.Run(t.Context(), RunRequest{Request: config.Request{Source: source, Names: []string{"first"}}}, false, e.hear)
		return e
	})
	simtest.AwaitStarts(t, p.server, 1)
	p.must(owner.Close())
	p.expect(<-run, history.Interrupted)
	if _, err := guest.Status(); !errors.Is(err, ErrOwnerGone) {
		t.Errorf("a call to an owner that has left: %v", err)
	}
	p.must(guest.Close(nil))

	next := p.reach()
	defer next.Close(nil)
	p.expect(p.abort(next, "first"), history.RunAborted)
}

func TestMistakesAreUsageErrorsAndStartNothing(t *testing.T) {
	p := newPlace(t)
	c := p.reach()
	defer c.Close(nil)
	_, tooLong := Own(Options{Dir: strings.Repeat("long", 30)})
	for text, err := range map[string]error{
		"misspelt":           (<-p.run(t.Context(), c, "first", "misspelt")).err,
		"outside its window": (<-p.run(t.Context(), c, "first", "closed")).err,
		"not found":          c.Retry(t.Context(), RetryRequest{ID: 99}, nil),
		"too long":           tooLong,
	} {
		if _, usage := errors.AsType[UsageError](err); !usage || !strings.Contains(err.Error(), text) {
			t.Errorf("%#v, want a usage error with %q", err, text)
		}
	}
	if _, _, err := c.Conversation(99); !errors.Is(err, broker.ErrNotFound) {
		t.Errorf("an unknown conversation: %v", err)
	}
	if _, err := c.Reload(); err == nil || err.Error() != ErrNoDaemon.Error() {
		t.Errorf("a reload without a daemon: %v", err)
	}
	if runs, err := history.New(c.owner.Store).Runs(history.Filter{}); err != nil || len(runs) > 0 {
		t.Errorf("runs %+v, error %v", runs, err)
	}
}
