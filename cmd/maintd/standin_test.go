package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

// startLongRun starts a `maintd run` without a config, which owns the state and is stuck on T1.
func startLongRun(t *testing.T, faults ...estate.Fault) (_ *desk, run *process, session int) {
	e := faulty(simtest.Shop(100, 100), append(faults, estate.Fault{Match: "[T1]", Hang: true, Times: 1})...)
	e.Databases[0].Recovery = estate.Full
	d := newDesk(t, e, fast)
	run = d.start(updateStats("--set", "tables=T1", "--state", "state")...)
	return d, run, simtest.AwaitStarts(t, d.server, 1).SPID
}

// awaitBackups waits for two more scheduled runs to succeed.
func (d *desk) awaitBackups() {
	d.Helper()
	count := func() int {
		return len(ask[struct{ Runs []history.Run }](d, 0, "history", "--job", "logs", "--outcome", "succeeded").Runs)
	}
	before := count()
	d.logged("run ended", strings.Count(d.logged("", 0), "run ended")+2) // cheaper to watch than the history
	d.until("two more have succeeded", func() bool { return count() >= before+2 })
}

// scrape returns the metrics of the dashboard that started last.
func (d *desk) scrape(starts int) string {
	d.Helper()
	urls := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindAllString(d.logged("dashboard started", starts), -1)
	response, err := http.Get(urls[len(urls)-1] + "/metrics")
	if err != nil {
		d.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func TestSchedulesGoOnWhileARunOwnsTheState(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(d *desk, run *process, session int)
		outcome history.RunOutcome
	}{
		"it ends": {func(d *desk, run *process, session int) {
			d.server.Kill(session) // the second attempt does not hang
			run.expect(0, "1 done")
		}, history.Succeeded},
		"Ctrl-C":  {func(_ *desk, run *process, _ int) { run.signal(syscall.SIGINT).expect(3) }, history.RunAborted},
		"kill -9": {func(_ *desk, run *process, _ int) { run.crash() }, history.Interrupted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, run, session := startLongRun(t)
			// Only the daemon has the password.
			server := strings.Replace(d.server.DSN(), ":"+simulator.Password, "", 1) + `", password_env: "PASSWORD`
			d.write("maintd.yaml", strings.Replace(daemonConfig, "$DSN", server, 1)+`
listen: 127.0.0.1:0
jobs: {logs: {task: backup, databases: Shop, schedule: "@every 1s", options: {type: log}}}`)
			daemon := d.withEnv("PASSWORD=" + simulator.Password).start("daemon")
			d.awaitBackups()
			status := ask[inspect.Status](d, 0, "status")
			if status.Owner != run.Process.Pid || status.Runs[0].Run.ID != 1 || status.Runs[0].Stopping {
				t.Errorf("the long run was disturbed: %+v", status)
			}
			d.start("status").expect(0, fmt.Sprintf("The daemon is process %d.", daemon.Process.Pid))
			if metrics := d.scrape(1); !strings.Contains(metrics, `maintd_steps_total{job_name="logs",outcome="done"`) {
				t.Errorf("metrics:\n%s", metrics)
			}

			c.end(d, run, session)
			d.logged("daemon started", 1)
			d.awaitBackups()
			if metrics := d.scrape(2); !strings.Contains(metrics, `job_name="logs"`) {
				t.Errorf("metrics:\n%s", metrics)
			}
			daemon.signal(syscall.SIGTERM).expect(0)
			runs := ask[struct{ Runs []history.Run }](d, 0, "history", "--job", status.Runs[0].Run.Job).Runs
			if len(runs) != 1 || runs[0].Outcome != c.outcome {
				t.Errorf("the long run: %+v", runs)
			}
			if log := d.logged("daemon stopped", 1); strings.Contains(log, simulator.Password) {
				t.Errorf("the log has the password:\n%s", log)
			}
		})
	}
}

// startHostedChain has the long run's process host the one scheduled run of a chain, which is stuck on T2.
func startHostedChain(t *testing.T) (_ *desk, run, daemon *process, session int) {
	d, run, _ := startLongRun(t, estate.Fault{Match: "[T2]", Hang: true, Times: 1})
	jobs := strings.Replace(daemonConfig, "max_readers: 1", "max_readers: 2", 1) + `
jobs:
  stats: {task: update-stats, schedule: '%s', options: {tables: [T2]}}
  then: {task: update-stats, after: stats, options: {tables: [T2]}}`
	d.write("maintd.yaml", fmt.Sprintf(jobs, "@every 1s"))
	daemon = d.start("daemon")
	session = simtest.AwaitStarts(t, d.server, 2).SPID
	d.write("maintd.yaml", fmt.Sprintf(jobs, time.Now().UTC().AddDate(0, 0, -2).Format("0 0 2 1 *")))
	d.start("reload").expect(0, "has reloaded")
	d.logged("config in force", 2)
	return d, run, daemon, session
}

func TestTheDaemonCarriesOnWithWhatAKilledCommandHosted(t *testing.T) {
	t.Parallel()
	d, run, daemon, _ := startHostedChain(t)
	run.crash()
	d.logged("run ended", 2)
	daemon.stop()
	d.expectRuns("manual interrupted", "schedule interrupted", "resume succeeded", "after succeeded")
}

func TestAHostedRunOutlastsItsDaemonAndCtrlCAndIsFollowedOnce(t *testing.T) {
	t.Parallel()
	d, run, daemon, session := startHostedChain(t)
	daemon.signal(syscall.SIGTERM).expect(0)
	d.logged("runs that have begun go on", 1)
	d.until("the owner has no daemon", func() bool { return !ask[inspect.Status](d, 0, "status").Daemon })
	daemon = d.start("daemon")
	d.logged("config in force", 3)
	run.signal(syscall.SIGINT)
	d.logged(`"outcome":"aborted"`, 1)

	d.server.Kill(session) // the second attempt does not hang
	run.expect(3, "stays until they end")
	d.logged("daemon started", 1)
	d.logged("run ended", 3)
	daemon.signal(syscall.SIGTERM).expect(0)
	d.expectRuns("manual aborted", "schedule succeeded", "after succeeded")
}

func TestAStandInFollowsReloadsAndSecretFiles(t *testing.T) {
	t.Parallel()
	in := newInbox(t)
	d, run, _ := startLongRun(t)
	defer run.crash()
	called := func(path string) {
		d.Helper()
		d.until(path+" is called", func() bool { return slices.Contains(in.got(), path+" beat") })
	}
	d.write("maintd.yaml", daemonConfig+"heartbeat: {url_env: HOOK}")
	daemon := d.withEnv("HOOK=" + in.url + "/by-variable").start("daemon")
	called("/by-variable")

	d.write("maintd.yaml", daemonConfig+"jobs: {stats: {task: update-stat}}")
	d.start("reload", "--state", "state").expect(2, "maintd.yaml:6", "keeps its old config")
	d.write("url", in.url+"/by-file")
	d.write("maintd.yaml", daemonConfig+"heartbeat: {url_file: url}")
	daemon.signal(syscall.SIGHUP)
	called("/by-file")
	d.write("url", in.url+"/rotated")
	called("/rotated")
	daemon.signal(syscall.SIGTERM).expect(0)
}
