package dispatcher_test

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

// longRebuild has one index that takes 9 s to measure and 150 s to rebuild.
func longRebuild() estate.Estate { return shop(nil, 45*second) }

func (w *world) index() estate.Index { return w.server.Table("Shop", "dbo.T1").Indexes[0] }

func TestARebuildIsPausedAtTheCloseAndResumedNextNight(t *testing.T) {
	e := longRebuild()
	e.Databases[0].PausedAbortMinutes = -1
	inWorld(t, e, func(w *world) {
		w.top = oneMinute
		for night := range 2 {
			w.expect(w.start("indexes", "task: reindex, window: night"), history.Incomplete, history.Counts{Deferred: 1})
			if paused := w.index().Resumable; paused == nil || paused.Running || paused.Percent < float64(30*(night+1)) {
				w.Fatalf("after night %d: %+v", night+1, paused)
			}
			w.expectClean()
			w.tomorrow()
		}
		w.expect(w.start("indexes", "task: reindex, window: night"), history.Succeeded, history.Counts{Done: 1})
		if w.index().Resumable != nil || w.index().Fragmentation > 5 {
			w.Errorf("%+v", w.index())
		}
	})
}

func TestAbortDiscardsAPausedRebuildUnlessAskedToKeepIt(t *testing.T) {
	for _, keep := range []bool{false, true} {
		inWorld(t, longRebuild(), func(w *world) {
			run := w.start("indexes", "task: reindex, time_limit: 1m")
			w.pass(30 * time.Second)
			run.Abort(keep)
			w.expect(run, history.RunAborted, history.Counts{Aborted: 1})
			if kept := w.index().Resumable != nil; kept != keep {
				w.Errorf("keep %v: paused %+v", keep, w.index().Resumable)
			}
			w.expectClean()
		})
	}
}

func TestARebuildThatCannotPauseNeedsTimeToRollBack(t *testing.T) {
	e := longRebuild()
	e.Server.Version = 2016
	inWorld(t, e, func(w *world) {
		run := w.start("indexes", "task: reindex, time_limit: 3m")
		w.expect(run, history.Incomplete, history.Counts{Deferred: 1})
		if left := w.steps(run, history.Deferred)[0]; len(w.started("")) != 1 || !strings.Contains(left.Detail, "too long for any window") {
			w.Errorf("%s after %+v", left.Detail, w.started(""))
		}
		w.expect(w.start("indexes", "task: reindex, time_limit: 20m"), history.Succeeded, history.Counts{Done: 1})
	})
}

func TestGuardsPauseRebuildsAndStopReorganizes(t *testing.T) {
	for name, press := range pressures {
		for fragmentation, kind := range map[float64]string{50: simulator.Rebuild, 10: simulator.Reorganize} {
			e := replicated(longRebuild())
			e.Databases[0].Tables[0].Indexes[0].Fragmentation = fragmentation
			inWorld(t, e, func(w *world) {
				run := w.start("indexes", "task: reindex, options: {resumable: always}")
				w.pass(20 * time.Second)
				press(w, 1)
				w.pass(30 * time.Second)
				if ended := simtest.Ended(w.server); len(ended) != 2 || ended[1].Kind != kind || ended[1].T > 27 || len(w.started("")) != 2 {
					w.Errorf("%s: %+v", name, ended)
				}
				press(w, 0)
				if w.expect(run, history.Succeeded, history.Counts{Done: 1}); w.index().Fragmentation > 5 {
					w.Errorf("%s: %+v", name, w.index())
				}
			})
		}
	}
}

func TestASecondReindexOfAnUnchangedEstateDoesNothing(t *testing.T) {
	inWorldAt(t, 100, []estate.Estate{simtest.Sample(t, "awkward")}, func(w *world) {
		w.pass(time.Minute)
		first := w.start("indexes", "task: reindex").Wait()
		sent := len(w.started(""))
		if again := w.start("indexes", "task: reindex").Wait(); first.Outcome != history.Succeeded || sent == 0 || again.Outcome != history.Succeeded || len(w.started("")) != sent {
			w.Errorf("%s and %s; the second sent %+v", first.Detail, again.Detail, w.started("")[sent:])
		}
		simtest.Overlap(w, w.server.Events())
	})
}

func TestARebuildManyTimesItsLogEndsBetweenLogBackups(t *testing.T) {
	e := simtest.Shop(5 * second) // 500 MB
	e.Databases[0].LogMB, e.Databases[0].LogMaxMB = 100, 100
	inWorld(t, e, func(w *world) {
		backUp := func(kind string) {
			keys := "task: backup, databases: [Shop], options: {type: " + kind + "}"
			w.expect(w.start(kind, keys), history.Succeeded, history.Counts{Done: 1})
		}
		backUp("full")
		run := w.start("indexes", "task: reindex")
		for range 6 {
			w.pass(10 * time.Minute)
			backUp("log")
		}
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		w.expectEvent(run, history.Held, "transaction log")
		for _, ended := range simtest.Ended(w.server) {
			if ended.Error != 0 {
				w.Errorf("%+v", ended)
			}
		}
	})
}
