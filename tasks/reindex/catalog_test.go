package reindex

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestALockedTableCostsOnlyItsOwnWork(t *testing.T) {
	for options, deferred := range map[string][]string{
		"":                                   {"Facts CCI: another session has locked"},
		"statistics: true":                   {"Facts CCI: another session has locked", "Facts : another session has locked"},
		"statistics: true, tables: [-Facts]": nil,
	} {
		simulate(t, kinds(t, "Facts", "Mixed"), func(r rig) {
			<-r.server.Connect("load", "Shop").Lock("dbo.Facts", simulator.SchemaChange)
			began := time.Now()
			plan := r.plan(r.task(options))
			r.expect(tasktest.Report{Skips: plan.Skips}.Skipped(), deferred...)
			if took := time.Since(began); took > 25*time.Second || deferred == nil && took > 0 {
				r.Errorf("%s: planning took %v", options, took)
			}
			if deferred != nil && !plan.Skips[0].Defers || plan.Work[len(plan.Work)-1].Table != "Mixed" {
				r.Errorf("%s: %+v", options, plan)
			}
		})
	}
}

func TestALockedTableLeavesTheOthersMeasurementsStanding(t *testing.T) {
	simulate(t, simtest.Shop(2000, 2000), func(r rig) {
		r.succeed("")
		<-r.server.Connect("load", "Shop").Lock("dbo.T2", simulator.SchemaChange)
		if work := r.plan(r.task("")).Work; len(work) != 1 || work[0].Table != "T2" {
			r.Errorf("%+v", work)
		}
	})
}

func TestColumnstoresAreJudgedWithoutControlAndWithTheirDeleteBuffer(t *testing.T) {
	full, trimmed := estate.RowGroup{Rows: 1 << 20}, estate.RowGroup{Rows: 1000, FullDictionary: true}
	stale := estate.RowGroup{Rows: 1000, Deleted: 500}
	for name, c := range map[string]struct {
		denied []string
		estate.Storage
		want []string
	}{
		"without CONTROL": {[]string{"CONTROL"}, estate.Storage{RowGroups: []estate.RowGroup{stale}}, []string{"REORGANIZE"}},
		"buffered":        {nil, estate.Storage{RowGroups: []estate.RowGroup{full}, BufferedDeletes: 300_000}, []string{"REORGANIZE"}},
		"few buffered":    {nil, estate.Storage{RowGroups: []estate.RowGroup{full}, BufferedDeletes: 100_000}, nil},
		"cut short":       {nil, estate.Storage{RowGroups: slices.Repeat([]estate.RowGroup{trimmed}, 5)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			e := kinds(t, "Mixed")
			c.Pages = 2000
			e.Server.Denied, e.Databases[0].Tables[0].Indexes[1].Storage = c.denied, c.Storage
			simulate(t, e, func(r rig) { r.expect(changes(r.succeed("indexes: NCCI")), c.want...) })
		})
	}
}

func TestAnOrderedColumnstoreIsRebuiltOnOneCore(t *testing.T) {
	for version, want := range map[int]string{2022: "(ONLINE = OFF, MAXDOP = 1)", 2025: "SELF)), RESUMABLE = OFF, MAXDOP = 1)"} {
		e := tasktest.Kinds(t, estate.Server{Version: version}, "Ordered")
		e.Databases[0].Tables[0].Indexes[0].Pages = 20_000
		simulate(t, e, func(r rig) { r.expect(changes(r.succeed("columnstore: [rebuild-online, rebuild-offline]")), want) })
	}
}

func TestOnePartitionKeepsItsCompressionBesideAnUnalignedIndex(t *testing.T) {
	for partitions, compresses := range map[int]bool{4: true, 0: false, 2: false} {
		e := kinds(t, "Partitioned")
		table := &e.Databases[0].Tables[0]
		tiny := estate.Index{Name: "Tiny", Kind: estate.Nonclustered, Partitions: make([]estate.Storage, partitions)}
		table.Indexes = append(table.Indexes, tiny)
		simulate(t, e, func(r rig) {
			report := r.succeed("data_compression: page, medium: none")
			r.expect(changes(report), "REBUILD PARTITION = 1")
			said := strings.Contains(report.Attempts[1].Step.Reason, "not aligned")
			if strings.Contains(changes(report)[0], "DATA_COMPRESSION") != compresses || said == compresses {
				r.Errorf("beside %d partitions: %s, for %s", partitions, changes(report), report.Attempts[1].Step.Reason)
			}
			r.expect(changes(r.succeed("data_compression: page, partition_level: false, low: rebuild-online")), "DATA_COMPRESSION = PAGE")
		})
	}
}

func TestAnIndexThatIsBeingRebuiltHasNoSecondPartition(t *testing.T) {
	simulate(t, simtest.Shop(20_000), func(r rig) {
		task := r.task("")
		wait := r.begin(task, "Shop", r.measured(task))
		step := r.plan(task).Work[0].Steps[0]
		if step.Target != "PK_T1" || step.Pages != 20_000 || step.Measures {
			r.Errorf("%s %s, of %d pages", step.Kind, step.Target, step.Pages)
		}
		wait()
	})
}

func TestAnIndexOnASchemeOfOnePartitionIsOnlySampledByItsRebuild(t *testing.T) {
	e := simtest.Shop(20_000)
	index := &e.Databases[0].Tables[0].Indexes[0]
	index.Partitions, index.Storage = []estate.Storage{index.Storage}, estate.Storage{}
	simulate(t, e, func(r rig) {
		r.expect(changes(r.succeed("statistics: true, statistics_options: {sample: full}")), "REBUILD WITH", "FULLSCAN")
	})
}

func TestAManagedInstancesMasterAndModelAreNotScanned(t *testing.T) {
	for _, name := range []string{"master", "model"} {
		e := simtest.Shop(2000)
		e.Server.Edition, e.Databases[0].Name = estate.AzureInstance, name
		simulate(t, e, func(r rig) {
			report := r.Driver.Run(r.task("statistics: true"), name)
			r.expect(report.Statements(), "UPDATE STATISTICS")
			r.expect(report.Skipped(), "Managed Instance cannot measure")
			if report.Err != nil {
				r.Error(report.Err)
			}
		})
	}
}

func TestSpatialIndexesAreCompressedAndBTreesResumeBesideANonclusteredColumnstore(t *testing.T) {
	simulate(t, kinds(t, "Documents", "Mixed"), func(r rig) {
		r.expect(changes(r.succeed("indexes: Spatial, high: rebuild-offline, data_compression: page")), "DATA_COMPRESSION = PAGE")
		r.expect(changes(r.succeed("indexes: Mixed.PK, resumable: always")), "RESUMABLE = ON")
	})
}

// The server compiles a plan for each text.
func TestMoreTablesNeedNoMoreQueryTexts(t *testing.T) {
	texts := func(tables int) int {
		seen := map[string]bool{}
		e := simtest.Shop(slices.Repeat([]int64{2000}, tables)...)
		e.Faults = []estate.Fault{{Match: "UPDATE STATISTICS", Error: 2767}} // so that each table is looked up again
		simulate(t, e, func(r rig) {
			r.Driver.Run(r.task("resumable: always, statistics: true, statistics_options: {sample: full}"))
			for _, event := range r.server.Events() {
				if strings.HasPrefix(event.SQL, "SELECT") {
					seen[event.SQL] = true
				}
			}
		})
		return len(seen)
	}
	if few, many := texts(1), texts(5); many != few {
		t.Errorf("%d texts for one table, %d for five", few, many)
	}
}
