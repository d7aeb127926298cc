package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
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

var shopAnywhere = recovery.Key{Database: "Shop"}

// shareState gives the lab the state of another.
func (l *lab) shareState(other *lab) {
	l.Base.Memory = other.Base.Memory
	l.Base.Backups = other.Base.Backups
}

func (l *lab) read(records []recovery.Record, err error) []recovery.Record {
	l.t.Helper()
	l.must(err)
	return records
}

// kept lists maintd's backups of Shop, oldest first, as do latest, unusable and attempts.
func (l *lab) kept() []recovery.Record { return l.read(l.Base.Backups.Kept(shopAnywhere)) }

func (l *lab) latest() []recovery.Record { return l.read(l.Base.Backups.Latest(shopAnywhere)) }

func (l *lab) unusable() []recovery.Record { return l.read(l.Base.Backups.Unusable(shopAnywhere)) }

func (l *lab) attempts() (records []recovery.Record) {
	attempts, err := l.Base.Backups.Attempts(recovery.Key{})
	for _, a := range attempts {
		records = append(records, a.Record)
	}
	return l.read(records, err)
}

func (l *lab) agesFromServer() ([]health.Age, error) {
	in := l.Base
	server := health.Server{Pool: in.Pool, Instance: in.Instance, Peers: in.Peers, Limits: in.MaxAge}
	server.Catalog = in.Backups
	server.Checks = checkdb.Findings(in.Memory)
	return server.Ages(l.t.Context())
}

func (l *lab) agesFromRecord() ([]health.Age, error) {
	record, err := health.ReadRecord(l.Base.Backups, checkdb.Findings(l.Base.Memory))
	l.must(err)
	return record.Ages("", l.Base.MaxAge, time.Now())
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

func (l *lab) expectRecords(got []recovery.Record, want int) {
	l.t.Helper()
	if len(got) != want {
		l.t.Errorf("%d records, want %d: %+v", len(got), want, got)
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

func (l *lab) fromServer(r restore.Request) (restore.Script, error) {
	return restore.FromServer(l.t.Context(), l.Base.Pool, l.Base.Peers, restore.Own{Catalog: l.Base.Backups}, r)
}

func (l *lab) fromRecord(r restore.Request) (restore.Script, error) {
	return restore.FromRecord(l.Base.Backups, l.Base.Server.Name, r)
}

// restored runs a script for a new database, and counts the transactions in it.
func (l *lab) restored(script restore.Script) (int, error) {
	defer func() { _ = l.exec("DROP DATABASE " + sqlserver.Name(script.Database)) }()
	if err := l.exec(script.SQL); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, script.SQL)
	}
	if db, err := inventory.ReadDatabase(l.t.Context(), l.Base.Pool, script.Database); err != nil || db.State != "online" {
		return 0, fmt.Errorf("the restored database is not online: %+v\n%s", db, script.SQL)
	}
	return l.server.Commits(script.Database), nil
}

// expectRestores checks that the scripts from msdb and from the record both restore all that the database holds.
func (l *lab) expectRestores(database string) {
	l.t.Helper()
	for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
		script, err := build(restore.Request{Database: database, As: "Copy"})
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
