package reindex

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/internal/selftest/integration"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// rig is a simulator and a driver on it.
type rig struct {
	*testing.T
	*tasktest.Driver
	server *simulator.Server
}

func simulate(t *testing.T, e estate.Estate, test func(rig)) {
	t.Helper()
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, server *simulator.Server) { test(rig{t, d, server}) })
}

func kinds(t *testing.T, names ...string) estate.Estate {
	return tasktest.Kinds(t, estate.Server{}, names...)
}

func (r rig) task(options string) tasks.Task { return configtest.Task(r, Definition, "{"+options+"}") }

func (r rig) succeed(options string) tasktest.Report {
	r.Helper()
	report := r.Driver.Run(r.task(options))
	if report.Err != nil {
		r.Fatalf("%s: %v", options, report.Err)
	}
	return report
}

func (r rig) plan(task tasks.Task) tasks.Plan {
	r.Helper()
	plan, err := task.Plan(r.Context(), r.Input("Shop"))
	if err != nil {
		r.Fatal(err)
	}
	return plan
}

// measured is the first table's work once its measurement has run.
func (r rig) measured(task tasks.Task) tasks.Work {
	r.Helper()
	work := r.plan(task).Work[0]
	measurement := r.Step(r.Context(), task, r.Input("Shop"), work, work.Steps[0])
	if measurement.Err != nil {
		r.Fatal(measurement.Err)
	}
	work.Steps = measurement.Next
	return work
}

func (r rig) carryOut(task tasks.Task, work tasks.Work) tasktest.Report {
	r.Helper()
	report := r.CarryOut(task, r.Input("Shop"), tasks.Plan{Work: []tasks.Work{work}})
	if report.Err != nil {
		r.Fatal(report.Err)
	}
	return report
}

func (r rig) expect(lines []string, texts ...string) {
	r.Helper()
	tasktest.Expect(r, lines, texts...)
}

func (r rig) facts(kind string) int {
	facts, _ := r.Base.Memory.Recall("", "", kind)
	return len(facts)
}

func (r rig) forget(kind string) {
	facts, _ := r.Base.Memory.Recall("", "", kind)
	for _, fact := range facts {
		fact.Value = nil
		_ = r.Base.Memory.Record(fact)
	}
}

func (r rig) noneRefused() {
	r.Helper()
	if refused := tasktest.Refused(r.server); len(refused) > 0 {
		r.Errorf("refused: %+v", refused)
	}
}

// changes lists a run's statements without its scans.
func changes(report tasktest.Report) []string {
	return slices.DeleteFunc(report.Statements(), func(s string) bool { return strings.HasPrefix(s, "SELECT") })
}

func TestNoStatementIsRefused(t *testing.T) {
	const (
		online  = "heaps: true, columnstore: [rebuild-online, rebuild-offline, reorganize], medium: [rebuild-online, rebuild-offline], high: [rebuild-online, rebuild-offline], "
		offline = "heaps: true, columnstore: rebuild-offline, high: rebuild-offline, "
		shape   = "fill_factor: 90, pad_index: on, "
	)
	options := []string{
		"statistics: true, lob_compaction: false, compress_all_row_groups: true, measure: density, medium_density: 97, high_density: 90",
		online + shape + "resumable: always, data_compression: page, abort_after_wait: blockers",
		online + "partition_level: false, sort_in_tempdb: true, low_priority_wait: 0, data_compression: columnstore-archive",
		offline + shape + "sort_in_tempdb: true, data_compression: row, ms_shipped: true",
	}
	for name, spec := range tasktest.Servers() {
		for i, o := range options {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				simulate(t, tasktest.Kinds(t, spec), func(r rig) {
					if n := len(changes(r.succeed(o))); n < 15 {
						r.Errorf("only %d statements", n)
					}
					r.noneRefused()
					for _, table := range []string{"dbo.Plain", "dbo.HeapWithDisabled", "dbo.Closed"} {
						if !slices.ContainsFunc(r.server.Table("Shop", table).Indexes, func(i estate.Index) bool { return i.Disabled }) {
							r.Errorf("the disabled index of %s was enabled", table)
						}
					}
				})
			})
		}
	}
}

func TestASecondRunScansNothingAndChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		estate  estate.Estate
		options string
	}{
		"awkward":        {simtest.Sample(t, "awkward"), ""},
		"adventureworks": {simtest.Sample(t, "adventureworks"), ""},
		"every kind":     {kinds(t), "heaps: true, statistics: true, resumable: always"},
		"standard":       {tasktest.Kinds(t, estate.Server{Edition: estate.Standard}), "measure: density, medium_density: 97, partition_level: false"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.estate, func(r rig) {
				first := r.succeed(c.options)
				if len(changes(first)) < 10 || slices.ContainsFunc(first.Statements(), func(s string) bool { return strings.Contains(s, "ONLINE = OFF") }) {
					r.Errorf("the first run: %q", changes(first))
				}
				r.expect(r.succeed(c.options).Statements())
				r.noneRefused()
			})
		})
	}
}

func TestWhatIsScannedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		happens func(rig)
		options string
		scans   int
	}{
		"a write":            {func(r rig) { r.server.Write("Shop", "dbo.T1", 1) }, "", 1},
		"a restart":          {func(r rig) { r.server.GoAway(); r.server.ComeBack() }, "", 2},
		"age":                {func(r rig) { r.Base.Now = time.Now().AddDate(0, 0, 31) }, "", 2},
		"auto close":         {func(r rig) { r.server.ChangeDatabase("Shop", func(db *estate.Database) { db.AutoClose = true }) }, "", 2},
		"no server state":    {func(r rig) { r.server.Change(func(s *estate.Server) { s.Denied = []string{"VIEW SERVER STATE"} }) }, "", 2},
		"another measure":    {func(rig) {}, "measure: density", 1},
		"an uncounted write": {func(r rig) { r.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Write(1) }) }, "", 1},
		"an uncounted write and an update of statistics": {func(r rig) {
			r.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Statistics[0].Updated = time.Now().Add(time.Hour) })
		}, "", 1},
		"state without marks": {func(r rig) { r.forget(modificationsFact); r.forget(fileSizeFact) }, "", 0},
		"another's rebuild":   {func(r rig) { r.changeIndex("dbo.T2", 0, func(i *estate.Index) { i.Rebuilds++ }) }, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			e := simtest.Shop(2000, 2000)
			e.Databases[0].Tables[1].Indexes[0].Fragmentation = 1
			simulate(t, e, func(r rig) {
				r.succeed("")
				c.happens(r)
				r.expect(r.succeed(c.options).Statements(), slices.Repeat([]string{"dm_db_index_physical_stats"}, c.scans)...)
			})
		})
	}
}

func TestAShrinkIsNoticed(t *testing.T) {
	simulate(t, simtest.Shop(2000, 2000), func(r rig) {
		r.succeed("")
		r.server.DropTable("Shop", "dbo.T2")
		r.expect(r.succeed("").Statements())
		r.server.Shrink("Shop")
		r.expect(changes(r.succeed("")), "REBUILD")
		r.expect(r.succeed("").Statements())
	})
}

func (r rig) changeIndex(table string, at int, edit func(*estate.Index)) {
	r.server.ChangeTable("Shop", table, func(t *estate.Table) { edit(&t.Indexes[at]) })
}

func TestMeasuredButNotReachedNeedsNoScan(t *testing.T) {
	simulate(t, simtest.Shop(2000), func(r rig) {
		r.measured(r.task(""))
		report := r.succeed("")
		r.expect(report.Statements(), "REBUILD")
		r.expect([]string{report.Attempts[0].Step.Reason}, "fragmentation 50.0%, 2000 pages")
	})
}

func TestDroppedIndexesAreForgotten(t *testing.T) {
	simulate(t, kinds(t, "Letters", "View", "Documents"), func(r rig) {
		r.succeed("")
		before := r.facts(measuredFact)
		r.forget(modificationsFact) // or the other indexes of those tables would be forgotten too
		r.server.DropTable("Shop", "dbo.View")
		r.server.ChangeTable("Shop", "dbo.Letters", func(t *estate.Table) { t.Indexes = t.Indexes[:1] })
		r.server.ChangeTable("Shop", "dbo.Documents", func(t *estate.Table) { t.Indexes = t.Indexes[:2] })
		r.succeed("tables: -%")
		if after := r.facts(measuredFact); before != 5 || after != 2 {
			r.Errorf("%d facts, then %d", before, after)
		}
	})
}

func TestChangedSincePlanning(t *testing.T) {
	for want, change := range map[string]func(rig){
		"the index no longer exists": func(r rig) {
			r.server.ChangeTable("Shop", "dbo.Heap", func(t *estate.Table) { t.Indexes = t.Indexes[:1] })
		},
		"the table no longer exists": func(r rig) { r.server.DropTable("Shop", "dbo.Heap") },
		"the index is disabled":      func(r rig) { r.changeIndex("dbo.Heap", 1, func(i *estate.Index) { i.Disabled = true }) },
	} {
		for _, afterMeasuring := range []bool{false, true} {
			simulate(t, kinds(t, "Heap"), func(r rig) {
				task := r.task("")
				work := r.plan(task).Work[0]
				if afterMeasuring {
					work = r.measured(task)
				}
				change(r)
				report := r.carryOut(task, work)
				r.expect(changes(report))
				r.expect(report.Skipped(), "Heap IX: "+want)
			})
		}
	}
}

func TestATableThatVanishesUnderTheStatementIsNoFailure(t *testing.T) {
	e := simtest.Shop(2000, 2000)
	e.Faults = []estate.Fault{{Match: "[T1] REBUILD", Vanish: true}}
	simulate(t, e, func(r rig) {
		if report := r.succeed(""); sqlserver.Classify(report.Attempts[1].Err) != sqlserver.Vanished || report.Attempts[3].Err != nil {
			r.Errorf("%+v", report.Attempts)
		}
	})
}

func TestMissingPermissionsFail(t *testing.T) {
	for want, deny := range map[string]func(*estate.Database){
		"GRANT VIEW DEFINITION":     func(db *estate.Database) { db.Access = estate.ConnectAccess },
		"GRANT ALTER ON [dbo].[T1]": func(db *estate.Database) { db.Tables[0].Access = estate.ReadAccess },
	} {
		e := simtest.Shop(2000)
		deny(&e.Databases[0])
		simulate(t, e, func(r rig) { r.expect([]string{fmt.Sprint(r.Driver.Run(r.task("")).Err)}, want) })
	}
	simulate(t, simtest.Shop(2000), func(r rig) {
		task := r.task("")
		work := r.measured(task)
		r.server.ChangeDatabase("Shop", func(db *estate.Database) { db.Access = estate.ConnectAccess })
		r.expect([]string{fmt.Sprint(r.Step(r.Context(), task, r.Input("Shop"), work, work.Steps[0]).Err)}, "GRANT VIEW DEFINITION")
	})
}

func TestOneUnmeasurableIndexFailsTheRunButNotItsTable(t *testing.T) {
	e := kinds(t, "ComputedKey")
	e.Faults = []estate.Fault{{Match: "dm_db_index_physical_stats", Times: 1, Error: 297}}
	simulate(t, e, func(r rig) {
		report := r.Driver.Run(r.task(""))
		r.expect([]string{fmt.Sprint(report.Err)}, "could not be measured")
		r.expect(changes(report), "[Inherits]")
	})
}

func TestPageLocksOff(t *testing.T) {
	const options = "indexes: NoPageLocks"
	simulate(t, kinds(t, "Plain"), func(r rig) { r.expect(changes(r.succeed(options)), "SELF)), RESUMABLE = OFF, MAXDOP = 1)") })
	simulate(t, tasktest.Kinds(t, estate.Server{Edition: estate.Standard}, "Plain"), func(r rig) {
		r.expect(r.succeed(options).Skipped(), "no reorganize: page locks are off; no rebuild-online: this edition has no online rebuilds; the job does not allow rebuild-offline")
		r.expect(changes(r.succeed(options+", medium: [reorganize, rebuild-offline]")), "REBUILD WITH (ONLINE = OFF, MAXDOP = 1)")
	})
}

func TestResumableOnlyWhereAllowed(t *testing.T) {
	simulate(t, kinds(t, "Plain", "OddColumns", "ComputedKey"), func(r rig) {
		var resumable, others []string
		for _, a := range r.succeed("resumable: always").Attempts {
			if statement := a.Statements[0]; strings.Contains(statement, "RESUMABLE = ON") {
				resumable = append(resumable, a.Table+"."+a.Step.Target)
			} else if strings.Contains(statement, "RESUMABLE = OFF") {
				others = append(others, a.Step.Target)
			}
		}
		r.expect(resumable, "Plain.PK", "Plain.NoPageLocks")
		r.expect(others, "Filtered", "Rowversion", "IncludesLOB", "IncludesComputed", "PK", "Inherits")
	})
}

func TestColumnstoreBesideBTrees(t *testing.T) {
	for version, btree := range map[int]string{2017: "REORGANIZE", 2019: "REBUILD WITH (ONLINE = ON"} {
		simulate(t, tasktest.Kinds(t, estate.Server{Version: version}, "Facts", "Mixed"), func(r rig) {
			r.expect(changes(r.succeed("")), "[CCI] ON [dbo].[Facts] REORGANIZE", "[BTree] ON [dbo].[Facts] "+btree,
				"[PK] ON [dbo].[Mixed] REBUILD WITH (ONLINE = ON", "[NCCI] ON [dbo].[Mixed] REORGANIZE")
		})
	}
}

func TestHeaps(t *testing.T) {
	simulate(t, kinds(t, "Heap", "HeapWithDisabled", "PartitionedHeap"), func(r rig) {
		r.expect(changes(r.succeed("indexes: -IX")))
		report := r.succeed("heaps: true")
		r.expect(changes(report), "ALTER TABLE [dbo].[Heap] REBUILD WITH", "ALTER TABLE [dbo].[PartitionedHeap] REBUILD PARTITION = 1")
		r.expect(report.Skipped(), "the index is disabled", "it would enable the table's disabled indexes")
	})
}

func TestPartitionsAndFilegroups(t *testing.T) {
	e := kinds(t, "Partitioned", "PartlyReadOnly", "ReadOnlyLOB", "Offline")
	simulate(t, e, func(r rig) {
		report := r.succeed("")
		r.expect(changes(report), "[Partitioned] REBUILD PARTITION = 1", "[Partitioned] REORGANIZE PARTITION = 2", "[PartlyReadOnly] REBUILD PARTITION = 2")
		r.expect(report.Skipped(), "PK partition 1: filegroup [Old] is read-only", "ReadOnlyLOB PK: filegroup [Old] is read-only", "Offline PK: filegroup [Gone] is offline")
	})
	simulate(t, e, func(r rig) { r.expect(changes(r.succeed("partition_level: false")), "[Partitioned] REORGANIZE") })
}

func TestASecondaryNeedsNothingButAResolvingReplicaDoesNotPass(t *testing.T) {
	simulate(t, tasktest.OnReplicaB(simtest.Shop(2000), "A"), func(r rig) {
		r.expect(r.succeed("").Skipped(), "not the availability group's primary")
		r.server.FailOver("AG", "")
		r.expect([]string{fmt.Sprint(r.Driver.Run(r.task("")).Err)}, "not in the PRIMARY or SECONDARY role")
	})
}

func TestStatisticsFollowTheIndexes(t *testing.T) {
	const full = "statistics: true, statistics_options: {sample: full, scope: index}, "
	for options, updated := range map[string]string{
		full + "resumable: never":             "([PK]) WITH FULLSCAN",
		full + "resumable: always":            "([PK], [IX]) WITH FULLSCAN",
		"statistics: true, resumable: always": "([PK], [_WA_Sys_00000001]) WITH MAXDOP",
	} {
		simulate(t, kinds(t, "Letters"), func(r rig) {
			r.expect(changes(r.succeed(options)), "[PK] ON [dbo].[Letters] REORGANIZE", "[IX] ON [dbo].[Letters] REBUILD", "UPDATE STATISTICS [dbo].[Letters] "+updated)
		})
	}
	simulate(t, simtest.Shop(10), func(r rig) { r.expect(r.succeed("statistics: true").Statements(), "UPDATE STATISTICS") })
}

func TestStatisticsReportNothingTwice(t *testing.T) {
	simulate(t, kinds(t, "Plain"), func(r rig) {
		r.expect(r.succeed("statistics: true").Skipped(), "Plain Disabled: the index is disabled")
		r.expect(r.succeed("statistics_options: {sample: full}").Warnings, "no effect without statistics: true")
	})
}

func TestDelayFollowsFixesOnly(t *testing.T) {
	simulate(t, simtest.Shop(2000, 2000), func(r rig) {
		var delays []time.Duration
		for _, a := range r.succeed("delay: 1s, overrides: [{tables: T2, delay: 1m}]").Attempts {
			delays = append(delays, a.Delay)
		}
		if want := []time.Duration{0, time.Second, 0, time.Minute}; !slices.Equal(delays, want) {
			r.Errorf("got %v, want %v", delays, want)
		}
	})
}

// This one runs on a real server too.
func TestIntegration(t *testing.T) {
	integration.Run(t, []tasks.Definition{Definition}, "reorganize", "rebuild-offline", "rebuild-online", "rebuild-resumed")
}

func TestLocksMakeAStepBusy(t *testing.T) {
	simulate(t, simtest.Shop(2000), func(r rig) {
		task := r.task("lock_timeout: 5s")
		for _, c := range []struct {
			work  tasks.Work
			mode  simulator.LockMode
			waits time.Duration
		}{{r.plan(task).Work[0], simulator.Exclusive, 5 * time.Second}, {r.measured(task), simulator.IntentExclusive, time.Minute}} {
			user, began := r.server.Connect("app", "Shop"), time.Now()
			<-user.Lock("dbo.T1", c.mode)
			a := r.Step(r.Context(), task, r.Input("Shop"), c.work, c.work.Steps[0])
			if sqlserver.Classify(a.Err) != sqlserver.Busy || time.Since(began).Round(time.Second) != c.waits || !user.Alive() {
				r.Errorf("%s after %v: %v", a.Step.Kind, time.Since(began), a.Err)
			}
			user.Close()
		}
	})
}

func TestThreeBillionPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// At speed 1 the statements would be watched for days.
		server := simtest.Start(t, simtest.Shop(3_000_000_000), simulator.Options{Speed: 1e5})
		r := rig{t, tasktest.Connect(t, server.DSN(), server), server}
		r.expect(r.succeed("max_pages: 2999999999").Statements())
		report := r.succeed("min_pages: 2500000000")
		r.expect(changes(report), "MAXDOP = 4)")
		if step := report.Attempts[1].Step; step.Pages != 3_000_000_000 {
			r.Errorf("%+v", step)
		}
	})
}

func TestNoRoomForTheCopy(t *testing.T) {
	e := simtest.Shop(2000)
	e.Server.FreeMB = 10
	simulate(t, e, func(r rig) {
		r.expect([]string{fmt.Sprint(r.Driver.Run(r.task("high: rebuild-online")).Err)}, "the copy needs 15 MB and the filegroup can spare 8 MB")
		report := r.succeed("statistics: true")
		r.expect(changes(report), "REORGANIZE", "UPDATE STATISTICS")
		r.expect(report.Warnings, "is reorganized instead")
	})
}

func TestMeasuringRevisesUrgency(t *testing.T) {
	e := simtest.Shop(2000, 2000, 2000)
	tables := e.Databases[0].Tables
	tables[0].Indexes[0].Fragmentation, tables[2].Indexes[0].Reads = 0, 1000
	simulate(t, e, func(r rig) {
		var urgencies []float64
		for _, a := range r.succeed("order: worst-first").Attempts {
			if a.Step.Measures {
				urgencies = append(urgencies, a.Urgency)
			}
		}
		if len(urgencies) != 3 || urgencies[0] <= 0 || urgencies[1] != 50 || urgencies[2] <= 50 {
			r.Errorf("%v", urgencies)
		}
	})
}

func TestPlannedStatementsAreThoseThatRun(t *testing.T) {
	simulate(t, kinds(t), func(r rig) {
		const options = "statistics: true, heaps: true"
		for _, a := range r.succeed(options).Attempts {
			r.expect([]string{strings.Join(a.Statements, ";\n")}, r.task(options).Statement(a.Input, a.Step, a.Grant))
		}
	})
}

func BenchmarkPlan(b *testing.B) {
	server := simtest.Start(b, simtest.Shop(slices.Repeat([]int64{2000}, 100_000)...), simulator.Options{})
	task, in := configtest.Task(b, Definition, ""), tasktest.Connect(b, server.DSN(), server).Input("Shop")
	for b.Loop() {
		if _, err := task.Plan(b.Context(), in); err != nil {
			b.Fatal(err)
		}
	}
}
