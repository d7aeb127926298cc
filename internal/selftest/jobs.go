package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// jobs is a dispatcher on a state directory that nothing else uses.
type jobs struct {
	store      *state.Store
	broker     *broker.Broker
	dispatcher *dispatcher.Dispatcher
}

func openJobs(directory string, dialer sqlserver.Dialer) (*jobs, error) {
	if err := os.Mkdir(directory, 0o700); err != nil { // which fails if it is someone else's
		return nil, err
	}
	store, err := state.Open(directory)
	if err != nil {
		return nil, err
	}
	b, err := broker.Open(store)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	j := &jobs{store: store, broker: b}
	notifier, err := notify.Start(b, nil, zerolog.Nop())
	if err == nil {
		j.dispatcher, err = dispatcher.Open(store, b, dispatcher.Options{Log: zerolog.Nop(), Dialer: dialer, Notifier: notifier})
	}
	if err != nil {
		return nil, errors.Join(err, b.Close(), store.Close())
	}
	return j, nil
}

// abortLimit is how long the self-test waits for a run to stop. The run itself would wait for as long as its statement does.
const abortLimit = 30 * time.Second

func (j *jobs) close() {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		j.dispatcher.Close()
		_ = j.broker.Close() // the state is about to be removed
		_ = j.store.Close()
	}()
	closesWithin(abortLimit, ended)
}

func closesWithin(limit time.Duration, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-time.After(limit):
		return false
	}
}

// job is what `maintd run` is given: a task, a database, and options as for --set.
type job struct {
	task, database string
	options        []string
}

// job returns a job for the table alone.
func (t table) job(task string, options ...string) job {
	return job{task, t.database, append([]string{"tables=" + t.name}, options...)}
}

// run is a job at work.
type run struct {
	*dispatcher.Run
	ended chan struct{}
}

// keepPaused is for Abort. Discarding a rebuild would wait for the check's own locks.
const keepPaused = true

func (c *check) start(j job) run {
	request := config.Request{
		DSN:   c.server.dsnOf(c.id).Reveal(),
		AdHoc: config.AdHoc{Task: j.task, Databases: []string{sqlserver.Name(j.database)}, Set: j.options},
	}
	configured, err := request.Jobs(c.options.Tasks)
	c.must(err)
	started, err := c.jobs.dispatcher.Start(dispatcher.Request{Job: configured[0], Trigger: dispatcher.Manual})
	c.must(err)
	r := run{started, make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.Wait()
	}()
	c.afterwards(func() {
		r.Abort(keepPaused)
		closesWithin(abortLimit, r.ended)
	})
	return r
}

// finish waits for a run to end, and returns its steps in order.
func (c *check) finish(r run) (history.Run, steps) {
	select {
	case <-r.ended:
	case <-c.ctx.Done():
		c.fail("the run did not end: %v", context.Cause(c.ctx))
	}
	all, err := history.New(c.jobs.store).Steps(history.Filter{Run: r.ID()})
	c.must(err)
	slices.Reverse(all)
	return r.Wait(), all
}

// expect is finish for a run that must end in one way.
func (c *check) expect(r run, outcome history.RunOutcome) steps {
	record, all := c.finish(r)
	if record.Outcome == outcome {
		return all
	}
	why := strings.Join(slices.Insert(all.problems(), 0, record.Detail), "; ")
	c.mustNotBeDenied(errorsIn(why))
	c.fail("the %s run ended with the outcome %q, not %q: %s", ownWords(record.Task), record.Outcome, outcome, why)
	return nil
}

// do runs a job, which must succeed.
func (c *check) do(j job) steps { return c.expect(c.start(j), history.Succeeded) }

// awaitBlockedRun returns the session with which a run comes to wait for the holder.
func (c *check) awaitBlockedRun(h holder, r run) int {
	session := c.awaitBlocked(h, r.ended)
	if session == 0 {
		c.expect(r, history.Succeeded)
		c.fail("the run succeeded without waiting for a lock that its statement needs")
	}
	return session
}

var errorNumber = regexp.MustCompile(`\(error (\d+)\)`)

// errorsIn gets the server's errors back from history, which has them as text.
func errorsIn(detail string) error {
	found := &sqlserver.Error{}
	for _, match := range errorNumber.FindAllStringSubmatch(detail, -1) {
		number, _ := strconv.ParseInt(match[1], 10, 32) // what does not fit is no denial
		found.All = append(found.All, sqlserver.Message{Number: int32(number), Text: "the run was refused"})
	}
	return found
}

type steps []history.Step

// done lists the steps that succeeded with a statement that holds a text.
func (all steps) done(text string) steps {
	return slices.DeleteFunc(slices.Clone(all), func(s history.Step) bool {
		return s.Outcome != history.Done || !strings.Contains(s.Statement, text)
	})
}

func (all steps) problems() (problems []string) {
	for _, s := range all {
		if s.Outcome != history.Done && s.Detail != "" {
			problems = append(problems, fmt.Sprintf("%s %s: %s", s.Kind, s.Outcome, s.Detail))
		}
	}
	return problems
}

// sent requires that the run succeeded with a statement that holds a text.
func (c *check) sent(all steps, text ownWords) history.Step {
	done := all.done(string(text))
	c.require(len(done) > 0, "the run sent no %s. %s", text, strings.Join(all.problems(), "; "))
	return done[0]
}
