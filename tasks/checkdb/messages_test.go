package checkdb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

func TestATableThatDBCCPassesOverIsNoPass(t *testing.T) {
	for name, c := range map[string]struct {
		options string
		prepare func(*estate.Estate)
	}{
		"tablock":             {"tablock: true", func(*estate.Estate) {}},
		"no sparse files":     {"checks: tables", func(e *estate.Estate) { e.Server.NoSparseFiles = true }},
		"for no known reason": {"checks: tables", func(e *estate.Estate) { e.Server.Broken = []string{estate.DBCCLocks} }},
		"volume unknown": {"checks: tables", func(e *estate.Estate) {
			e.Server.NoSparseFiles, e.Server.Denied = true, []string{"VIEW SERVER STATE"}
		}},
		"read-only filegroup": {"checks: database", func(e *estate.Estate) {
			db := &e.Databases[0]
			db.Filegroups, db.Tables[0].Indexes[0].Filegroup = []estate.Filegroup{{Name: "Old", ReadOnly: true}}, "Old"
		}},
	} {
		for _, physical := range []bool{false, true} {
			e := simtest.Shop(10)
			e.Databases[0].Tables[0].DeadlocksChecks = true
			c.prepare(&e)
			simulate(t, e, func(t *testing.T, r rig) {
				report := r.check(fmt.Sprintf("{%s, physical_only: %v}", c.options, physical))
				if sqlserver.Classify(report.Err) != sqlserver.Busy || len(report.Attempts[0].Facts) > 0 {
					t.Errorf("%s, physical %v: %v after %q", name, physical, report.Err, report.Statements())
				}
			})
		}
	}
}

func TestAPhysicalCheckAsksAgainForItsSnapshotUntilTheLockTimeout(t *testing.T) {
	for refusals, passes := range map[int]bool{3: true, 100: false} {
		e := simtest.Shop(10)
		e.Faults = []estate.Fault{{Match: "DBCC", Times: refusals, Error: 1222}}
		simulate(t, e, func(t *testing.T, r rig) {
			report := r.check("{physical_only: true, lock_timeout: 7s}")
			tasktest.Expect(t, report.Statements(), slices.Repeat([]string{"PHYSICAL_ONLY"}, min(refusals, 7)+1)...)
			if (report.Err == nil) != passes || !passes && sqlserver.Classify(report.Err) != sqlserver.Busy {
				t.Errorf("refused %d times: %v", refusals, report.Err)
			}
		})
	}
}

func TestASnapshotThatRunsOutOfSpaceIsNoCorruption(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		e := simtest.Shop(10)
		e.Server.FreeMB, e.Databases[0].SnapshotMB, e.Databases[0].Tables[0].Corrupt = 100, 200, damaged
		simulate(t, e, func(t *testing.T, r rig) {
			want, class := "could not check: DBCC's snapshot", sqlserver.Exhausted
			if damaged {
				want, class = "corruption found", sqlserver.Corrupt
			}
			err := r.check("").Err
			if !strings.HasPrefix(fmt.Sprint(err), want) || sqlserver.Classify(err) != class || r.corrupt() != damaged || !r.lastGood().IsZero() {
				t.Errorf("damaged %v: class %d: %v", damaged, sqlserver.Classify(err), err)
			}
		})
	}
}

func TestOnlyTheSnapshotsOwnErrorsAreExcused(t *testing.T) {
	var (
		noSnapshot = sqlserver.Message{Number: 1823, Text: "A database snapshot cannot be created because it failed to start."}
		sparse     = sqlserver.Message{Number: 5128, Text: `Write to sparse file 'D:\a.mdf:MSSQL_DBCC20' failed due to lack of disk space.`}
		suspect    = sqlserver.Message{Number: 926, Text: "Database 'Shop' cannot be opened. It has been marked SUSPECT by recovery."}
		ownPage    = sqlserver.Message{Number: 824, Text: "SQL Server detected a logical consistency-based I/O error: incorrect checksum. " +
			`It occurred during a read of page (1:7) in file '/data/a.mdf_MSSQL_DBCC9'.`}
		dataFile = sqlserver.Message{Number: 823, Text: `The operating system returned error 23 during a read in file 'D:\a.mdf'.`}
	)
	for _, c := range []struct {
		all     []sqlserver.Message
		damaged bool
	}{
		{[]sqlserver.Message{noSnapshot, sparse, suspect}, false},
		{[]sqlserver.Message{ownPage}, true},
		{[]sqlserver.Message{noSnapshot, dataFile}, true},
		{[]sqlserver.Message{sparse, dataFile}, true},
		{[]sqlserver.Message{suspect}, true},
	} {
		var texts []string
		for _, m := range c.all {
			texts = append(texts, m.Text)
		}
		if evidence := damage(texts, &sqlserver.Error{All: c.all}); (evidence != "") != c.damaged {
			t.Errorf("%v: %q", c.all, evidence)
		}
	}
	if evidence := damage([]string{ownPage.Text}, sqlserver.ErrLost); evidence == "" {
		t.Error("a bad page without its number is not damage")
	}
}

func TestTheFalseErrorInAContainedGroupsMasterIsNoCorruption(t *testing.T) {
	const page10 = "Page (1:10) in database ID 5 is allocated in the SGAM (1:3) and PFS (1:1), but was not allocated in any IAM."
	for _, damaged := range []bool{false, true} {
		e := tasktest.OnReplicaB(simtest.Shop(10), "B")
		e.Databases[0].Name, e.Databases[0].Tables[0].Corrupt = "AG_master", damaged
		simulate(t, e, func(t *testing.T, r rig) {
			for _, options := range []string{"", "checks: split", "physical_only: true"} {
				err := r.Run(configtest.Task(t, Definition, options), "AG_master").Err
				if (err != nil) != damaged || (sqlserver.Classify(err) == sqlserver.Corrupt) != damaged {
					t.Errorf("damaged %v, %s: %v", damaged, options, err)
				}
			}
		})
	}
	for _, c := range []struct {
		db      tasks.Database
		text    string
		damaged bool
	}{
		{tasks.Database{Name: "AG_master", Replicated: true}, page10, false}, // the group's name is hidden
		{tasks.Database{Name: "AG_master", Replicated: true, Group: "AG"}, strings.Replace(page10, "1:10", "1:11", 1), true},
		{tasks.Database{Name: "Item_master", Replicated: true, Group: "AG"}, page10, true},
		{tasks.Database{Name: "AG_master"}, page10, true},
	} {
		for _, err := range []error{&sqlserver.Error{All: []sqlserver.Message{{Number: 8906, Text: c.text}}}, context.Canceled} {
			if evidence := damage(withoutFalseError(c.db, []string{c.text}, err)); (evidence != "") != c.damaged {
				t.Errorf("%+v, %v: %q", c.db, err, evidence)
			}
		}
	}
}

func TestACatalogThatDBCCLeavesOutUnaskedIsNoPass(t *testing.T) {
	e := simtest.Shop(10)
	e.Server.NoSparseFiles = true
	simulate(t, e, func(t *testing.T, r rig) {
		if err := r.check("").Err; !strings.Contains(fmt.Sprint(err), withoutCatalog) || !r.lastGood().IsZero() || r.corrupt() {
			t.Errorf("%v; last good check %v", err, r.lastGood())
		}
		if err := r.check("tablock: true").Err; err != nil {
			t.Errorf("with tablock: %v", err)
		}
		if err := r.Run(configtest.Task(t, Definition, ""), "tempdb").Err; err != nil {
			t.Errorf("tempdb: %v", err)
		}
	})
}

func TestRoutineMessagesReachNeitherHistoryNorTheCap(t *testing.T) {
	// CHECKALLOC says six things of each table.
	for options, tables := range map[string]int{"": 10, "checks: allocation": 17_000} {
		simulate(t, simtest.Shop(slices.Repeat([]int64{1}, tables)...), func(t *testing.T, r rig) {
			report := r.check(options)
			if report.Err != nil {
				t.Fatal(report.Err)
			}
			tasktest.Expect(t, strings.Split(report.Attempts[0].Output, "\n"), "found 0 allocation errors and 0 consistency errors")
		})
	}
}

func TestMessagesThatWereCutAreNoPass(t *testing.T) {
	if leftUnchecked([]string{"something", sqlserver.MessagesCut}, check{}, "Shop") == nil {
		t.Error("it passed")
	}
}

func TestLongOutputKeepsItsStartAndItsVerdict(t *testing.T) {
	messages := slices.Concat([]string{"first"}, slices.Repeat([]string{"Table error"}, 5000), []string{"verdict"})
	lines := strings.Split(output(messages), "\n")
	if len(lines) != 1001 || lines[0] != "first" || lines[1000] != "verdict" {
		t.Errorf("%d lines, from %q to %q", len(lines), lines[0], lines[len(lines)-1])
	}
}
