package dispatcher_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// backupOperator is what a login lacks that is only in db_backupoperator.
var backupOperator = []string{"VIEW SERVER STATE", "ALTER ANY CONNECTION", "VIEW ANY DEFINITION", "CREATE DATABASE"}

// several has that many databases, the first of them Shop.
func several(count int) estate.Estate {
	e := shop(nil, second)
	for i := 1; i < count; i++ {
		e.Databases = append(e.Databases, estate.Database{Name: fmt.Sprint("Other", i)})
	}
	return e
}

// await returns the run's record, unless it takes longer than that.
func (w *world) await(run *dispatcher.Run, limit time.Duration) history.Run {
	w.Helper()
	ended := make(chan history.Run, 1)
	go func() { ended <- run.Wait() }()
	select {
	case record := <-ended:
		return record
	case <-time.After(limit):
		w.Fatalf("after %v the run has not ended: %+v", limit, run.Progress())
		return history.Run{}
	}
}

func TestNoLostReplyCostsALogBackup(t *testing.T) {
	const databases = 2
	for _, c := range []struct {
		name, options string
		denied        []string
		halfOpen      bool
	}{
		{name: "sysadmin", options: "keep_chains: 1, verify: true"},
		{name: "sysadmin, and the server is not told of the close", halfOpen: true},
		{name: "db_backupoperator", options: "folder: ''", denied: backupOperator},
		{name: "db_backupoperator, and the server is not told", options: "folder: ''", denied: backupOperator, halfOpen: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e := several(databases)
			e.Server.Denied = c.denied
			var worst float64
			for point, reached := 1, true; reached && !t.Failed(); point++ {
				inWorld(t, e, func(w *world) {
					proxy := w.proxy(w.server)
					w.expect(w.start("full", "task: backup, databases: user, options: {folder: ''}"), history.Succeeded, history.Counts{Done: databases})
					if c.halfOpen {
						proxy.LeaveHalfOpen()
					}
					requests, lostTo, began := 0, "", w.server.Seconds()
					proxy.LoseReply(func(request string) bool {
						requests, lostTo = requests+1, request
						return requests == point
					})
					record := w.await(w.start("logs", "task: backup, options: {type: log, "+c.options+"}"), 3*time.Minute)
					if reached = proxy.Lost() > 0; !reached && point < 20 {
						w.Fatalf("the run made only %d requests", requests)
					}
					taken := finished(w.server, "BACKUP LOG")
					if len(taken) != databases || record.Outcome != history.Succeeded || taken[databases-1].T-began > 90 {
						steps, _ := w.log.Steps(history.Filter{Run: record.ID})
						w.Fatalf("without reply %d, to %q, the run %s (%s) and took %+v\n%+v", point, lostTo, record.Outcome, record.Detail, taken, steps)
					}
					if worst = max(worst, taken[databases-1].T-began); !reached {
						w.Logf("%d points; the last backup ended after %.0f s at worst", point-1, worst)
					}
				})
			}
		})
	}
}

func TestALostReplyToAnyStepIsSettled(t *testing.T) {
	for keys, statement := range map[string]string{
		fullScan:                          "UPDATE STATISTICS",
		"task: reindex":                   "ALTER INDEX",
		"task: reindex, priority: 5":      "physical_stats",
		"task: checkdb, databases: user":  "DBCC",
		"task: backup, databases: [Shop]": "BACKUP DATABASE",
	} {
		inWorld(t, shop(nil, second), func(w *world) {
			proxy := w.proxy(w.server)
			proxy.LoseReplyTo(statement)
			if record := w.await(w.start("job", keys), time.Minute); record.Outcome != history.Succeeded || proxy.Lost() != 1 {
				w.Errorf("%s, with %d replies lost: %+v", keys, proxy.Lost(), record)
			}
			w.expectClean()
		})
	}
}

func TestALostErrorThatEndsItsBatchIsNoticedWithoutViewServerState(t *testing.T) {
	for _, number := range []int{1205, 927, 976, 3202} {
		e := shop(nil, second)
		e.Server.Denied = backupOperator
		inWorld(t, e, func(w *world) {
			w.proxy(w.server).LoseReplyTo("BACKUP DATABASE")
			w.server.AddFault(estate.Fault{Match: "BACKUP DATABASE", Error: number, Times: 1})
			if record := w.await(w.start("full", fullBackups+", options: {folder: ''}"), time.Minute); record.Outcome != history.Succeeded {
				w.Errorf("error %d: %+v", number, record)
			}
		})
	}
}

func TestACommandWaitsLongerForASlowReadThanARunDoes(t *testing.T) {
	e := shop(nil, second)
	e.Server.Denied = backupOperator
	inWorld(t, e, func(w *world) {
		pool, err := w.jobs("full", fullBackups)[0].Server.Pool(w)
		w.must(err)
		defer pool.Close()
		s, err := pool.Get(w.Context(), "")
		w.must(err)
		defer s.Release()
		_, err = s.Exec(w.Context(), "WAITFOR DELAY '00:02:00'")
		w.must(err)
		if _, err = s.Exec(w.Context(), "WAITFOR DELAY '00:20:00'"); !errors.Is(err, sqlserver.ErrSilent) {
			w.Errorf("a read of 20 minutes ended in %v", err)
		}
	})
}

func TestALongStatementIsLeftAlone(t *testing.T) {
	for name, denied := range map[string][]string{"sysadmin": nil, "db_backupoperator": backupOperator} {
		e := shop(nil, 1000*second)
		e.Server.Denied = denied
		inWorld(t, e, func(w *world) {
			w.expect(w.start("full", fullBackups+", options: {folder: ''}"), history.Succeeded, history.Counts{Done: 1})
			// A script cannot be shown to be at work, and is not given up for that.
			w.expect(w.start("script", `task: sql, options: {statement: "WAITFOR DELAY '00:20:00'"}`), history.Succeeded, history.Counts{Done: 1})
			if sent := w.started(""); len(sent) != 1 || w.server.Seconds() < 1800 {
				w.Errorf("%s: after %.0f s, sent %+v", name, w.server.Seconds(), sent)
			}
		})
	}
}

func TestALongStatementOutlastsASilentNetwork(t *testing.T) {
	inWorld(t, shop(nil, 1000*second), func(w *world) {
		proxy := w.proxy(w.server)
		run := w.start("full", fullBackups)
		simtest.AwaitStarts(w, w.server, 1)
		proxy.Silence(true)
		w.pass(2 * time.Minute)
		proxy.Silence(false)
		if w.expect(run, history.Succeeded, history.Counts{Done: 1}); len(w.started("")) != 1 {
			w.Errorf("sent %+v", w.started(""))
		}
	})
}

func TestAnAbortEndsThoughRepliesAreLost(t *testing.T) {
	for _, request := range []string{"KILLED/ROLLBACK", ") KILL "} {
		inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true}}, second), func(w *world) {
			proxy := w.proxy(w.server)
			run := w.start("stats", fullScan)
			simtest.AwaitStarts(w, w.server, 1)
			proxy.LoseReplyTo(request)
			run.Abort(false)
			if record := w.await(run, time.Minute); record.SessionsLeft || proxy.Lost() != 1 {
				w.Errorf("with %d replies to %s lost: %+v", proxy.Lost(), request, record)
			}
			w.expectClean()
		})
	}
}

func TestAnAbortEndsThoughTheServerHasFallenSilent(t *testing.T) {
	inWorld(t, shop(nil, 1000*second), func(w *world) {
		proxy := w.proxy(w.server)
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		proxy.Silence(true)
		run.Abort(false)
		if record := w.await(run, 90*time.Second); !record.SessionsLeft {
			w.Errorf("the server was called free: %+v", record)
		}
	})
}

func TestAKillWhoseGuardMatchesNothingSaysSo(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true}}, second), func(w *world) {
		w.proxy(w.server).Replace("AND program_name = N'maintd'", "AND program_name = N'others'")
		run := w.start("stats", fullScan)
		ours := simtest.AwaitStarts(w, w.server, 1).SPID
		run.Abort(false)
		w.pass(10 * time.Second)
		if l := run.Progress().Readers[0].Lingering; l == nil || !strings.Contains(l.Problem, "could not be killed") {
			w.Errorf("%+v", l)
		}
		w.server.Kill(ours)
		w.expect(run, history.RunAborted, history.Counts{Aborted: 1})
	})
}

func TestAnIdleSessionThatCannotBeKilledHoldsNothingUp(t *testing.T) {
	e := shop(nil, second)
	e.Server.Denied = []string{"ALTER ANY CONNECTION"}
	inWorld(t, e, func(w *world) {
		proxy := w.proxy(w.server)
		proxy.LeaveHalfOpen()
		proxy.LoseReplyTo("UPDATE STATISTICS")
		for range 2 {
			if record := w.await(w.start("stats", fullScan), time.Minute); record.Outcome != history.Succeeded {
				w.Errorf("%+v", record)
			}
		}
	})
}

func TestAnAzureDatabaseThatTheLoginCannotEnterFailsInSecondsByName(t *testing.T) {
	e := azure(shop(nil, second))
	e.Databases[1].Access = "none"
	inWorld(t, e, func(w *world) {
		run := w.start("stats", fullScan)
		w.await(run, 10*time.Second)
		w.expect(run, history.RunFailed, history.Counts{Done: 1, Failed: 1})
		if step := w.steps(run, history.Failed)[0]; step.Database != "Twin" || !strings.Contains(step.Detail, "Twin") {
			w.Errorf("%+v", step)
		}
	})
}

func TestAnAbortEndsThoughAPausedRebuildCannotBeDiscarded(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: " ABORT", Deaf: true}}, 100*second), func(w *world) {
		run := w.start("indexes", "task: reindex, options: {resumable: always}")
		w.pass(time.Minute)
		run.Abort(false)
		if record := w.await(run, time.Minute); !strings.Contains(record.Detail, "not discarded in Shop") {
			w.Errorf("%+v", record)
		}
		w.expectClean()
	})
}
