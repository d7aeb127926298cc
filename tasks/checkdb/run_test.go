package checkdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// rig is a simulator on a fake clock, and a way to check its database Shop.
type rig struct {
	*tasktest.Driver
	t      *testing.T
	server *simulator.Server
}

func simulate(t *testing.T, e estate.Estate, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := simtest.Start(t, e, simulator.Options{})
		test(t, rig{tasktest.Connect(t, server.DSN(), server), t, server})
	})
}

func (r rig) check(options string) tasktest.Report {
	r.t.Helper()
	return r.Run(configtest.Task(r.t, Definition, options), "Shop")
}

// night carries out the most urgent pieces of work, and names them.
func (r rig) night(options string, pieces int) (done []string) {
	r.t.Helper()
	time.Sleep(24 * time.Hour)
	task := configtest.Task(r.t, Definition, options)
	plan, err := task.Plan(r.t.Context(), r.Input("Shop"))
	if err != nil {
		r.t.Fatal(err)
	}
	slices.SortFunc(plan.Work, func(a, b tasks.Work) int { return cmp.Compare(b.Urgency, a.Urgency) })
	for _, work := range plan.Work[:pieces] {
		time.Sleep(time.Minute)
		if err := r.CarryOut(task, r.Input("Shop"), tasks.Plan{Work: []tasks.Work{work}}).Err; err != nil {
			r.t.Fatal(err)
		}
		done = append(done, cmp.Or(work.Table, "database"))
	}
	return done
}

func (r rig) corrupt() bool {
	facts, _ := r.Base.Memory.Recall("", "Shop", tasks.Corruption)
	return len(facts) > 0
}

func (r rig) lastGood() time.Time {
	r.t.Helper()
	at, err := LastGood(r.Base.Memory, r.server.Name(), "Shop")
	if err != nil {
		r.t.Fatal(err)
	}
	return at
}

func TestEveryOptionOnEveryPlatform(t *testing.T) {
	for _, server := range []estate.Server{{Version: 2016, Edition: estate.Express}, {Version: 2025}, {Edition: estate.AzureInstance}} {
		e := simtest.Shop(10)
		e.Server = server
		simulate(t, e, func(t *testing.T, r rig) {
			for _, checks := range []string{"database", "[split, filegroups]"} {
				for _, depth := range []string{"physical_only: true", "data_purity: true, extended_checks: true"} {
					for _, more := range []string{"maxdop: 2", "no_index: true, tablock: true, lock_timeout: 1m"} {
						options := fmt.Sprintf("{checks: %s, %s, %s}", checks, depth, more)
						if report := r.check(options); report.Err != nil || len(report.Attempts) == 0 {
							t.Errorf("%+v, %s: %v", server, options, report.Err)
						}
					}
				}
			}
		})
	}
}

func TestAwkwardNames(t *testing.T) {
	simulate(t, simtest.Sample(t, "awkward"), func(t *testing.T, r rig) {
		for _, options := range []string{"", "checks: split"} {
			if report := r.Run(configtest.Task(t, Definition, options)); report.Err != nil || len(report.Skips) == 0 {
				t.Errorf("%s: %v, skips %v", options, report.Err, report.Skips)
			}
		}
		checked := map[string]bool{}
		for _, e := range simtest.Ended(r.server) {
			checked[e.Database+"/"+e.Object] = e.Outcome == "ok"
		}
		for _, db := range r.server.Databases() {
			for _, table := range db.Tables {
				if db.State == estate.Online && !table.Base().Disabled && (!checked[db.Name+"/"] || !checked[db.Name+"/"+table.FullName()]) {
					t.Errorf("%s in %s was not checked", table.FullName(), db.Name)
				}
			}
		}
	})
}

func TestCorruptionStandsUntilAWholeCheckAsThoroughPasses(t *testing.T) {
	e := simtest.Shop(10, 10)
	e.Databases[0].Tables[0].Inconsistent = true
	simulate(t, e, func(t *testing.T, r rig) {
		report := r.check("{checks: split, extended_checks: true}")
		if found := report.Attempts[0]; sqlserver.Classify(found.Err) != sqlserver.Corrupt || !strings.Contains(found.Output, "matching index row") ||
			len(report.Attempts) != 4 || !r.corrupt() || !r.lastGood().IsZero() {
			t.Fatalf("%v; output %q", report.Err, found.Output)
		}
		if report := r.check("physical_only: true"); report.Err != nil || !r.corrupt() || len(report.Warnings) != 1 {
			t.Fatalf("a check that cannot see the damage: %v, %v", report.Err, report.Warnings)
		}
		r.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = false })
		for _, weaker := range []string{"", "{checks: split, extended_checks: true}",
			"{extended_checks: true, no_index: true}", "{extended_checks: true, tablock: true}"} {
			if report := r.check(weaker); report.Err != nil || !r.corrupt() {
				t.Errorf("%s: %v, corrupt %v", weaker, report.Err, r.corrupt())
			}
		}
		if report := r.check("{extended_checks: true, data_purity: true}"); report.Err != nil || r.corrupt() || len(report.Warnings) > 0 {
			t.Errorf("%v, corrupt %v, %v", report.Err, r.corrupt(), report.Warnings)
		}
	})
}

func TestCorruptionReportedBeforeAnInterruptionIsKept(t *testing.T) {
	for _, how := range []string{"cancel", "drop", "kill"} {
		for _, damaged := range []bool{true, false} {
			e := simtest.Shop(10, 100_000_000)
			e.Databases[0].Tables[0].Corrupt = damaged
			simulate(t, e, func(t *testing.T, r rig) {
				task, in := configtest.Task(t, Definition, ""), r.Input("Shop")
				plan, _ := task.Plan(t.Context(), in)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(time.Minute, map[string]func(){"cancel": cancel, "drop": r.server.DropConnections,
					"kill": func() { r.server.Kill(simtest.AwaitStarts(t, r.server, 1).SPID) }}[how])
				a := r.Step(ctx, task, in, plan.Work[0], plan.Work[0].Steps[0])
				if a.Err == nil || (sqlserver.Classify(a.Err) == sqlserver.Corrupt) != damaged || r.corrupt() != damaged || strings.Contains(a.Output, "Table error") != damaged {
					t.Errorf("%s, damaged %v: %v; output %q", how, damaged, a.Err, a.Output)
				}
			})
		}
	}
}

func TestCouldNotCheck(t *testing.T) {
	fault := func(number int) func(rig) {
		return func(r rig) { r.server.AddFault(estate.Fault{Match: "DBCC", Error: number}) }
	}
	access := func(level estate.Access) func(rig) {
		return func(r rig) { r.server.ChangeDatabase("Shop", func(d *estate.Database) { d.Access = level }) }
	}
	for name, c := range map[string]struct {
		options string
		prepare func(rig)
		class   sqlserver.Class
		want    string
	}{
		"no snapshot":      {"", fault(1823), sqlserver.Permanent, "1823"},
		"tempdb full":      {"", fault(8921), sqlserver.Permanent, "8921"},
		"silent deadlock":  {"tablock: true", fault(5231), sqlserver.Busy, "deadlock"},
		"not gone at all":  {"checks: tables", fault(2501), sqlserver.Permanent, "2501"},
		"not an owner":     {"", access(estate.ReadAccess), sqlserver.Permanent, "db_owner"},
		"tables hidden":    {"checks: tables", access(estate.ConnectAccess), sqlserver.Permanent, "VIEW DEFINITION"},
		"whole and hidden": {"", access(estate.ConnectAccess), sqlserver.Permanent, "db_owner"},
		"locked":           {"tablock: true", func(r rig) { r.server.Connect("app", "Shop").Lock("dbo.T1", simulator.Exclusive) }, sqlserver.Busy, "5245"},
	} {
		simulate(t, simtest.Shop(10), func(t *testing.T, r rig) {
			c.prepare(r)
			err := r.check(c.options).Err
			if err == nil || !strings.HasPrefix(err.Error(), "could not check") || !strings.Contains(err.Error(), c.want) ||
				sqlserver.Classify(err) != c.class || r.corrupt() || !r.lastGood().IsZero() {
				t.Errorf("%s: class %d: %v", name, sqlserver.Classify(err), err)
			}
		})
	}
}

func TestADroppedTableIsASkip(t *testing.T) {
	e := simtest.Shop(10)
	e.Faults = []estate.Fault{{Match: "CHECKTABLE", Vanish: true}}
	simulate(t, e, func(t *testing.T, r rig) {
		if report := r.check("checks: tables"); report.Err != nil || sqlserver.Classify(report.Attempts[0].Err) != sqlserver.Vanished {
			t.Errorf("%+v", report)
		}
	})
}

func TestASplitCheckCoversADatabaseOverSeveralNights(t *testing.T) {
	simulate(t, simtest.Shop(10, 30, 20, 5), func(t *testing.T, r rig) {
		expect := func(options string, want ...string) {
			t.Helper()
			if got := r.night(options, len(want)); !slices.Equal(got, want) {
				t.Fatalf("checked %v, not %v", got, want)
			}
		}
		const split = "checks: split"
		firstNight := time.Now().Add(24*time.Hour + time.Minute)
		expect(split, "database", "T2")
		expect(split, "T3", "T1")
		if !r.lastGood().IsZero() {
			t.Fatal("complete, though T4 was never checked")
		}
		expect(split, "T4")
		if got := r.lastGood(); got.Sub(firstNight).Abs() > time.Second {
			t.Fatalf("good since %v, not %v", got, firstNight)
		}

		// A quicker job has an order of its own, and a dropped table holds nothing back.
		expect("{checks: tables, physical_only: true}", "T2", "T3")
		r.server.DropTable("Shop", "dbo.T3")
		expect(split, "database", "T2", "T1")
		if age := time.Since(r.lastGood()); age < 48*time.Hour || age > 49*time.Hour {
			t.Errorf("good since %v ago, not since T4's night", age)
		}
		if parts, _ := r.Base.Memory.Recall("", "", partChecked); len(parts) != 7 {
			t.Errorf("%d parts are remembered", len(parts))
		}
		if r.check(""); time.Since(r.lastGood()) > time.Minute {
			t.Error("a whole check did not count")
		}
	})
}

func TestANewTableDoesNotUndoACompletedRound(t *testing.T) {
	simulate(t, simtest.Shop(10, 10), func(t *testing.T, r rig) {
		hide := func(hidden bool) {
			r.server.ChangeTable("Shop", "dbo.T2", func(t *estate.Table) { t.External = hidden })
		}
		hide(true)
		r.check("checks: split")
		before := r.lastGood()
		hide(false)
		r.night("checks: [catalog, allocation]", 1)
		if before.IsZero() || !r.lastGood().Equal(before) {
			t.Errorf("good since %v, then %v", before, r.lastGood())
		}
	})
}

func TestAnOfflineFilegroupIsNoGoodCheck(t *testing.T) {
	e := simtest.Shop(10, 10)
	db := &e.Databases[0]
	db.Filegroups, db.Tables[0].Indexes[0].Filegroup, db.Tables[0].Corrupt = []estate.Filegroup{{Name: "Old"}}, "Old", true
	simulate(t, e, func(t *testing.T, r rig) {
		r.check("")
		r.server.ChangeDatabase("Shop", func(d *estate.Database) { d.Filegroups[0].Offline = true })
		if report := r.check(""); report.Err != nil || len(report.Skips) != 1 || !r.corrupt() || !r.lastGood().IsZero() {
			t.Errorf("%v, skips %v, corrupt %v", report.Err, report.Skips, r.corrupt())
		}
	})
}

func TestAnUnreadableSecondaryIsCheckedWhole(t *testing.T) {
	e := tasktest.OnReplicaB(simtest.Shop(10), "A")
	e.Databases[0].Tables[0].Corrupt = true
	simulate(t, e, func(t *testing.T, r rig) {
		if err := r.check("checks: split").Err; sqlserver.Classify(err) != sqlserver.Unavailable {
			t.Errorf("split: %v", err)
		}
		if err := r.check("replicas: secondary").Err; sqlserver.Classify(err) != sqlserver.Corrupt {
			t.Errorf("whole: %v", err)
		}
	})
}

func TestASessionPutIntoEnglishIsNotReused(t *testing.T) {
	e := simtest.Shop(10)
	e.Server.LanguageID = 1
	simulate(t, e, func(t *testing.T, r rig) {
		report := r.check("")
		synctest.Wait()
		asked := slices.ContainsFunc(r.server.Events(), func(e simulator.Event) bool { return e.SQL == "SET LANGUAGE us_english" })
		if report.Err != nil || !asked || len(r.server.Sessions()) > 0 {
			t.Errorf("%v, asked %v, sessions %v", report.Err, asked, r.server.Sessions())
		}
	})
}

func TestOnlyAReplicaWithARoleLeavesTheCheckToAnother(t *testing.T) {
	for _, denied := range [][]string{nil, {"VIEW SERVER STATE"}} {
		e := tasktest.OnReplicaB(simtest.Shop(10), "")
		e.Server.Denied = denied
		simulate(t, e, func(t *testing.T, r rig) {
			for _, replicas := range []string{"all", "primary", "secondary", "preferred-backup"} {
				if err := r.check("replicas: " + replicas).Err; sqlserver.Classify(err) != sqlserver.Away {
					t.Errorf("resolving, with replicas: %s: %v", replicas, err)
				}
			}
			resolving, task := r.Input("Shop"), configtest.Task(t, Definition, "replicas: primary")
			for primary, checks := range map[string]int{"A": 0, "B": 1} {
				r.server.FailOver("AG", primary)
				plan, err := task.Plan(t.Context(), resolving)
				if err != nil || len(plan.Work) != checks || r.CarryOut(task, r.Input("Shop"), plan).Err != nil {
					t.Errorf("once %s is the primary: %+v, %v", primary, plan, err)
				}
			}
		})
	}
}

func TestACatalogThatASecondaryCannotCheckFailsTheRun(t *testing.T) {
	e := tasktest.OnReplicaB(simtest.Shop(10), "A")
	e.Server.Groups[0].Replicas[1].Readable = true
	simulate(t, e, func(t *testing.T, r rig) {
		tasktest.Expect(t, []string{fmt.Sprint(r.check("checks: split").Err)}, "could not check the catalog")
		if err := r.check("checks: [allocation, tables]").Err; err != nil {
			t.Error(err)
		}
	})
}
