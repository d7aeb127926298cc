package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

const daemonConfig = `
state: state
timezone: UTC
log: {file: logs/maintd.log}
servers: {prod: {dsn: "$DSN", max_readers: 1}}
`

// logged waits until the daemon's log has the text so many times, and returns the log.
func (d *desk) logged(text string, times int) (log string) {
	d.Helper()
	d.until("the log says "+text, func() bool {
		lines, _ := os.ReadFile(filepath.Join(d.dir, "logs", "maintd.log"))
		log = string(lines)
		return strings.Count(log, text) >= times
	})
	return log
}

func (p *process) signal(s syscall.Signal) *process {
	if runtime.GOOS == "windows" {
		p.t.Skip("Windows has no signals")
	}
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
	return p
}

// stop ends a daemon in a test that is not about how it stops.
func (p *process) stop() {
	p.t.Helper()
	if runtime.GOOS == "windows" {
		p.crash()
		return
	}
	p.signal(syscall.SIGTERM).expect(0)
}

// startHanging starts a daemon whose job has done T1 and is stuck on T2. The job's
// next start is a year away, as a changed schedule makes nothing up.
func startHanging(t *testing.T, fault estate.Fault) (*desk, *process) {
	fault.Match, fault.Times = "[T2]", 1
	d := newDesk(t, faulty(simtest.Shop(9000, 3000, 1000), fault), fast)
	job := daemonConfig + "jobs: {stats: {task: update-stats, schedule: '%s', options: {only_modified: false, sample: full}}}"
	d.write("maintd.yaml", fmt.Sprintf(job, "@every 1s"))
	daemon := d.start("daemon")
	simtest.AwaitStarts(t, d.server, 2)
	d.write("maintd.yaml", fmt.Sprintf(job, time.Now().UTC().AddDate(0, 0, -2).Format("0 0 2 1 *")))
	return d, daemon
}

func (d *desk) expectRuns(want ...string) {
	d.Helper()
	store, err := state.OpenReadOnly(filepath.Join(d.dir, "state"))
	if err != nil {
		d.Fatal(err)
	}
	defer store.Close()
	runs, err := history.New(store).Runs(history.Filter{})
	var got []string
	for _, run := range slices.Backward(runs) {
		got = append(got, run.Trigger+" "+string(run.Outcome))
	}
	if err != nil || !slices.Equal(got, want) {
		d.Errorf("runs %q, want %q; error %v", got, want, err)
	}
}

func (d *desk) expectStatements(want ...string) {
	d.Helper()
	var got []string
	for _, e := range simtest.Ended(d.server) {
		got = append(got, e.Object+" "+e.Outcome)
	}
	if !slices.Equal(got, want) {
		d.Errorf("statements %q, want %q", got, want)
	}
}

func TestDaemonKeepsItsWorkAcrossSIGTERM(t *testing.T) {
	t.Parallel()
	d, daemon := startHanging(t, estate.Fault{Hang: true})
	daemon.signal(syscall.SIGTERM).expect(0)
	d.expectIdle()

	daemon = d.start("daemon")
	log := d.logged("run ended", 2)
	daemon.signal(syscall.SIGTERM).expect(0)
	d.expectRuns("schedule interrupted", "resume succeeded")
	d.expectStatements("dbo.T1 ok", "dbo.T2 cancelled", "dbo.T2 ok", "dbo.T3 ok")

	type line struct {
		Time                         time.Time
		Run                          int
		Job, Server, Database, Table string
	}
	var lines []line
	for text := range strings.Lines(log) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil || l.Time.IsZero() || strings.Contains(text, simulator.Password) {
			t.Errorf("log line %s: %v", text, err)
		}
		l.Time = time.Time{}
		lines = append(lines, l)
	}
	if !slices.Contains(lines, line{Run: 2, Job: "stats", Server: "prod", Database: "Shop", Table: "dbo.T3"}) {
		t.Errorf("no line for the last table:\n%s", log)
	}
}

func TestDaemonEndsItsDeadPredecessorsSessionsThoughTheJobIsGone(t *testing.T) {
	t.Parallel()
	d, daemon := startHanging(t, estate.Fault{Deaf: true})
	daemon.crash()
	d.write("maintd.yaml", daemonConfig+"jobs: {stats: {task: update-stats, enabled: false}}")
	daemon = d.start("daemon")
	d.until("the session is killed", func() bool { return len(simtest.Ended(d.server)) == 2 })
	d.expectIdle()
	daemon.signal(syscall.SIGTERM).expect(0)
	d.expectRuns("schedule interrupted")
	d.expectStatements("dbo.T1 ok", "dbo.T2 killed")
}

func TestDaemonKilledWhileARunStopsRepeatsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*desk, *process)
		runs []string
	}{
		"SIGTERM": {func(_ *desk, daemon *process) { daemon.signal(syscall.SIGTERM) }, []string{"schedule interrupted", "resume failed"}},
		"abort":   {func(d *desk, _ *process) { d.start("run", "--abort") }, []string{"schedule aborted"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, faulty(simtest.Shop(100), estate.Fault{Deaf: true, Times: 1, RollbackSeconds: 1e9}), fast)
			job := daemonConfig + "jobs: {script: {task: sql, schedule: '%s', options: {statement: 'UPDATE STATISTICS {table}'}}}"
			d.write("maintd.yaml", fmt.Sprintf(job, "@every 1s"))
			daemon := d.start("daemon")
			simtest.AwaitStarts(t, d.server, 1)
			d.write("maintd.yaml", fmt.Sprintf(job, time.Now().UTC().AddDate(0, 0, -2).Format("0 0 2 1 *")))
			c.stop(d, daemon)
			d.until("the run is stopping", func() bool { return ask[inspect.Status](d, 0, "status").Runs[0].Stopping })
			if name == "abort" {
				d.until("the abort is on record", func() bool { return ask[struct{ Runs []history.Run }](d, 0, "history").Runs[0].Detail != "" })
			}
			daemon.crash()
			d.server.GoAway()
			d.until("the statement has ended", func() bool { return len(simtest.Ended(d.server)) == 1 })
			d.server.ComeBack()

			daemon = d.start("daemon")
			d.logged("config in force", 2)
			d.logged("run ended", len(c.runs)-1)
			daemon.signal(syscall.SIGTERM).expect(0)
			d.expectRuns(c.runs...)
			if sent := simtest.Ended(d.server); len(sent) != 1 {
				t.Errorf("sent %+v", sent)
			}
		})
	}
}

func TestDaemonWaitsForARunAndRefusesASecondDaemon(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(1000), estate.Fault{Match: "T1", Hang: true, Times: 1}), fast)
	d.write("maintd.yaml", daemonConfig+"jobs: {stats: {task: update-stats}, then: {task: update-stats, after: stats}}")
	run := d.start("run", "stats")
	simtest.AwaitStarts(t, d.server, 1)
	d.start("reload").expect(1, "no daemon is running")
	daemon := d.start("daemon")
	d.logged("waiting for it to end", 1)
	d.start("daemon").expect(1, "a daemon is already running", fmt.Sprint(daemon.Process.Pid))
	run.signal(syscall.SIGINT).expect(3)
	d.logged("daemon started", 1)
	d.start("daemon").expect(1, "a daemon is already running", fmt.Sprint(daemon.Process.Pid))
	d.start("run", "stats").expect(0)
	daemon.signal(syscall.SIGTERM).expect(0)
	d.expectRuns("manual aborted", "manual succeeded")
}

func TestDaemonReloads(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 100)
	monitor := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { calls <- r.URL.Path }))
	defer monitor.Close()
	expectCall := func(path string) {
		if got := <-calls; got != path {
			t.Errorf("%s was called, want %s", got, path)
		}
	}
	d := newDesk(t, faulty(simtest.Shop(1000), estate.Fault{Match: "T1", Hang: true}), fast)
	d.write("maintd.yaml", daemonConfig+"heartbeat: {url: '"+monitor.URL+"/first'}")
	daemon := d.start("daemon")
	expectCall("/first")

	d.write("maintd.yaml", daemonConfig+"jobs: {stats: {task: update-stat}}")
	d.start("reload", "--state", "state").expect(2, "maintd.yaml:6", "update-stats", "keeps its old config")
	daemon.signal(syscall.SIGHUP)
	d.logged("config refused", 2)

	d.write("maintd.yaml", strings.Replace(daemonConfig, "maintd.log", "other.log", 1)+"heartbeat: {url: '"+monitor.URL+"/second'}")
	d.start("reload").expect(0, "has reloaded", "Restart it for these changes: log.")
	expectCall("/second")

	// Its first run hangs, so that the next start is missed.
	d.write("maintd.yaml", daemonConfig+"jobs: {stats: {task: update-stats, schedule: '@every 1s'}}\n"+
		"notify: {hook: {webhook: {url: '"+monitor.URL+"/missed'}, events: missed}}")
	daemon.signal(syscall.SIGHUP)
	expectCall("/missed")
	daemon.signal(syscall.SIGTERM).expect(0)
}

func TestDaemonRefusesToStartBlind(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(), fast)
	d.start("daemon").expect(2, "maintd init")
	d.write("maintd.yaml", daemonConfig)
	d.start("daemon", "--dsn", "$DSN").expect(2, "leave out --dsn")
	d.write("logs", "a file where the directory should be")
	d.start("daemon").expect(2, "cannot write the log")
	if runtime.GOOS != "windows" { // where it would install the service
		d.start("service", "install").expect(2, "deploy/maintd.service")
	}
}

func TestSchedule(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(), fast)
	d.write("maintd.yaml", `
timezone: Asia/Tokyo
groups: {shops: {servers: [s1, s2, s3, s4], dsn: "sqlserver://{host}.invalid"}}
windows: {night: {from: "22:00", to: "05:00"}}
jobs:
  stats: {task: update-stats, server: shops, schedule: "0 12,23 * * *", window: night}
  check: {task: checkdb, server: s1, after: stats}
  old: {task: checkdb, server: s2, schedule: "@daily", enabled: false}`)
	d.start("schedule", "-n", "2").expect(0, "s1 and 3 more", "22:00 JST (due ", "23:00 JST", "05:00 JST", "after stats", "disabled")
	result := ask[inspect.Schedule](d, 0, "schedule", "stats", "--server", "s2", "--next", "5")
	if len(result.Jobs) != 1 || len(result.Jobs[0].Starts) != 5 || result.Jobs[0].Starts[0].At.Before(time.Now().Add(-time.Minute)) {
		t.Errorf("%+v", result)
	}
	d.start("schedule", "stat").expect(2, `"stats"`)
}
