package dispatcher_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/history"
	"github.com/maintd/maintd/internal/simulator"
	"github.com/maintd/maintd/internal/simulator/estate"
	"github.com/maintd/maintd/internal/simulator/simtest"
)

const (
	fullBackup = "task: backup, databases: [user]"
	logBackup  = "task: backup, options: {type: log}"
)

// twoShops has Shop, whose full backup takes 100 s, and a small Kiosk.
func twoShops() estate.Estate {
	e := shop(nil, 150*second)
	e.Databases = append(e.Databases, estate.Database{Name: "Kiosk"})
	return e
}

func TestLogBackupsStartOnTimeWhateverElseGoesOn(t *testing.T) {
	inWorld(t, twoShops(), func(w *world) {
		w.limits = "max_readers: 1, max_backups: 1"
		w.expect(w.start("full", fullBackup), history.Succeeded, history.Counts{Done: 2})
		full, stats := w.start("full", fullBackup), w.start("stats", fullScan)
		w.pass(30 * time.Second)
		if percent := full.Progress().Readers[0].Percent; percent < 25 || percent > 35 {
			w.Errorf("the full backup is %.0f%% done", percent)
		}
		pressures["transaction log"](w, 1)
		w.must(w.Pause(dispatcher.Pause{}))
		w.must(w.broker.Disable(w.server.Name()+"/maintenance", "test"))
		due := w.server.Seconds()
		w.expect(w.start("logs", logBackup), history.Succeeded, history.Counts{Done: 2})
		if starts := w.started(""); starts[len(starts)-1].T > due+0.1 {
			w.Errorf("due at %.1f s: %+v", due, starts)
		}
		w.must(w.Resume("", ""))
		w.expect(full, history.Succeeded, history.Counts{Done: 2})
		w.expect(stats, history.Succeeded, history.Counts{Done: 1})
	})
}

func TestABackupJobOverlapsItselfOnlyInOtherDatabases(t *testing.T) {
	inWorld(t, twoShops(), func(w *world) {
		req := dispatcher.Request{Job: w.jobs("full", fullBackup)[0], Trigger: dispatcher.Scheduled}
		slow := w.startAs(req)
		w.pass(30 * time.Second)
		next := w.startAs(req)
		w.expect(next, history.Incomplete, history.Counts{Done: 1, Deferred: 1})
		if left := w.steps(next, history.Deferred)[0]; left.Database != "Shop" || !strings.Contains(left.Detail, "still at work") {
			w.Errorf("%+v", left)
		}
		req.Trigger = dispatcher.Manual
		if _, err := w.Start(req); !errors.Is(err, dispatcher.ErrAlreadyRunning) {
			w.Errorf("by hand: %v", err)
		}
		w.expect(slow, history.Succeeded, history.Counts{Done: 2})
		w.expectClean()
	})
}

func TestABackupOutlastsItsWindowAndIsVerified(t *testing.T) {
	inWorld(t, twoShops(), func(w *world) {
		w.top = oneMinute
		w.expect(w.start("full", fullBackup+", window: night, options: {verify: true}"), history.Succeeded, history.Counts{Done: 2})
		if ended := simtest.Ended(w.server); ended[len(ended)-1].Kind != simulator.Verify || ended[len(ended)-1].T < 200 {
			w.Errorf("%+v", ended)
		}
	})
}

func TestALogBackupWithoutAChainTakesAFullBackupReader(t *testing.T) {
	inWorld(t, twoShops(), func(w *world) {
		w.limits = "max_backups: 1"
		w.expect(w.start("logs", logBackup), history.Succeeded, history.Counts{Done: 2})
		if most := simtest.Overlap(w, w.server.Events()); most != 1 || !strings.HasPrefix(w.started("")[0].SQL, "BACKUP DATABASE") {
			w.Errorf("%d at once: %+v", most, w.started(""))
		}
	})
}

func TestAnInterruptedBackupLeavesNoPartialFile(t *testing.T) {
	for name, c := range map[string]struct {
		disturb func(*world, *dispatcher.Run)
		outcome history.RunOutcome
		files   int
	}{
		"aborted":         {func(_ *world, run *dispatcher.Run) { run.Abort(false) }, history.RunAborted, 1},
		"connection lost": {func(w *world, _ *dispatcher.Run) { w.server.DropConnections() }, history.Succeeded, 2},
	} {
		inWorld(t, twoShops(), func(w *world) {
			run := w.start("full", fullBackup)
			w.pass(30 * time.Second)
			c.disturb(w, run)
			record, files := run.Wait(), w.server.Files()
			if record.Outcome != c.outcome || len(files) != c.files || slices.ContainsFunc(files, func(f simulator.File) bool { return f.Backups != 1 }) {
				w.Errorf("%s: %s (%s) with %+v", name, record.Outcome, record.Detail, files)
			}
		})
	}
}
