package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/tasktest"
)

const day = 24 * time.Hour

// lab is a simulated server on a fake clock, and the jobs of a config.
type lab struct {
	*tasktest.Driver
	t      *testing.T
	server *simulator.Server
	wire   *wire
	jobs   map[string]*Task
}

// shop has one database, Shop, whose full backup takes several seconds.
func shop() estate.Estate { return simtest.Shop(100_000) }

func inLab(t *testing.T, e estate.Estate, test func(*lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newLab(t, e, nil)) })
}

func newLab(t *testing.T, e estate.Estate, network *simulator.Network) *lab {
	server := simtest.Start(t, e, simulator.Options{Network: network})
	w := &wire{server: server}
	return &lab{Driver: tasktest.Connect(t, server.DSN(), w), t: t, server: server, wire: w, jobs: map[string]*Task{}}
}

// use makes a job the current one, and the others its siblings. Without options it is the job of that name.
func (l *lab) use(name string, options ...string) *Task {
	l.t.Helper()
	if options != nil {
		l.jobs[name] = job(l.t, options[0])
	}
	l.Base.Job = name
	l.Base.Siblings = func() (others []tasks.Task) {
		for other, task := range l.jobs {
			if other != name {
				others = append(others, task)
			}
		}
		return others
	}
	return l.jobs[name]
}

// try runs a job on Shop, after a transaction and a pause.
func (l *lab) try(name string, options ...string) tasktest.Report {
	l.t.Helper()
	l.server.Commit("Shop")
	time.Sleep(time.Minute)
	defer time.Sleep(time.Minute)
	return l.Run(l.use(name, options...), "Shop")
}

func (l *lab) run(name string, options ...string) tasktest.Report {
	l.t.Helper()
	r := l.try(name, options...)
	l.must(r.Err)
	return r
}

func (l *lab) must(err error) {
	if l.t.Helper(); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) exec(batch string) error {
	s, err := l.Base.Pool.Get(l.t.Context(), "")
	l.must(err)
	defer s.Release()
	_, err = s.Exec(l.t.Context(), batch)
	return err
}

// says checks that something, printed, holds each of the texts.
func (l *lab) says(got any, texts ...string) {
	l.t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(got), text) {
			l.t.Errorf("%q is not in: %v", text, got)
		}
	}
}

// deny makes the login one that lacks some permissions, and so is no sysadmin.
func (l *lab) deny(permissions ...string) {
	l.server.Change(func(s *estate.Server) { s.Denied = permissions })
}

// records lists maintd's backups of Shop, oldest first.
func (l *lab) records(kind string) []record {
	l.t.Helper()
	records, err := recallRecords(l.Base.Memory, "", "Shop", kind)
	l.must(err)
	slices.SortFunc(records, func(a, b record) int { return a.Recorded.Compare(b.Recorded) })
	return records
}

// files lists the paths that hold part.
func (l *lab) files(part string) (paths []string) {
	for _, f := range l.server.Files() {
		if strings.Contains(f.Path, part) {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

func (l *lab) expectFiles(part string, want int) {
	l.t.Helper()
	if got := l.files(part); len(got) != want {
		l.t.Errorf("%d files with %q, want %d: %q", len(got), part, want, got)
	}
}

func (l *lab) expectFacts(kind string, want int) {
	l.t.Helper()
	if got, _ := l.Base.Memory.Recall("", "", kind); len(got) != want {
		l.t.Errorf("%d facts of kind %s, want %d", len(got), kind, want)
	}
}

// planned returns the first step of the current job's plan for Shop.
func (l *lab) planned(task *Task) (tasks.Input, tasks.Work) {
	l.t.Helper()
	in := l.Input("Shop")
	plan, err := task.Plan(l.t.Context(), in)
	if l.must(err); len(plan.Work) == 0 {
		l.t.Fatalf("nothing is planned: %+v", plan)
	}
	return in, plan.Work[0]
}

// crashIn runs a step for so long at most, and loses its result as a crash of maintd would.
func (l *lab) crashIn(task *Task, in tasks.Input, step tasks.Step, after time.Duration) {
	s, err := in.Pool.Get(l.t.Context(), "")
	l.must(err)
	defer s.Close()
	ctx, cancel := context.WithTimeout(l.t.Context(), after)
	defer cancel()
	_, _ = task.Run(ctx, tasks.Execution{Input: in, Step: step, Session: s, Sent: func(string) {}})
}

func (l *lab) fromServer(r Restore) (Script, error) {
	return ScriptFromServer(l.t.Context(), l.Base.Pool, l.Base.Peers, Own{Memory: l.Base.Memory}, r)
}

func (l *lab) fromRecord(r Restore) (Script, error) {
	return ScriptFromRecord(l.Base.Memory, l.Base.Server.Name, r)
}

// restored runs a script for a new database, and counts the transactions in it.
func (l *lab) restored(script Script) (int, error) {
	defer func() { _ = l.exec("DROP DATABASE " + sqlserver.Name(script.Database)) }()
	if err := l.exec(script.SQL); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, script.SQL)
	}
	if db, err := tasks.ReadDatabase(l.t.Context(), l.Base.Pool, script.Database); err != nil || db.State != "online" {
		return 0, fmt.Errorf("the restored database is not online: %+v\n%s", db, script.SQL)
	}
	return l.server.Commits(script.Database), nil
}

// expectRestores checks that the scripts from msdb and from the record both restore all that the database holds.
func (l *lab) expectRestores(database string) {
	l.t.Helper()
	for _, build := range []func(Restore) (Script, error){l.fromServer, l.fromRecord} {
		script, err := build(Restore{Database: database, As: "Copy"})
		l.must(err)
		commits, err := l.restored(script)
		if l.must(err); commits != l.server.Commits(database) {
			l.t.Errorf("restored %d of %d transactions:\n%s", commits, l.server.Commits(database), script.SQL)
		}
	}
}

// kinds lists the steps that ran and were not skipped, but for tidying.
func kinds(r tasktest.Report) string {
	var list []string
	for _, a := range slices.DeleteFunc(slices.Clone(r.Attempts), func(a tasktest.Attempt) bool { return a.Skipped != "" || a.Step.Kind == tidyStep }) {
		list = append(list, strings.TrimPrefix(a.Step.Kind, "backup-"))
	}
	return strings.Join(list, " ")
}

func (l *lab) expectSteps(r tasktest.Report, want string) {
	l.t.Helper()
	if got := kinds(r); got != want {
		l.t.Errorf("ran %q, want %q; skips %v, warnings %q, error %v", got, want, r.Skips, r.Warnings, r.Err)
	}
}
