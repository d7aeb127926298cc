package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestAWrongFlagIsReportedAsJSON(t *testing.T) {
	d := newDesk(t, simtest.Shop(10), simulator.Options{})
	d.start("run", "--bad", "--json").expect(2, `"exit_code": 2`)
}

func TestBackupOfAnOfflineDatabaseFailsOnlyIfItIsNamed(t *testing.T) {
	d := newDesk(t, estate.Estate{Databases: []estate.Database{{Name: "Old", State: estate.Offline}}}, simulator.Options{})
	backup := func(databases string) *process {
		return d.start("run", "--dsn", d.server.DSN(), "--task", "backup", "--databases", databases)
	}
	backup("Ol%").expect(0, "databases  0 done, 1 skipped")
	backup("Old").expect(1, "the job names this database")
}

func TestAMistakeInTheConfigDoesNotHideTheRuns(t *testing.T) {
	d := newDesk(t, faulty(simtest.Shop(10), estate.Fault{Match: "UPDATE", Hang: true}), fast)
	const good = "state: state\nservers: {prod: {dsn: '$DSN'}}\njobs:\n  stats: {task: update-stats}\n"
	d.write("maintd.yaml", good)
	run := d.start("run", "stats")
	d.until("the run is listed", func() bool { return len(ask[inspect.Status](d, 0, "status").Runs) == 1 })

	d.write("maintd.yaml", strings.Replace(good, "state:", "stat:", 1))
	d.start("run", "--abort").expect(2, "give --state")
	d.write("maintd.yaml", good+"  other: {task: nope}")
	d.start("history").expect(0, "running", "has mistakes")
	d.start("run", "stats").expect(2, "nope")
	d.start("run", "--abort").expect(0, "aborted")
	run.expect(3)
}

func TestHistoryDoesNotShowADeadRunAsRunning(t *testing.T) {
	d := newDesk(t, faulty(simtest.Shop(10), estate.Fault{Match: "UPDATE", Hang: true}), fast)
	run := d.start("run", "--dsn", d.server.DSN(), "--task", "update-stats")
	d.until("the run is listed", func() bool { return len(ask[inspect.Status](d, 0, "status").Runs) == 1 })
	run.crash()
	d.start("history").expect(0, "interrupted")
	d.start("history", "1").expect(0, "interrupted")
}

func TestTheDatabaseOfADSNIsNoSelection(t *testing.T) {
	d := newDesk(t, simtest.Shop(10), fast)
	d.start("run", "--dsn", d.server.DSN()+"&database=Shop", "--task", "sql", "--set", "statement=PRINT 1").expect(0, "add --databases")
	d.start("history", "1").expect(0, "maintd conversations show")
}
