package updatestats

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/internal/selftest/integration"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

func succeed(t *testing.T, d *tasktest.Driver, options string) tasktest.Report {
	t.Helper()
	r := d.Run(configtest.Task(t, Definition, options))
	if r.Err != nil {
		t.Fatalf("%s: %v", options, r.Err)
	}
	return r
}

func TestEveryModifiedStatisticOnceAndNothingElse(t *testing.T) {
	for _, name := range estate.Samples() {
		t.Run(name, func(t *testing.T) {
			tasktest.Simulate(t, simtest.Sample(t, name), func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
				before := server.Databases()
				if len(succeed(t, d, "sample: full").Attempts) == 0 {
					t.Fatal("nothing was updated")
				}
				for i, db := range server.Databases() {
					for j, table := range db.Tables {
						for k, stat := range table.Statistics {
							was, want := before[i].Tables[j].Statistics[k], 0
							if was.Modified > 0 && db.State == estate.Online && !db.ReadOnly && !table.Source(&stat).Disabled {
								want = 1
							}
							if stat.Updates != want || stat.NoRecompute != was.NoRecompute || want == 1 && stat.SampledPercent != 100 {
								t.Errorf("%s.%s: %+v, want %d updates", db.Name, table.FullName(), stat, want)
							}
						}
					}
				}
				tasktest.Expect(t, succeed(t, d, "sample: full").Statements())
				if refused := tasktest.Refused(server); len(refused) > 0 {
					t.Errorf("refused: %v", refused)
				}
			})
		})
	}
}

func TestNoStatementIsRefused(t *testing.T) {
	for name, spec := range tasktest.Servers() {
		t.Run(name, func(t *testing.T) {
			tasktest.Simulate(t, tasktest.Kinds(t, spec), func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
				options := []string{"order: worst-first", "sample: resample, only_modified: false, ms_shipped: true", "sample: full, only_modified: false, lock_timeout: 5s"}
				if spec.Build == 0 {
					options = append(options, "sample: 10%, only_modified: false, persisted_sample: set", "sample: full, only_modified: false, persisted_sample: clear")
				}
				for _, o := range options {
					if n := len(succeed(t, d, "{"+o+"}").Statements()); n < 15 {
						t.Errorf("%s: only %d statements", o, n)
					}
				}
				if refused := tasktest.Refused(server); len(refused) > 0 {
					t.Errorf("refused: %v", refused)
				}
			})
		})
	}
}

// This one runs on a real server too.
func TestIntegration(t *testing.T) {
	integration.Run(t, []tasks.Definition{Definition}, "update-stats")
}

func TestSpecialTables(t *testing.T) {
	e := tasktest.Kinds(t, estate.Server{}, "View", "Partitioned", "ReadOnlyLOB", "Offline", "Closed", "Facts", "InMemory", "External", "Shipped")
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
		r := succeed(t, d, "{sample: full, scope: index}")
		tasktest.Expect(t, r.Statements(),
			"[View] ([PK]) WITH NORECOMPUTE, MAXDOP = 1",
			"[Partitioned] ([PK]) WITH RESAMPLE ON PARTITIONS (2 TO 4)",
			"[ReadOnlyLOB] ([PK]) WITH FULLSCAN",
			"[Facts] ([BTree]) WITH FULLSCAN",
			"[InMemory] ([Range], [Hash]) WITH FULLSCAN")
		tasktest.Expect(t, r.Skipped(), "Offline : filegroup [Gone] is offline", "Closed : the clustered index is disabled")
		if kept := server.Table("Shop", "dbo.View").Statistics[0]; kept.PersistedSample != 20 || kept.SampledPercent != 20 {
			t.Errorf("the persisted sample was lost: %+v", kept)
		}
	})
}

func TestMemoryOptimizedTablesAreUpdatedAfterARestart(t *testing.T) {
	e := tasktest.Kinds(t, estate.Server{}, "InMemory", "Heap")
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
		succeed(t, d, "")
		tasktest.Expect(t, succeed(t, d, "").Statements())
		server.ShiftClock(1e9)
		server.GoAway()
		server.ComeBack()
		tasktest.Expect(t, succeed(t, d, "").Statements(), "[InMemory]")
	})
}

func TestUnwritableDatabases(t *testing.T) {
	e := simtest.Shop(10)
	e.Databases = []estate.Database{{Name: "A", ReadOnly: true}, {Name: "B", State: estate.Offline}, {Name: "C", State: estate.Restoring}, {Name: "D", State: estate.Suspect}}
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
		r := d.Run(configtest.Task(t, Definition, ""))
		tasktest.Expect(t, r.Skipped(), "read-only", "offline", "restoring", "suspect")
		tasktest.Expect(t, []string{fmt.Sprint(r.Err)}, "the database is suspect")
	})
}

func TestMissingPermissionsFail(t *testing.T) {
	for want, deny := range map[string]func(*estate.Estate){
		"GRANT VIEW DEFINITION":      func(e *estate.Estate) { e.Databases[0].Access = estate.ConnectAccess },
		"tables may be hidden":       func(e *estate.Estate) { e.Databases[0].Tables[0].Access = estate.NoAccess },
		"GRANT VIEW DATABASE STATE":  func(e *estate.Estate) { e.Server.Denied = []string{"VIEW DATABASE STATE"} },
		"GRANT SELECT ON [dbo].[T1]": func(e *estate.Estate) { e.Databases[0].Tables[0].Unreadable = true },
		"GRANT ALTER ON [dbo].[T1]":  func(e *estate.Estate) { e.Databases[0].Tables[0].Access = estate.ReadAccess },
	} {
		e := simtest.Shop(10)
		deny(&e)
		tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
			tasktest.Expect(t, []string{fmt.Sprint(d.Run(configtest.Task(t, Definition, "")).Err)}, want)
		})
	}
}

func TestDroppedSincePlanning(t *testing.T) {
	e := tasktest.Kinds(t, estate.Server{}, "ComputedKey", "Letters")
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
		task, in := configtest.Task(t, Definition, "sample: full"), d.Input("Shop")
		plan, err := task.Plan(t.Context(), in)
		server.ChangeTable("Shop", "dbo.ComputedKey", func(table *estate.Table) { table.Indexes = table.Indexes[:1] })
		server.DropTable("Shop", "dbo.Letters")
		r := d.CarryOut(task, in, plan)
		if err != nil || r.Err != nil || sqlserver.Classify(r.Attempts[1].Err) != sqlserver.Vanished {
			t.Errorf("%v, %v, %v", err, r.Err, r.Attempts[1].Err)
		}
		tasktest.Expect(t, r.Skipped(), "ComputedKey Inherits: the statistic no longer exists")
		if left := server.Table("Shop", "dbo.ComputedKey").Statistics; slices.ContainsFunc(left, func(s estate.Statistic) bool { return s.Updates != 1 }) {
			t.Errorf("the others were not updated: %+v", left)
		}
	})
}

func TestSelectionAndOverrides(t *testing.T) {
	e := simtest.Shop(10_000, 10_000, 10_000, 10_000, 10_000)
	shop := &e.Databases[0]
	shop.MaxDOP, shop.Tables[2].Name, shop.Tables[3].Modified = 3, "a, b]c 100%", 0
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
		r := succeed(t, d, `
sample: full
tables: ["t%, -Shop.dbo.T5", "[a, b]]c 100%]", Nope]
indexes: [PK%, PK_T4]
overrides: [{tables: T2, sample: 50%, maxdop: 2}]`)
		tasktest.Expect(t, r.Statements(), "[T1] ([PK_T1]) WITH FULLSCAN, MAXDOP = 3", "[T2] ([PK_T2]) WITH SAMPLE 50 PERCENT, MAXDOP = 1", "[a, b]]c 100%]")
		if got := strings.Join(r.Matched, " "); !strings.Contains(got, "PK_T4") || strings.Contains(got, "Nope") {
			t.Errorf("matched %q", got)
		}
	})
}

func TestWorstFirstWeighsReads(t *testing.T) {
	e := simtest.Shop(100, 100, 100)
	tables := e.Databases[0].Tables
	tables[0].Modified, tables[2].Indexes[0].Reads = 10, 1000
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
		plan, err := configtest.Task(t, Definition, "order: Worst-First").Plan(t.Context(), d.Input("Shop"))
		if w := plan.Work; err != nil || w[0].Urgency >= w[1].Urgency || w[1].Urgency >= w[2].Urgency {
			t.Errorf("%v, %+v", err, w)
		}
	})
}

func TestQueriesDoNotGrowWithTables(t *testing.T) {
	var queries []int
	for _, tables := range []int{1, 200} {
		tasktest.Simulate(t, simtest.Shop(slices.Repeat([]int64{10}, tables)...), func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
			if plan, err := configtest.Task(t, Definition, "").Plan(t.Context(), d.Input("Shop")); err != nil || len(plan.Work) != tables {
				t.Fatal(err, len(plan.Work))
			}
			queries = append(queries, len(server.Events()))
		})
	}
	if queries[0] != queries[1] {
		t.Errorf("events for 1 and for 200 tables: %v", queries)
	}
}

func BenchmarkPlan(b *testing.B) {
	server := simtest.Start(b, simtest.Shop(slices.Repeat([]int64{10}, 100_000)...), simulator.Options{})
	task, in := configtest.Task(b, Definition, ""), tasktest.Connect(b, server.DSN(), server).Input("Shop")
	for b.Loop() {
		if _, err := task.Plan(b.Context(), in); err != nil {
			b.Fatal(err)
		}
	}
}
