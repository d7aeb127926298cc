package web

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/metrics"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/updatestats"
)

var hostileNames = []string{"<script>alert(1)</script>", "=1+1", "\x1b[31mred\u202e", `"><img src=x onerror=alert(2)>`, "</title></svg><b id=injected>"}

// site is a state directory with a made-up history, and its dashboard. Nothing runs in it.
type site struct {
	testing.TB
	*Server
	owner  *control.Owner
	config func() *config.Config
}

// newSite configures the jobs stats and indexes on the servers db001, db002 and so on.
func newSite(t testing.TB, servers int, token string) *site {
	t.Helper()
	s := &site{TB: t}
	text := "servers:\n"
	for i := range servers {
		text += fmt.Sprintf("  %s: {dsn: 'sqlserver://user@%[1]s.invalid'}\n", serverName(i))
	}
	text += `jobs:
  stats: {server: all, task: update-stats, schedule: "0 22 * * *"}
  indexes: {server: all, task: reindex, schedule: "0 1 * * sun"}`
	definitions := []tasks.Definition{updatestats.Definition, reindex.Definition}
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: []byte(text)}, definitions)
	s.must(err)

	dir, err := os.MkdirTemp("", "site") // t.TempDir can be too long for a socket
	s.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s.owner, err = control.Own(control.Options{Dir: dir, Tasks: definitions, Log: zerolog.Nop()})
	s.must(err)
	t.Cleanup(func() { s.must(s.owner.Close()) })
	s.config = func() *config.Config { return c }
	fleet := overview.NewReader(s.owner, s.config)
	s.Server, err = Listen(Options{Address: "127.0.0.1:0", Token: token, Store: s.owner.Store, Overview: fleet, Metrics: metrics.New().Handler(fleet.Read), Log: zerolog.Nop()})
	s.must(err)
	t.Cleanup(s.Close)
	return s
}

func serverName(i int) string { return fmt.Sprintf("db%03d", i+1) }

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

// get checks a page's status, and that it has each of the texts.
func (s *site) get(path string, status int, texts ...string) string {
	s.Helper()
	response, err := http.Get(s.URL() + path)
	s.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.must(err)
	if response.StatusCode != status {
		s.Fatalf("%s: %s, want %d\n%s", path, response.Status, status, body)
	}
	for _, text := range texts {
		if !strings.Contains(string(body), text) {
			s.Errorf("%s lacks %q", path, text)
		}
	}
	return string(body)
}

// night is a run as history has it.
type night struct {
	history.Run
	steps  []history.Step
	events []history.Event
}

var lastNight = time.Date(2027, 1, 1, 22, 0, 0, 0, time.Local)

func minutes(n float64) time.Time { return lastNight.Add(time.Duration(n * float64(time.Minute))) }

func step(table string, reader int, from, to float64, outcome history.Outcome, detail string) history.Step {
	return history.Step{
		Object: history.Object{Database: "Shop", Schema: "dbo", Table: table}, Kind: "rebuild", Outcome: outcome, Detail: detail,
		Attempt: history.Attempt{Reader: reader, Started: minutes(from), Ended: minutes(to), Statement: "ALTER INDEX ALL ON [dbo].[T] REBUILD WITH (ONLINE = ON, MAXDOP = 1)"},
	}
}

func endedRun(job, server string, outcome history.RunOutcome, from, to float64) history.Run {
	return history.Run{Job: job, Task: "reindex", Server: server, Instance: strings.ToUpper(server), Trigger: "schedule", Outcome: outcome, Readers: 4, Started: minutes(from), Ended: minutes(to)}
}

// troubledNight has ten steps, and one of everything that a report shows.
func troubledNight() night {
	const full = "Shop: the transaction log is 86% full"
	n := night{Run: endedRun("indexes", "db001", history.RunFailed, 5, 121)}
	n.Detail, n.WindowOpen, n.WindowClose = "1 table failed", minutes(0), minutes(120)
	n.steps = []history.Step{
		step("Orders", 1, 5, 101, history.Done, ""),
		step("Invoices", 2, 30, 52, history.Done, ""),
		step(hostileNames[0], 3, 5, 40, history.Done, ""),
		step(hostileNames[1], 4, 5, 22, history.Failed, "error 1105: could not allocate space for "+hostileNames[0]+"\r\nthe filegroup is full"),
		step(hostileNames[2], 4, 22, 50, history.Done, ""),
		step(hostileNames[3], 3, 40, 51, history.Done, ""),
		step(hostileNames[4], 2, 70, 88, history.Done, ""),
		step("Payments", 3, 70, 121, history.Deferred, "the window closed"),
		step("Customers", 4, 70, 82, history.Done, ""),
		{Object: history.Object{Database: "Archive"}, Outcome: history.Skipped, Detail: "the database is read-only"},
	}
	n.steps[4].Kind, n.steps[5].Kind, n.steps[8].Kind = "reorganize", "reorganize", "statistics"
	n.events = []history.Event{
		{Kind: history.Retried, Step: 2, Reader: 2, Started: minutes(5), At: minutes(24), Text: "Shop.dbo.Invoices: deadlock victim; it will be tried again"},
		{Kind: history.Held, At: minutes(48), Text: full},
		{Kind: history.Released, At: minutes(70), Text: full},
	}
	return n
}

// busyNight has so many steps, of which a few are long and exactly one has failed, in a millisecond.
func busyNight(steps, readers int) night {
	random := rand.New(rand.NewPCG(1, 2))
	var n night
	free := make([]float64, readers)
	for i := range steps {
		reader := slices.Index(free, slices.Min(free))
		length, outcome, detail := random.ExpFloat64()*200*float64(readers)/float64(steps), history.Done, ""
		if i < 10*readers {
			length += 40 / float64(i/3+1)
		} else if i == steps/2 {
			length, outcome, detail = 1.0/60_000, history.Failed, "error 824: a page is damaged"
		}
		n.steps = append(n.steps, step(fmt.Sprint("Table", i), reader+1, free[reader], free[reader]+length, outcome, detail))
		free[reader] += length
	}
	n.Run = endedRun("indexes", "db001", history.RunFailed, 0, slices.Max(free))
	n.Readers, n.Detail, n.WindowOpen, n.WindowClose = readers, "1 table failed", minutes(0), minutes(480)
	return n
}

// add records a night, and returns its run.
func (s *site) add(n night) history.Run {
	s.Helper()
	run := n.Run
	s.must(s.owner.Store.Write(func(tx *state.Tx) error {
		err := history.BeginRun(tx, &run)
		for i := 0; err == nil && i < len(n.steps); i++ {
			step := n.steps[i]
			step.Run, step.Number = run.ID, i+1
			if err = history.AddStep(tx, step); err == nil {
				err = history.SaveAttempt(tx, run.ID, step.Number, step.Outcome, step.Detail, step.Attempt)
			}
		}
		for i := 0; err == nil && i < len(n.events); i++ {
			n.events[i].Run = run.ID
			err = history.AddEvent(tx, n.events[i])
		}
		return err
	}))
	var err error
	run.Outcome = n.Outcome
	run.Totals, _, err = s.history.Sum(run.ID, history.Deferred)
	s.must(err)
	s.must(s.owner.Store.Write(func(tx *state.Tx) error { return history.SaveRun(tx, run) }))
	return run
}

// addPast records successes of indexes on db001, of 60, 63, 66... minutes, one a day.
func (s *site) addPast(count int) {
	for i := range count {
		start := float64(i-count) * 24 * 60
		s.add(night{Run: endedRun("indexes", "db001", history.Succeeded, start, start+60+3*float64(i))})
	}
}
