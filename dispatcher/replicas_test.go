package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

const (
	groupFulls = `task: backup, databases: user, options: {directory: '\\nas\b'}`
	groupDiffs = `task: backup, options: {directory: '\\nas\b', type: diff}`
	groupLogs  = `task: backup, options: {directory: '\\nas\b', type: log}`

	succeeded = history.Succeeded
	failed    = history.RunFailed
)

// group gives the replicas A, the primary, and B, which is preferred for backups.
func group(databases int) (replicas []estate.Estate) {
	for _, name := range []string{"A", "B"} {
		e := replicated(several(databases))
		e.Server.Name = name
		for i := range e.Databases {
			e.Databases[i].Group = "AG"
		}
		replicas = append(replicas, e)
	}
	return replicas
}

func (w *world) failOver(primary string) {
	for _, s := range w.servers {
		s.FailOver("AG", primary)
	}
}

// alone reads a job that knows only one of the servers.
func (w *world) alone(server int, name, keys string) []config.Job {
	return w.config(fmt.Sprintf("servers: {db%d: {dsn: '%s'}}\njobs: {%s: {server: db%[1]d, %[4]s}}", server+1, w.dsn(w.servers[server]), name, keys))
}

// overdue lists each overdue database with its reasons.
func (w *world) overdue(jobs ...[]config.Job) (lines []string) {
	var all []config.Job
	for _, job := range jobs {
		all = append(all, job...)
	}
	_ = daemon.RenewEvidence(w.Context(), w.log, all, w) // as a daemon does, which only logs a server that is down
	ages, err := daemon.Ages(w.log, all, time.Now())
	w.must(err)
	for _, age := range ages {
		if len(age.Overdue) > 0 {
			lines = append(lines, age.Database+": "+strings.Join(age.Overdue, "; "))
		}
	}
	return lines
}

func (w *world) expectOverdue(got []string, want ...string) {
	w.Helper()
	if len(got) != len(want) {
		w.Fatalf("overdue: %q, want %q", got, want)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) {
			w.Errorf("overdue: %q, want %q", got, want)
		}
	}
}

func TestAJobWhoseOnlyServerIsASecondaryFailsOnceNoBackupIsRecent(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		w.servers[0].Change(func(s *estate.Server) { s.Groups[0].BackupPreference = "primary" })
		fulls, diffs, logs := w.alone(0, "full", groupFulls), w.alone(0, "diff", groupDiffs), w.alone(0, "logs", groupLogs)
		for _, job := range [][]config.Job{fulls, diffs, logs} {
			w.expectOutcomes(job, succeeded)
		}
		w.failOver("B")
		w.pass(3 * time.Hour)
		w.expectOutcomes(logs, failed)
		w.expectOutcomes(diffs, succeeded)
		w.expectOverdue(w.overdue(fulls, diffs, logs), "Shop: the last log backup is 3h")
		w.pass(3 * 24 * time.Hour)
		w.expectOutcomes(diffs, failed)
		w.expectOutcomes(fulls, succeeded)
		w.pass(6 * 24 * time.Hour)
		w.expectOverdue(w.overdue(fulls), "Shop: the last full backup is 9d") // though the last run succeeded
		w.expectOutcomes(fulls, failed)
	})
}

func TestOneMaintdOnEachReplicaStaysGreenWhileBackupsAreTaken(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		w.servers[1].Change(func(s *estate.Server) { s.Groups[0].BackupPreference = "primary" })
		onPrimary := *w
		onPrimary.open() // a state of its own
		fulls, diffs, logs := w.alone(1, "full", groupFulls), w.alone(1, "diff", groupDiffs), w.alone(1, "logs", groupLogs)
		for day := range 10 {
			if day%7 == 0 {
				onPrimary.expectOutcomes(w.alone(0, "full", groupFulls), succeeded)
				w.expectOutcomes(fulls, succeeded)
			}
			onPrimary.expectOutcomes(w.alone(0, "logs", groupLogs), succeeded)
			w.expectOutcomes(logs, succeeded)
			onPrimary.expectOutcomes(w.alone(0, "diff", groupDiffs), succeeded)
			w.expectOutcomes(diffs, succeeded)
			w.expectOverdue(w.overdue(fulls, diffs, logs))
			w.pass(24 * time.Hour)
		}
		if taken := finished(w.servers[1], "BACKUP"); len(taken) > 0 {
			w.Errorf("the secondary took %+v", taken)
		}
	})
}

func TestASecondarysWeeklyJobRaisesNoAlarmThoughItRunsBeforeThePrimarys(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		onPrimary, fulls := *w, w.alone(1, "full", groupFulls)
		onPrimary.open()
		onPrimary.expectOutcomes(w.alone(0, "full", groupFulls), succeeded)
		w.pass(7 * 24 * time.Hour)
		w.expectOutcomes(fulls, succeeded)
		onPrimary.expectOutcomes(w.alone(0, "full", groupFulls), succeeded)
		w.pass(6 * 24 * time.Hour)
		w.expectOverdue(w.overdue(fulls))
		w.pass(3 * 24 * time.Hour)
		w.expectOverdue(w.overdue(fulls), "Shop: the last full backup is 9d")
	})
}

func TestTheFirstBackupOfAGroupIsNoFailureOnItsSecondary(t *testing.T) {
	inWorldAt(t, 1, group(3), func(w *world) {
		w.expectOutcomes(w.jobs("full", groupFulls), succeeded, succeeded)
	})
	inWorldAt(t, 1, group(1), func(w *world) {
		w.servers[0].AddFault(estate.Fault{Match: "BACKUP", Error: 3202})
		w.expectOutcomes(w.jobs("full", groupFulls), failed, failed)
	})
}

func TestThePrimaryTakesTheLogBackupThatTheSecondaryDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		trouble            func(*world, *simtest.Proxy)
		primary, secondary int
	}{
		"it does":               {func(*world, *simtest.Proxy) {}, 0, 6},
		"it fails":              {func(w *world, _ *simtest.Proxy) { w.servers[1].AddFault(estate.Fault{Match: "[Shop]", Error: 3202}) }, 1, 5},
		"it is down":            {func(w *world, _ *simtest.Proxy) { w.servers[1].GoAway() }, 6, 0},
		"it is silent":          {func(_ *world, proxy *simtest.Proxy) { proxy.Silence(true) }, 6, 0},
		"it is paused":          {func(w *world, _ *simtest.Proxy) { w.must(w.Pause(dispatcher.Pause{Job: "logs", Server: "db2"})) }, 6, 0},
		"its queue is disabled": {func(w *world, _ *simtest.Proxy) { w.must(w.broker.Disable("B/log-backup", "test")) }, 6, 0},
		"it has no chain to show": {func(w *world, _ *simtest.Proxy) {
			w.servers[1].AddFault(estate.Fault{Match: "BACKUP LOG", Error: 4214})
		}, 6, 0},
	} {
		inWorldAt(t, 1, group(6), func(w *world) {
			proxy := w.proxy(w.servers[1])
			w.expectOutcomes(w.jobs("full", groupFulls), succeeded, succeeded)
			w.pass(time.Minute)
			c.trouble(w, proxy)
			jobs := w.jobs("logs", groupLogs)
			w.startAs(dispatcher.Request{Job: jobs[1], Trigger: dispatcher.Scheduled})
			record := w.await(w.startAs(dispatcher.Request{Job: jobs[0], Trigger: dispatcher.Scheduled}), 5*time.Second)
			onPrimary, onSecondary := len(finished(w.servers[0], "BACKUP LOG")), len(finished(w.servers[1], "BACKUP LOG"))
			if record.Outcome != succeeded || onPrimary != c.primary || onSecondary != c.secondary {
				w.Errorf("%s: %d on the primary and %d on the secondary: %+v", name, onPrimary, onSecondary, record)
			}
		})
	}
}

func TestThePrimaryStandsInForASecondaryThatGetsNothingDone(t *testing.T) {
	inWorldAt(t, 1, group(3), func(w *world) {
		w.limits = "max_log_backups: 1"
		w.expectOutcomes(w.jobs("full", groupFulls), succeeded, succeeded)
		w.servers[1].AddFault(estate.Fault{Match: "BACKUP LOG", Hang: true, Times: 1})
		for _, job := range w.jobs("logs", groupLogs) {
			w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Scheduled})
		}
		if w.pass(time.Minute); len(finished(w.servers[0], "BACKUP LOG")) != 2 {
			w.Errorf("the primary took %+v", finished(w.servers[0], "BACKUP LOG"))
		}
	})
}

func TestASilentServerIsWaitedForOnceAndOnlyIfItIsAReplica(t *testing.T) {
	for silent, limit := range map[int]time.Duration{1: 7 * time.Second, 2: time.Second} {
		inWorldAt(t, 1, append(group(16), shop(nil, second)), func(w *world) {
			proxy := w.proxy(w.servers[silent])
			w.expectOutcomes(w.jobs("full", groupFulls)[:2], succeeded, succeeded)
			// Without its own record or msdb's, the primary would like to ask the replicas for the full backup.
			w.servers[0].PruneBackupHistory(time.Now().Add(time.Hour))
			w.open()
			w.expectOutcomes(w.jobs("stats", "task: update-stats")[:2], succeeded, succeeded)
			proxy.Silence(true)
			w.servers[1].AddFault(estate.Fault{Match: "BACKUP LOG [Shop]", Error: 3202}) // so that the primary must stand in
			began := w.server.Seconds()
			for _, job := range w.jobs("logs", groupLogs) {
				w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Scheduled})
			}
			w.pass(limit)
			if taken := len(finished(w.servers[0], "BACKUP LOG")) + len(finished(w.servers[1], "BACKUP LOG")); taken != 16 {
				w.Errorf("server %d is silent: %d log backups after %.0f s", silent+1, taken, w.server.Seconds()-began)
			}
		})
	}
}

func TestWorkThatAFailoverTakesAwayIsNotDone(t *testing.T) {
	replicas := group(1)
	for i := range replicas {
		replicas[i].Databases[0].Tables = simtest.Shop(10*second, 10*second, 10*second).Databases[0].Tables
	}
	inWorldAt(t, 1, replicas, func(w *world) {
		w.limits = "max_readers: 1"
		jobs := w.jobs("indexes", "task: reindex")
		onPrimary := w.startAs(dispatcher.Request{Job: jobs[0], Trigger: dispatcher.Manual})
		w.expectOutcomes(jobs[1:], succeeded)
		simtest.AwaitStarts(w, w.server, 1)
		w.failOver("B")
		w.expect(onPrimary, history.Incomplete, history.Counts{Deferred: 3})
	})
}

func TestEachDatabaseThatAJobMissesIsOverdue(t *testing.T) {
	e := several(3)
	e.Databases = append(e.Databases, estate.Database{Name: "Simple", Recovery: estate.Simple})
	e.Faults = []estate.Fault{{Match: "BACKUP DATABASE [Other1]", Error: 3202}, {Match: "BACKUP LOG [Other2]", Error: 3202}}
	inWorld(t, e, func(w *world) {
		fulls, logs := w.jobs("full", groupFulls), w.jobs("logs", groupLogs)
		w.expectOutcomes(fulls, failed)
		w.expectOverdue(w.overdue(fulls, logs), "Other1: no full backup")
		for range 4 {
			w.expectOutcomes(logs, failed)
			w.expectOutcomes(fulls, failed) // which must not start the wait for a log backup afresh
			w.pass(time.Hour)
		}
		w.expectOverdue(w.overdue(fulls, logs), "Other1: no full backup; no log backup", "Other2: no log backup")

		w.server.DropDatabase("Other1")
		w.server.ClearFaults()
		w.expectOutcomes(fulls, succeeded)
		w.expectOutcomes(logs, succeeded)
		w.expectOverdue(w.overdue(fulls, logs))
		w.server.GoAway()
		w.pass(3 * time.Hour)
		w.expectOutcomes(logs, failed)
		w.expectOverdue(w.overdue(fulls, logs), "Other2: the last log backup", "Shop: the last log backup")
	})
}

func TestASnapshotOrABackupToNulIsNoBaseForLogBackups(t *testing.T) {
	for name, fake := range map[string]func(*world){
		"snapshot": func(w *world) { w.server.SnapshotBackup("Shop") },
		"NUL": func(w *world) {
			w.expectOutcomes(w.jobs("nul", `task: sql, options: {statement: "BACKUP DATABASE Shop TO DISK = 'NUL'"}`), succeeded)
		},
	} {
		inWorld(t, shop(nil, second), func(w *world) {
			fake(w)
			w.expectOutcomes(w.jobs("logs", groupLogs), succeeded)
			if fulls := finished(w.server, `BACKUP DATABASE [Shop] TO DISK = N'\\nas`); len(fulls) != 1 {
				w.Errorf("after a %s, the log job took the full backups %+v", name, fulls)
			}
		})
	}
}
