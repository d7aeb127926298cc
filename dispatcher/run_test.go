package dispatcher_test

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

var maxDOP = regexp.MustCompile(`MAXDOP = (\d+)`)

// peakCores returns the most cores that statements asked for together, and that one did.
func peakCores(events []simulator.Event) (together, single int) {
	inUse := 0
	for _, e := range events {
		if !e.Maintenance() {
			continue
		}
		cores := 1
		if stated := maxDOP.FindStringSubmatch(e.SQL); stated != nil {
			cores, _ = strconv.Atoi(stated[1])
		}
		if e.Event == "end" {
			cores = -cores
		}
		inUse += cores
		together, single = max(together, inUse), max(single, cores)
	}
	return together, single
}

func TestSampleEstatesAreUpdatedOnceWithinTheLimits(t *testing.T) {
	// The model's time for one reader, and the least speed-up on as many as cores.
	for name, want := range map[string]struct{ alone, speedUp float64 }{
		"adventureworks": {641, 2}, "giant": {638, 2}, "slow-disk": {448, 1.3},
	} {
		e := simtest.Sample(t, name)
		for _, readers := range []int{1, e.Server.Cores} {
			t.Run(fmt.Sprint(name, "/", readers), func(t *testing.T) {
				inWorldAt(t, 20, []estate.Estate{e}, func(w *world) {
					w.limits = fmt.Sprint("max_readers: ", readers)
					before := w.server.Databases()
					run := w.start("stats", fullScan).Wait()
					if run.Outcome != history.Succeeded {
						w.Fatal(run.Detail)
					}
					w.expectClean()
					for d, db := range w.server.Databases() {
						for n, table := range db.Tables {
							for s, stat := range table.Statistics {
								if was := before[d].Tables[n].Statistics[s]; stat.Updates != int(min(was.Modified, 1)) {
									w.Errorf("%s %s had %d changes, and was updated %d times", table.FullName(), stat.Name, was.Modified, stat.Updates)
								}
							}
						}
					}
					together, single := peakCores(w.server.Events())
					if most := simtest.Overlap(w, w.server.Events()); most > readers || together > e.Server.Cores || single > e.Server.MaxDOP {
						w.Errorf("%d statements and %d cores at once, %d for one", most, together, single)
					}
					took := 20 * run.Elapsed().Seconds()
					if readers == 1 && math.Abs(took/want.alone-1) > 0.05 || readers > 1 && want.alone/took < want.speedUp {
						w.Errorf("took %.0f simulated seconds", took)
					}
				})
			})
		}
	}
}

func TestMaxCoresBoundsAllStatementsTogether(t *testing.T) {
	inWorld(t, simtest.Shop(20*second, 9*second, 8*second, second, second), func(w *world) {
		w.limits = "max_cores: 3"
		w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Done: 5})
		if together, _ := peakCores(w.server.Events()); together != 3 || w.started("")[0].Object != "dbo.T1" {
			w.Errorf("%d cores at once, starting with %s", together, w.started("")[0].Object)
		}
	})
}

func TestJobsShareTheReaderLimitAndTheTableLocks(t *testing.T) {
	inWorld(t, shop(nil, 4*second, 3*second, 2*second), func(w *world) {
		w.limits = "max_readers: 2"
		const everything = "task: update-stats, options: {sample: full, only_modified: false}"
		a, b := w.start("a", everything), w.start("b", everything)
		if _, err := w.Start(dispatcher.Request{Job: w.jobs("a", everything)[0], Trigger: dispatcher.Manual}); !errors.Is(err, dispatcher.ErrAlreadyRunning) {
			w.Errorf("a second start of the job: %v", err)
		}
		w.expect(a, history.Succeeded, history.Counts{Done: 3})
		w.expect(b, history.Succeeded, history.Counts{Done: 3})
		if most := simtest.Overlap(w, w.server.Events()); most != 2 {
			w.Errorf("%d statements at once", most)
		}
	})
}

func TestANamedLimitSpansServers(t *testing.T) {
	e := shop(nil, second, second, second)
	inWorldAt(t, 1, []estate.Estate{e, e}, func(w *world) {
		w.top, w.limits = "limits: {host: {readers: 2}}", "limits: [host]"
		var runs []*dispatcher.Run
		for _, job := range w.jobs("stats", fullScan) {
			runs = append(runs, w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Manual}))
		}
		for _, run := range runs {
			w.expect(run, history.Succeeded, history.Counts{Done: 3})
		}
		if took := w.server.Seconds(); took < 3 || took > 3.1 {
			w.Errorf("six statements of 1 s, two at a time, took %.2f s", took)
		}
	})
}

func TestAnotherMachineIsKeptOffTheJob(t *testing.T) {
	inWorld(t, shop(nil, 10*second), func(w *world) {
		first := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		w.open()
		if other := w.expect(w.start("stats", fullScan), history.RunFailed, history.Counts{}); !strings.Contains(other.Detail, "already running") {
			w.Error(other.Detail)
		}
		if run := first.Wait(); run.Outcome != history.Succeeded || len(w.started("")) != 1 {
			w.Errorf("%s after %d statements", run.Outcome, len(w.started("")))
		}
	})
}

func TestNothingStartsWhileTheJobsLockIsLost(t *testing.T) {
	inWorld(t, shop(nil, second/2, second/4, 60*second), func(w *world) {
		w.limits = "max_readers: 1"
		mine := w.start("stats", "task: update-stats, options: {sample: full, tables: [T1, T2]}")
		simtest.AwaitStarts(w, w.server, 1)
		sessions := w.server.Sessions()
		w.server.Kill(sessions[slices.IndexFunc(sessions, func(s simulator.Session) bool { return s.HoldsAppLock })].ID)

		w.open()
		w.expect(w.start("stats", "task: update-stats, options: {sample: full, tables: [T3]}"), history.Succeeded, history.Counts{Done: 1})
		if run := mine.Wait(); run.Outcome != history.Succeeded || w.started("dbo.T2")[0].T < 60 {
			w.Errorf("%s; T2 started at %.1f s, while the other maintd held the lock", run.Outcome, w.started("dbo.T2")[0].T)
		}
	})
}

func TestANameThatMatchesNothingFailsTheRunButNotTheOthers(t *testing.T) {
	for _, keys := range []string{"databases: [Shop, Shpo], task: update-stats", "task: update-stats, options: {tables: [T1, Shpo]}"} {
		inWorld(t, shop(nil, second), func(w *world) {
			if run := w.expect(w.start("stats", keys), history.RunFailed, history.Counts{Done: 1}); !strings.Contains(run.Detail, "Shpo") {
				w.Error(run.Detail)
			}
		})
	}
}

func TestAMisspeltOverrideIsMentioned(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		run := w.start("stats", "task: update-stats, overrides: [{databases: [Shpo], enabled: false}]")
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		w.expectEvent(run, history.Warning, "Shpo")
	})
}

func TestPauseHoldsWorkUntilResumeOrItsTime(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.must(w.Pause(dispatcher.Pause{Server: "db1"}))
		w.must(w.Pause(dispatcher.Pause{Job: "stats", Until: time.Now().Add(20 * time.Second)}))
		run := w.start("stats", fullScan)
		w.pass(10 * time.Second)
		if held := run.Progress().Held; len(held) != 1 || !strings.Contains(w.conversations()[0].HeldReason, "paused") {
			w.Errorf("held: %q", held)
		}
		w.must(w.Resume("", "db1"))
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		w.expectEvent(run, history.Held, "paused")
		w.expectEvent(run, history.Released, "paused")
		if at := w.started("")[0].T; at < 20 || at > 22 {
			w.Errorf("started at %.1f s", at)
		}
	})
}

func TestHistoryIsPrunedByAgeButKeepsTheLastSuccess(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.start("stats", fullScan).Wait()
		kept := w.start("stats", fullScan).Wait()
		w.start("stats", "task: update-stats, databases: [Missing]").Wait()
		w.pass(100 * 24 * time.Hour)
		w.must(w.Prune(w.Context(), 365*24*time.Hour))
		w.must(w.Prune(w.Context(), 0)) // a command without a config
		if runs, _ := w.log.Runs(history.Filter{}); len(runs) != 3 {
			w.Fatalf("%d runs are left of a year's history", len(runs))
		}
		w.must(w.Prune(w.Context(), 90*24*time.Hour))
		runs, _ := w.log.Runs(history.Filter{})
		if steps, _, _ := w.log.Trace(1); len(runs) != 1 || runs[0].ID != kept.ID || len(steps) != 0 {
			w.Errorf("left: %+v, %+v", runs, steps)
		}
	})
}
