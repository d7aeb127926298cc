package main

import (
	"testing"

	"github.com/maintd/maintd/internal/simulator"
	"github.com/maintd/maintd/internal/simulator/estate"
	"github.com/maintd/maintd/internal/simulator/simtest"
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
