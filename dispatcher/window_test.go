package dispatcher_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

const oneMinute = `windows: {night: {timezone: UTC, from: "00:00", to: "00:01"}}`

func (w *world) tomorrow() {
	w.pass(time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)))
}

func TestARunOutsideItsWindowIsRefused(t *testing.T) {
	inWorld(t, shop(nil, second), func(w *world) {
		w.top = oneMinute
		w.pass(time.Hour)
		req := dispatcher.Request{Job: w.jobs("stats", fullScan+", window: night")[0], Trigger: dispatcher.Manual}
		_, err := w.Start(req)
		if refusal, ok := errors.AsType[*dispatcher.WindowError](err); !ok || time.Until(refusal.Opens) != 23*time.Hour {
			w.Fatal(err)
		}
		req.IgnoreWindow = true
		w.expect(w.startAs(req), history.Succeeded, history.Counts{Done: 1})
	})
}

func TestTheCloseCancelsOrLetsFinish(t *testing.T) {
	for keys, want := range map[string]struct {
		tables history.Counts
		lastAt float64
	}{
		"window: night":                   {history.Counts{Deferred: 2}, 60},
		"time_limit: 1m":                  {history.Counts{Deferred: 2}, 60},
		"window: night, on_close: finish": {history.Counts{Done: 1, Deferred: 1}, 100},
	} {
		inWorld(t, shop(nil, 200*second, 100*second), func(w *world) {
			w.top, w.limits = oneMinute, "max_readers: 1"
			run := w.expect(w.start("stats", fullScan+", "+keys), history.Incomplete, want.tables)
			if ended := simtest.Ended(w.server); len(ended) != 1 || int(ended[0].T) != int(want.lastAt) || !strings.Contains(run.Detail, "left for the next run") {
				w.Errorf("%s: %s; %+v", keys, run.Detail, ended)
			}
			w.expectClean()
		})
	}
}

func TestADeafStatementIsGoneWithinTenSecondsOfTheClose(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true}}, second), func(w *world) {
		w.expect(w.start("stats", fullScan+", time_limit: 1m"), history.Incomplete, history.Counts{Deferred: 1})
		if ended := simtest.Ended(w.server); ended[0].T > 70 {
			w.Errorf("%+v", ended)
		}
	})
}

func TestWhatWasLeftLongestGoesFirst(t *testing.T) {
	inWorld(t, shop(nil, 44*second, 43*second, 42*second), func(w *world) {
		w.top, w.limits = oneMinute, "max_readers: 1"
		for _, table := range []string{"T1", "T2", "T3", "T1"} {
			run := w.start("stats", "task: update-stats, window: night, options: {sample: full, only_modified: false}")
			w.expect(run, history.Incomplete, history.Counts{Done: 1, Deferred: 2})
			if done := w.steps(run, history.Done)[0]; done.Table != table {
				w.Fatalf("run %d did %s, want %s", run.ID(), done.Table, table)
			}
			w.tomorrow()
		}
	})
}

func TestAStepTooLongForAnyWindowGoesLastAndIsReported(t *testing.T) {
	inWorld(t, shop(nil, 600*second, 10*second, 10*second), func(w *world) {
		w.top, w.limits = oneMinute, "max_readers: 1"
		run := w.start("stats", fullScan+", window: night")
		w.expect(run, history.Incomplete, history.Counts{Done: 2, Deferred: 1})
		w.expectEvent(run, history.Warning, "too long for any window")
	})
}

func TestAStepGetsTheCoresThatItNeedsToFit(t *testing.T) {
	pages := []int64{100 * second}
	for range 60 {
		pages = append(pages, 20*second)
	}
	inWorld(t, simtest.Shop(pages...), func(w *world) {
		w.top, w.limits = oneMinute, "max_readers: 8"
		if w.start("stats", fullScan+", window: night").Wait(); w.server.Table("Shop", "dbo.T1").Statistics[0].Updates != 1 {
			w.Errorf("the largest table was not updated: %+v", w.started("dbo.T1"))
		}
	})
}

func TestAWindowHasAReaderLimitOfItsOwn(t *testing.T) {
	inWorld(t, shop(nil, second, second, second, second), func(w *world) {
		w.top = `windows: {day: {timezone: UTC, from: "00:00", to: "01:00", max_readers: 2}}`
		w.expect(w.start("stats", fullScan+", window: day"), history.Succeeded, history.Counts{Done: 4})
		if most := simtest.Overlap(w, w.server.Events()); most != 2 {
			w.Errorf("%d statements at once", most)
		}
	})
}
