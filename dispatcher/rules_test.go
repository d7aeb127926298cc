package dispatcher_test

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// alike has that many databases, each as large as Shop.
func alike(count int, pages int64) estate.Estate {
	e := several(count)
	for i := range e.Databases {
		e.Databases[i].Tables = simtest.Shop(pages).Databases[0].Tables
	}
	return e
}

func TestTheBlockingGuardSparesBackups(t *testing.T) {
	inWorld(t, shop(nil, 200*second), func(w *world) {
		run := w.start("full", fullBackups)
		simtest.AwaitStarts(w, w.server, 1)
		user := w.server.Connect("another tool", "Shop")
		defer user.Close()
		user.AwaitBackupLock()
		if w.pass(time.Minute); run.Progress().Readers[0].Blocking != user.ID() {
			w.Fatalf("%+v", run.Progress())
		}
		if w.expect(run, succeeded, history.Counts{Done: 1}); len(w.started("")) != 1 {
			w.Errorf("sent %+v", w.started(""))
		}
	})
}

func TestOnlyItsOwnNamePausesALogJob(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.expect(w.start("full", fullBackups), succeeded, history.Counts{Done: 1})
		w.must(w.Pause(dispatcher.Pause{}))
		w.must(w.Pause(dispatcher.Pause{Server: "db1"}))
		w.await(w.start("logs", logBackups), time.Second)
		w.must(w.Pause(dispatcher.Pause{Job: "logs"}))
		w.start("logs", logBackups)
		if w.pass(time.Minute); len(finished(w.server, "BACKUP LOG")) != 1 {
			w.Errorf("taken: %+v", finished(w.server, "BACKUP LOG"))
		}
	})
}

func TestAnEstimateNeverHoldsABackupBack(t *testing.T) {
	e := alike(2, second)
	e.Databases[1].Tables = simtest.Shop(1000 * second).Databases[0].Tables
	inWorld(t, e, func(w *world) {
		w.limits = "max_backups: 1"
		w.expect(w.start("full", "task: backup, databases: user"), succeeded, history.Counts{Done: 2})
		w.must(w.Pause(dispatcher.Pause{Until: time.Now().Add(time.Second)})) // so that both are planned
		run := w.start("full", "task: backup, databases: user, time_limit: 1m")
		if first := simtest.AwaitStarts(w, w.server, 3); first.Database != "Other1" {
			w.Errorf("the backup that is too long for the time limit went behind %s", first.Database)
		}
		w.expect(run, history.Incomplete, history.Counts{Done: 1, Deferred: 1})
	})
}

// mostAtOnce runs a job on every server, and counts the statements that overlap on any of them.
func (w *world) mostAtOnce(name, keys string) int {
	began := w.server.Seconds()
	jobs := w.jobs(name, keys)
	w.expectOutcomes(jobs, slices.Repeat([]history.RunOutcome{succeeded}, len(jobs))...)
	var events []simulator.Event
	for _, s := range w.servers {
		events = append(events, slices.DeleteFunc(slices.Clone(s.Events()), func(e simulator.Event) bool { return e.T < began })...)
	}
	slices.SortStableFunc(events, func(a, b simulator.Event) int { return cmp.Or(cmp.Compare(a.T, b.T), cmp.Compare(a.Event, b.Event)) })
	w.pass(time.Second)
	return simtest.Overlap(w, events)
}

func TestAWindowsReaderLimitSparesLogBackups(t *testing.T) {
	inWorld(t, alike(3, second), func(w *world) {
		w.top = `windows: {day: {timezone: UTC, from: "00:00", to: "01:00", max_readers: 1}}`
		w.limits = "max_backups: 3, max_log_backups: 3"
		if fulls, logs := w.mostAtOnce("full", groupFulls+", window: day"), w.mostAtOnce("logs", groupLogs+", window: day"); fulls != 1 || logs != 3 {
			w.Errorf("%d full and %d log backups at once", fulls, logs)
		}
	})
}

func TestASharedLimitHoldsForFullBackupsAndNotForLogs(t *testing.T) {
	inWorldAt(t, 1, []estate.Estate{alike(2, second), alike(2, second)}, func(w *world) {
		w.top, w.limits = "limits: {nas: {backups: 1}}", "limits: [nas], max_backups: 2, max_log_backups: 2"
		if fulls, logs := w.mostAtOnce("full", groupFulls), w.mostAtOnce("logs", groupLogs); fulls != 1 || logs != 4 {
			w.Errorf("%d full and %d log backups at once", fulls, logs)
		}
	})
}

// orphan leaves a statement of the job on the server, which takes ten minutes to roll back once it is killed.
func (w *world) orphan(keys, statement string) {
	w.server.AddFault(estate.Fault{Match: statement, Deaf: true, RollbackSeconds: 600, Times: 1})
	sent := len(w.started(""))
	run := w.start("orphan", keys)
	simtest.AwaitStarts(w, w.server, sent+1)
	w.server.StallLogins(true)
	w.server.DropConnections()
	if run.Abort(false); !run.Wait().SessionsLeft {
		w.Fatal("no session was left")
	}
	w.server.StallLogins(false)
}

func TestABackupWaitsForNoOtherTasksRollbackAndKillsItAtItsEnd(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.orphan(fullScan, "UPDATE STATISTICS")
		began := w.server.Seconds()
		w.await(w.start("full", fullBackups), 10*time.Second)
		if taken := finished(w.server, "BACKUP"); len(taken) != 1 || taken[0].T-began > 1 || w.kills() != 1 {
			w.Errorf("from %.0f s on it took %+v, and killed %d", began, taken, w.kills())
		}
		// Other work waits for the rollback, and only then is the run swept.
		w.expect(w.start("stats", fullScan), succeeded, history.Counts{Done: 1})
		simtest.Overlap(w, w.server.Events())
		w.expectClean()
	})
}

func TestALogBackupWaitsForNoOtherBackupThatIsBeingKilled(t *testing.T) {
	for keys, statement := range map[string]string{fullBackups: "BACKUP DATABASE", logBackups + ", databases: Shop": "BACKUP LOG"} {
		inWorld(t, several(2), func(w *world) {
			w.expect(w.start("full", "task: backup, databases: user"), succeeded, history.Counts{Done: 2})
			w.orphan(keys, statement)
			w.start("logs", logBackups)
			if w.pass(10 * time.Second); len(finished(w.server, "BACKUP LOG [Other1]")) != 1 {
				w.Errorf("beside a %s: %+v", statement, w.conversations())
			}
		})
	}
}

func TestALogJobsFullBackupsKeepToItsLimitForThose(t *testing.T) {
	inWorld(t, alike(4, 100*second), func(w *world) {
		w.limits = "max_backups: 4"
		w.start("stats", fullScan) // the server's queues begin with this run's limits
		w.pass(time.Second)
		w.limits = "max_backups: 1"
		logs := w.start("logs", logBackups)
		w.pass(time.Second)
		w.limits = "max_backups: 4"
		w.start("full", "task: backup, databases: [master, model]")
		w.expect(logs, succeeded, history.Counts{Done: 4})
		ended := w.server.Seconds() // from then on its limit no longer holds
		backups := slices.DeleteFunc(slices.Clone(w.server.Events()), func(e simulator.Event) bool { return e.Kind != simulator.Backup || e.T >= ended })
		if most := simtest.Overlap(w, backups); most != 1 {
			w.Errorf("%d full backups at once", most)
		}
	})
}

// altered is a task whose planning and statements a test can get between.
type altered struct {
	tasks.Task
	planning  func(database string)
	rendering func(table string)
	running   func(table string)
}

func (a altered) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	if a.planning != nil {
		a.planning(in.Database.Name)
	}
	return a.Task.Plan(ctx, in)
}

func (a altered) Statement(in tasks.Input, step tasks.Step, grant tasks.Grant) string {
	statement := a.Task.Statement(in, step, grant)
	if a.rendering != nil {
		a.rendering(statement)
	}
	return statement
}

func (a altered) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	if a.running != nil {
		a.running(x.Table)
	}
	return a.Task.Run(ctx, x)
}

func (w *world) startAltered(name, keys string, trigger dispatcher.Trigger, task altered) *dispatcher.Run {
	job := w.jobs(name, keys)[0]
	task.Task = job.Task
	job.Task = task
	return w.startAs(dispatcher.Request{Job: job, Trigger: trigger})
}

func slowIn(slow string) altered {
	return altered{planning: func(database string) {
		if database == slow {
			time.Sleep(time.Minute)
		}
	}}
}

func TestUnfinishedWorkGoesFirstThoughItIsPlannedLast(t *testing.T) {
	e := alike(2, second)
	e.Faults = []estate.Fault{{Match: "[T1]", Hang: true, Times: 1}}
	inWorld(t, e, func(w *world) {
		w.limits = "max_readers: 1"
		w.expect(w.start("stats", fullScan+", databases: Shop, time_limit: 10s"), history.Incomplete, history.Counts{Deferred: 1})
		w.expect(w.startAltered("stats", fullScan, dispatcher.Manual, slowIn("Shop")), succeeded, history.Counts{Done: 2})
		if sent := w.started(""); sent[1].Database != "Shop" {
			w.Errorf("sent %+v", sent)
		}
	})
}

func TestOneDatabasesSlowPlanCostsTheOthersNoLogBackup(t *testing.T) {
	inWorld(t, several(2), func(w *world) {
		w.expect(w.start("full", "task: backup, databases: user"), succeeded, history.Counts{Done: 2})
		slow := w.startAltered("logs", logBackups, dispatcher.Scheduled, slowIn("Shop"))
		w.pass(10 * time.Second)
		next := w.startAs(dispatcher.Request{Job: w.jobs("logs", logBackups)[0], Trigger: dispatcher.Scheduled})
		w.expect(next, history.Incomplete, history.Counts{Done: 1, Deferred: 1})
		w.expect(slow, succeeded, history.Counts{Done: 2})
	})
}

func TestAPanicInATaskFailsOnlyItsOwnWork(t *testing.T) {
	panicAt := func(place string) func(string) {
		return func(text string) {
			if strings.Contains(text, place) {
				panic("a bug")
			}
		}
	}
	e := shop(nil, second, second)
	e.Databases = append(e.Databases, estate.Database{Name: "Empty"})
	for name, c := range map[string]struct {
		task altered
		want history.Counts
	}{
		"Plan":      {altered{planning: panicAt("Empty")}, history.Counts{Done: 2, Failed: 1}},
		"Statement": {altered{rendering: panicAt("T1")}, history.Counts{Done: 1, Failed: 1}},
		"Run":       {altered{running: panicAt("T1")}, history.Counts{Done: 1, Failed: 1}},
	} {
		inWorld(t, e, func(w *world) {
			run := w.startAltered("stats", fullScan, dispatcher.Manual, c.task)
			w.await(run, 5*time.Second)
			if w.expect(run, failed, c.want); !strings.Contains(w.steps(run, history.Failed)[0].Detail, "a bug") {
				w.Errorf("%s: %+v", name, w.steps(run, history.Failed))
			}
			w.expectClean()
		})
	}
}

func TestARefusedLoginStopsTheRun(t *testing.T) {
	for name, cutOff := range map[string]bool{"a reader's": false, "the lock's": true} {
		inWorld(t, shop(nil, slices.Repeat([]int64{10 * second}, 20)...), func(w *world) {
			w.limits = "max_readers: 1"
			run := w.start("stats", fullScan)
			simtest.AwaitStarts(w, w.server, 1)
			w.server.RefuseLogins()
			for _, s := range w.server.Sessions() {
				if cutOff || !s.HoldsAppLock {
					w.server.Kill(s.ID)
				}
			}
			record := w.await(run, time.Minute)
			if record.Outcome != failed || !strings.Contains(record.Detail, "18456") || record.Tables.Failed > 2 || w.server.Refusals() > 3 {
				w.Errorf("%s login was refused %d times: %+v", name, w.server.Refusals(), record)
			}
		})
	}
}

func TestDelayIsTakenAfterEachStepAndIsNotLearnedAsWork(t *testing.T) {
	inWorld(t, shop(nil, second/10, second/10, second/10), func(w *world) {
		w.limits = "max_readers: 1"
		run := w.start("stats", "task: update-stats, options: {sample: full, delay: 1m}")
		w.pass(90 * time.Second)
		if left := run.Progress().SecondsLeft; left > 10 {
			w.Errorf("a step of 0.1 s is expected to take %.0f s", left)
		}
		w.expect(run, succeeded, history.Counts{Done: 3})
		if sent := w.started(""); sent[1].T-sent[0].T < 60 || sent[2].T-sent[1].T < 60 {
			w.Errorf("sent %+v", sent)
		}
	})
}

// Showing a conversation of a disabled queue allocates, which counts the scans without a stopwatch.
func TestAWaitingRunDoesNotScanTheConversations(t *testing.T) {
	const tables, seconds = 3000, 10
	allocations := func(tables int) (perSecond uint64) {
		inWorld(t, shop(nil, slices.Repeat([]int64{1}, tables)...), func(w *world) {
			w.must(w.broker.Disable(w.server.Name()+"/maintenance", "for the test"))
			run := w.start("stats", fullScan)
			w.pass(5 * time.Second)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			w.pass(seconds * time.Second)
			runtime.ReadMemStats(&after)
			if held := run.Progress().Held; len(held) != 1 || !strings.Contains(held[0], "for the test") {
				w.Errorf("held by %q", held)
			}
			perSecond = (after.Mallocs - before.Mallocs) / seconds
		})
		return perSecond
	}
	if few, many := allocations(1), allocations(tables); many > few+tables/2 {
		t.Errorf("%d allocations a second beside one conversation, and %d beside %d", few, many, tables)
	}
}

func TestASlowExpiryDoesNotMakeOthersPileUp(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.expect(w.start("full", fullBackups), succeeded, history.Counts{Done: 1})
		w.must(w.broker.Disable(w.server.Name()+"/expiry", "for the test"))
		for range 5 {
			w.startAs(dispatcher.Request{Job: w.jobs("logs", "task: backup, options: {type: log, keep_chains: 1}")[0], Trigger: dispatcher.Scheduled})
			w.pass(10 * time.Second)
		}
		if taken, live := len(finished(w.server, "BACKUP LOG")), len(w.Runs(dispatcher.Selector{})); taken != 5 || live != 1 {
			w.Errorf("%d log backups were taken, and %d runs wait", taken, live)
		}
	})
}

func TestALogRunByHandWaitsForNoVerificationButForABackup(t *testing.T) {
	const verified = "task: backup, options: {type: log, verify: true}"
	for statement, refused := range map[string]bool{"VERIFYONLY": false, "BACKUP LOG": true} {
		inWorld(t, shop(nil, second), func(w *world) {
			w.expect(w.start("full", fullBackups), succeeded, history.Counts{Done: 1})
			w.server.AddFault(estate.Fault{Match: statement, Hang: true, Times: 1})
			w.start("logs", verified)
			w.pass(time.Second)
			_, err := w.Start(dispatcher.Request{Job: w.jobs("logs", verified)[0], Trigger: dispatcher.Manual})
			if w.pass(time.Second); errors.Is(err, dispatcher.ErrAlreadyRunning) != refused || !refused && len(finished(w.server, "BACKUP LOG")) != 2 {
				w.Errorf("beside a %s: %v", statement, err)
			}
		})
	}
}
