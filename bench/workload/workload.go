// Package workload works out, apart from the product, which statements a job
// on an estate comes to and how soon they could end. It serves the job
// benchmark and the pacer's tests, whose estates hold only B-trees, heaps and
// XML indexes on Enterprise Edition.
package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/sqlserver"
)

// Tasks are those that have a workload: update-stats with FULLSCAN, and reindex with its defaults.
var Tasks = []string{"update-stats", "reindex"}

// Samples are the built-in estates that speed is judged on.
var Samples = []string{"adventureworks", "erp", "tenants", "giant", "slow-disk"}

// World is an estate, and how fast its server works.
type World struct {
	Estate estate.Estate
	Rates  machine.Rates
	Noise  machine.Noise
}

// Sample returns a built-in estate under the fixed time model.
func Sample(name string) (World, error) {
	e, err := estate.Sample(name)
	return World{Estate: e, Rates: machine.DefaultRates()}, err
}

// Statement is the work on one statistic or index.
type Statement struct {
	// Kind is as in the simulator's journal.
	Kind, SQL string
	Pages     int64
	// Work is at the server's MAXDOP, if it can use several cores.
	Work machine.Work
	// LeadsTo is what a measurement shows to be needed.
	LeadsTo []Statement
}

// Table is statements that must run one at a time.
type Table struct {
	Database, Name string
	Statements     []Statement
}

// All lists each statement followed by those that it leads to.
func (t Table) All() (all []Statement) {
	for _, s := range t.Statements {
		all = append(append(all, s), s.LeadsTo...)
	}
	return all
}

// Job is a task's work on a server.
type Job struct {
	Server estate.Server
	// Databases hold the tables that have work. Both are in name order.
	Databases [][]Table
}

// Job lists the work of one of Tasks.
func (w World) Job(task string) Job {
	job := Job{Server: w.Estate.Server}
	for _, db := range w.Estate.Databases {
		var tables []Table
		for _, t := range db.Clone().Tables {
			t.Complete()
			statements := w.updateStats(&t)
			if task == "reindex" {
				statements = w.reindex(&t)
			}
			if len(statements) > 0 {
				tables = append(tables, Table{db.Name, t.FullName(), statements})
			}
		}
		if slices.SortFunc(tables, func(a, b Table) int { return cmp.Compare(a.Name, b.Name) }); len(tables) > 0 {
			job.Databases = append(job.Databases, tables)
		}
	}
	slices.SortFunc(job.Databases, func(a, b []Table) int { return cmp.Compare(a[0].Database, b[0].Database) })
	return job
}

func (w World) statement(kind, sql string, pages int64, work machine.Work) Statement {
	work.MB = machine.Megabytes(pages)
	return Statement{Kind: kind, SQL: sql, Pages: pages, Work: w.Noise.Disturb(work)}
}

func (w World) updateStats(t *estate.Table) (list []Statement) {
	for _, stat := range t.Statistics {
		if stat.Modified > 0 {
			sql := fmt.Sprintf("UPDATE STATISTICS %s (%s) WITH FULLSCAN", sqlserver.Name(t.Schema, t.Name), sqlserver.Name(stat.Name))
			list = append(list, w.statement(simulator.UpdateStatistics, sql, t.Source(&stat).Pages,
				machine.Work{Rate: w.Rates.FullScan, Traffic: 1, MaxDOP: w.Estate.Server.MaxDOP}))
		}
	}
	return list
}

func (w World) reindex(t *estate.Table) (list []Statement) {
	name := sqlserver.Name(t.Schema, t.Name)
	for _, index := range t.Indexes {
		if index.Kind == estate.Heap || index.Pages < 1000 {
			continue
		}
		sql := fmt.Sprintf("SELECT avg_fragmentation_in_percent FROM sys.dm_db_index_physical_stats(DB_ID(), OBJECT_ID(%s), %d, NULL, N'LIMITED')",
			sqlserver.Literal(name), index.ID)
		measure := w.statement(simulator.PhysicalStats, sql, index.Pages, machine.Work{Rate: w.Rates.LimitedStats, Traffic: 0.01})
		alter := fmt.Sprintf("ALTER INDEX %s ON %s ", sqlserver.Name(index.Name), name)
		switch {
		case index.Fragmentation >= 30 && index.Kind != estate.XML:
			measure.LeadsTo = []Statement{w.statement(simulator.Rebuild, alter+"REBUILD WITH (ONLINE = ON)", index.Pages,
				machine.Work{Rate: w.Rates.OnlineRebuild, Traffic: 2, MaxDOP: w.Estate.Server.MaxDOP})}
		case index.Fragmentation >= 5:
			measure.LeadsTo = []Statement{w.statement(simulator.Reorganize, alter+"REORGANIZE", index.Pages,
				machine.Work{Rate: w.Rates.Reorganize, Traffic: 2})}
		}
		list = append(list, measure)
	}
	return list
}

// Tables lists the tables of all databases.
func (j Job) Tables() []Table { return slices.Concat(j.Databases...) }

// Bounds returns the simulated seconds that no schedule with one reader per
// table beats, and those of one reader alone.
func (j Job) Bounds() (floor, oneReader float64) {
	var oneCore, traffic float64
	for _, table := range j.Tables() {
		var alone float64
		for _, s := range table.All() {
			alone += s.Work.Seconds()
			s.Work.MaxDOP = 1
			oneCore, traffic = oneCore+s.Work.Seconds(), traffic+s.Work.MB*s.Work.Traffic
		}
		floor, oneReader = max(floor, alone), oneReader+alone
	}
	return max(floor, oneCore/float64(j.Server.Cores), traffic/j.Server.IOMBPerS), oneReader
}

// Baseline is another tool's way: readers take batches of tables as they come,
// and run every statement at the server's MAXDOP.
type Baseline struct {
	Batches [][]Table
	Readers int
}

// ByTable hands tables in name order to so many readers.
func (j Job) ByTable(readers int) Baseline {
	return Baseline{slices.Collect(slices.Chunk(j.Tables(), 1)), readers}
}

// ByDatabase has a reader for each database.
func (j Job) ByDatabase() Baseline { return Baseline{j.Databases, len(j.Databases)} }

// Summarize returns the geometric mean of ratios, and the one that nine in ten are within.
func Summarize(ratios []float64) (mean, nineInTen float64) {
	var sum float64
	for _, r := range ratios {
		sum += math.Log(r)
	}
	return math.Exp(sum / float64(len(ratios))), slices.Sorted(slices.Values(ratios))[(len(ratios)*9-1)/10]
}
