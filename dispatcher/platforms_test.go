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

// azure moves the estate to Azure SQL Database, with a second database like its first.
func azure(e estate.Estate) estate.Estate {
	e.Databases[0].MaxDOP = e.Server.MaxDOP // Azure has only each database's own
	twin := e.Databases[0]
	twin.Name = "Twin"
	e.Server.Edition, e.Databases = estate.AzureDatabase, append(e.Databases, twin)
	return e
}

func TestAzureGuardsEachDatabaseThoughMasterShowsNothing(t *testing.T) {
	inWorld(t, azure(shop(nil, 100*second)), func(w *world) {
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 2)
		users := []simulator.Client{w.server.Connect("migration", "Shop"), w.server.Connect("migration", "Twin")}
		first, other := users[0].Lock("dbo.T1", simulator.SchemaChange), users[1].Lock("dbo.T1", simulator.SchemaChange)
		<-first
		if <-other; w.server.Seconds() > 32 {
			w.Errorf("a user waited %.0f s", w.server.Seconds())
		}
		users[0].Close()
		users[1].Close()
		if record := w.expect(run, history.Succeeded, history.Counts{Done: 2}); record.Cores != record.Readers {
			w.Errorf("%d cores for %d readers, of a database whose own are unknown", record.Cores, record.Readers)
		}
	})
}

func TestAzureKillsADeafStatement(t *testing.T) {
	inWorld(t, azure(shop([]estate.Fault{{Deaf: true}}, second)), func(w *world) {
		record := w.start("stats", fullScan+", time_limit: 1m").Wait()
		if record.Outcome != history.Incomplete || record.Token != "" || w.server.Seconds() > (70*time.Second).Seconds() {
			w.Errorf("after %.0f s: %+v", w.server.Seconds(), record)
		}
		w.expectClean()
	})
}

func TestHiddenDatabasesFailTheRun(t *testing.T) {
	e := shop(nil, second)
	e.Server.Denied = []string{"VIEW ANY DATABASE"}
	inWorld(t, e, func(w *world) {
		if record := w.expect(w.start("stats", fullScan), history.RunFailed, history.Counts{}); !strings.Contains(record.Detail, "VIEW ANY DATABASE") {
			w.Error(record.Detail)
		}
	})
}

func TestTheRoleIsKnownWithoutViewServerState(t *testing.T) {
	e := replicated(shop(nil, second))
	e.Server.Denied = []string{"VIEW SERVER STATE"}
	inWorld(t, e, func(w *world) {
		w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Done: 1})
		w.server.FailOver("AG", "B")
		run := w.start("stats", fullScan)
		w.expect(run, history.Succeeded, history.Counts{Skipped: 1})
		if reason := w.steps(run, history.Skipped)[0].Detail; !strings.Contains(reason, "primary") {
			w.Error(reason)
		}
	})
}

func TestABackupIsNotLeftToAPrimaryThatIsNotThere(t *testing.T) {
	inWorld(t, replicated(shop(nil, second)), func(w *world) {
		w.expect(w.start("full", "task: backup, databases: Shop"), history.Succeeded, history.Counts{Done: 1})
		w.server.FailOver("AG", "B")
		w.expect(w.start("full", "task: backup, databases: Shop"), history.Succeeded, history.Counts{Skipped: 1})
		w.server.FailOver("AG", "")
		w.expect(w.start("full", "task: backup, databases: Shop"), history.RunFailed, history.Counts{Failed: 1})
	})
}

func TestTheLoginsDefaultDatabaseDoesNotMatter(t *testing.T) {
	e := shop(nil, second)
	e.Server.DefaultDatabase, e.Databases = "Old", append(e.Databases, estate.Database{Name: "Old", State: estate.Offline})
	inWorld(t, e, func(w *world) {
		w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Done: 1, Skipped: 1})
	})
}
