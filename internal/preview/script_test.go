package preview

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state/history"
)

func table(database string, steps ...planner.PlannedStep) planner.PlannedTable {
	return planner.PlannedTable{Object: history.Object{Database: database}, Steps: steps}
}

func step(statement string) planner.PlannedStep {
	return planner.PlannedStep{Kind: "work", Statement: statement}
}

func TestAScriptEntersEachDatabaseOnceAndLeavesMeasuringOut(t *testing.T) {
	scan := step("SCAN")
	scan.Measures = true
	fromMaster := table("B", step("THREE"))
	fromMaster.FromMaster = true
	plans := Plans{{
		Warnings: []string{"a name\rDROP"},
		Tables:   []planner.PlannedTable{table("A", step("ONE")), table("C", scan), table("A", step("TWO")), fromMaster},
	}}
	script, err := plans.Script()
	if err != nil {
		t.Fatal(err)
	}
	_, afterSettings, _ := strings.Cut(script, "\nGO\n")
	const want = `-- warning: a name\rDROP
USE [A];
GO
-- work, about 0s
ONE
GO
-- work, about 0s
TWO
GO
USE [master];
GO
-- work, about 0s
THREE
GO
`
	if afterSettings != want {
		t.Errorf("got\n%s\nwant\n%s", afterSettings, want)
	}
}

func TestAScriptForAzureStaysInOneDatabase(t *testing.T) {
	plans := Plans{{Azure: true, Tables: []planner.PlannedTable{table("A", step("ONE"))}}}
	if script, err := plans.Script(); err != nil || strings.Contains(script, "USE") {
		t.Errorf("one database gives %v and\n%s", err, script)
	}
	plans[0].Tables = append(plans[0].Tables, table("B", step("TWO")))
	if script, err := plans.Script(); err == nil {
		t.Errorf("two databases give\n%s", script)
	}
}

func TestAScriptOnlyMentionsWorkForAnotherServer(t *testing.T) {
	elsewhere := table("A", step("ONE\nTWO"))
	elsewhere.Server = "spare"
	script, err := Plans{{Tables: []planner.PlannedTable{elsewhere}}}.Script()
	if _, afterSettings, _ := strings.Cut(script, "\nGO\n"); err != nil || afterSettings != "-- on spare: ONE\\nTWO\n" {
		t.Errorf("%q, %v", afterSettings, err)
	}
}
