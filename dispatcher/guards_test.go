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

func TestAStepThatBlocksAUserIsCancelledAndTriedLater(t *testing.T) {
	inWorld(t, shop(nil, 100*second), func(w *world) {
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		user := w.server.Connect("migration", "Shop")
		granted := user.Lock("dbo.T1", simulator.SchemaChange)
		if w.pass(10 * time.Second); run.Progress().Readers[0].Blocking != user.ID() {
			w.Errorf("%+v", run.Progress().Readers)
		}
		if <-granted; w.server.Seconds() < 30 || w.server.Seconds() > 32 {
			w.Errorf("the user waited %.0f s", w.server.Seconds())
		}
		if w.pass(10 * time.Second); run.Progress().Readers[0].BlockedBy != user.ID() {
			w.Errorf("%+v", run.Progress().Readers)
		}
		user.Close()
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		w.expectEvent(run, history.Retried, "it blocked session")
	})
}

// replicated puts the estate's database into an availability group whose primary is this server.
func replicated(e estate.Estate) estate.Estate {
	e.Server.Name, e.Databases[0].Group = "A", "AG"
	e.Server.Groups = []estate.Group{{Name: "AG", Primary: "A", Replicas: []estate.Replica{{Name: "A"}, {Name: "B"}}}}
	return e
}

// pressures put a database under pressure, or take it off.
var pressures = map[string]func(w *world, on int64){
	"transaction log": func(w *world, on int64) {
		w.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogMaxMB, db.LogUsedPercent = db.LogMB, float64(95*on) })
	},
	"send queue": func(w *world, on int64) {
		w.server.Change(func(s *estate.Server) { s.Groups[0].Replicas[1].SendQueueKB = on << 30 })
	},
	"redo queue": func(w *world, on int64) {
		w.server.Change(func(s *estate.Server) { s.Groups[0].Replicas[1].RedoQueueKB = on << 30 })
	},
}

func TestLogAndReplicaGuardsHoldStepsBack(t *testing.T) {
	for name, press := range pressures {
		inWorld(t, replicated(shop(nil, second, second)), func(w *world) {
			press(w, 1)
			run := w.start("stats", fullScan)
			w.pass(time.Minute)
			if held := run.Progress().Held; len(w.started("")) > 0 || len(held) != 1 || !strings.Contains(held[0], name) {
				w.Errorf("%s: %d statements started, held by %q", name, len(w.started("")), held)
			}
			press(w, 0)
			w.expect(run, history.Succeeded, history.Counts{Done: 2})
			w.expectEvent(run, history.Held, name)
			w.expectEvent(run, history.Released, name)
		})
	}
}

func TestTheRoleIsCheckedBeforeEachStep(t *testing.T) {
	inWorld(t, replicated(shop(nil, 3*second, 2*second, second)), func(w *world) {
		w.limits = "max_readers: 1"
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 2)
		w.server.FailOver("AG", "B")
		w.expect(run, history.Incomplete, history.Counts{Done: 1, Deferred: 2})
		w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Skipped: 1})
		if sent := len(w.started("")); sent != 2 {
			w.Errorf("%d statements were sent", sent)
		}
	})
}
