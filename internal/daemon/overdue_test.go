package daemon

import (
	"testing"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/state/statetest"
)

const backedUp = `
jobs:
  full: {task: backup, server: a, databases: [user, -Scratch], schedule: "0 1 * * mon"}
  logs: {task: backup, server: a, databases: [user, -Scratch], schedule: "@hourly", options: {type: log}}
`

// backUp records backups as the backup task does. Sales is in the availability group East.
func (w *world) backUp(kind string, databases ...string) {
	if w.store == nil {
		w.store = statetest.Open(w.t, w.t.TempDir())
	}
	for _, db := range databases {
		record := recovery.Record{Tag: kind, Group: map[string]string{"Sales": "East"}[db], Recorded: w.Now()}
		record.Type = chain.Type(kind)
		if err := recovery.NewCatalog(w.store).Save(recovery.Key{Instance: "SQL-a", Database: db}.PutLatest(record)); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) checkAgesAt(times ...string) {
	for _, at := range times {
		w.until(at)
		if err := tellOverdue(w, w.jobs, zerolog.Nop()); err != nil {
			w.t.Fatal(err)
		}
	}
}

func TestOverdueBackupsAreToldWhenNewAndThenDaily(t *testing.T) {
	inWorld(t, "4 00:30", backedUp, func(w *world) {
		w.ends("logs", history.RunFailed)
		w.until("4 01:00")
		w.backUp("full", "Sales", "Stock", "Scratch")
		w.backUp("log", "Sales", "Stock", "Scratch")
		w.until("4 02:00")
		w.backUp("log", "Stock")
		w.checkAgesAt("4 02:45")
		w.wantEvents()

		const sales, both = "on a, for 1 of its databases[Sales: the last log backup is 2h15m old", "for 2 of its databases"
		w.checkAgesAt("4 03:15", "4 03:30")
		w.wantEvents(sales)
		w.checkAgesAt("4 04:15", "4 12:00")
		w.downUntil("4 12:10")
		w.checkAgesAt("5 04:00")
		w.wantEvents(sales, both)
		w.checkAgesAt("5 04:15", "5 04:30")
		w.wantEvents(sales, both, both)

		// After a recovery it is news again. With no job for them, differentials are never overdue.
		w.backUp("log", "Sales", "Stock")
		w.checkAgesAt("5 04:45", "5 06:45")
		w.wantEvents(sales, both, both, both)
	})
}

func TestADatabaseThatSuccessfulRunsPassOverIsNotOverdue(t *testing.T) {
	inWorld(t, "4 00:30", backedUp, func(w *world) {
		w.backUp("full", "Dropped")
		w.backUp("log", "Dropped")
		w.checkAgesAt("4 06:30", "20 06:30")
		w.wantEvents()
	})
}

func TestAJobThatSelectsByGroupCoversItsDatabases(t *testing.T) {
	inWorld(t, "4 00:30", `jobs: {full: {task: backup, server: a, databases: "ag:East", schedule: "@daily"}}`, func(w *world) {
		w.ends("full", history.RunFailed)
		w.backUp("full", "Sales", "Stock")
		w.checkAgesAt("13 00:30")
		w.wantEvents("for 1 of its databases[Sales: the last full backup")
	})
}
