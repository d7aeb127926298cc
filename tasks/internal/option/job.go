package option

import (
	"math"
	"slices"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Job holds the options that apply to a job as a whole.
type Job struct {
	Tables  value.List `yaml:"tables" help:"Tables and indexed views to work on, as [[database.]schema.]table. % matches any text, a leading - excludes, brackets make text literal. Default: all."`
	Indexes value.List `yaml:"indexes" help:"Indexes and statistics to work on, as [[[database.]schema.]table.]name, with patterns as for tables. Default: all."`
	Order   string     `yaml:"order" oneof:"fastest worst-first" help:"fastest (shortest total time) or worst-first (most stale or fragmented first, weighted by reads)."`

	tables, indexes tasks.Objects
}

// DefaultJob selects everything.
func DefaultJob() Job { return Job{Order: "fastest"} }

// CheckJob validates the options and prepares the selections.
func (j *Job) CheckJob(p tasks.Problems) {
	var err error
	j.tables, err = tasks.ParseTables(tasks.Split(j.Tables...))
	if err != nil {
		p.Addf("tables", "%v", err)
	}
	j.indexes, err = tasks.ParseIndexes(tasks.Split(j.Indexes...))
	if err != nil {
		p.Addf("indexes", "%v", err)
	}
	p.OneOf("order", &j.Order, "fastest", "worst-first")
}

// Profile describes the job to the dispatcher.
func (j *Job) Profile() tasks.Profile {
	return tasks.Profile{
		Queue: tasks.Maintenance, Databases: "user", Writes: true,
		WorstFirst: j.WorstFirst(),
		MustMatch:  slices.Concat(j.tables.Wanted(), j.indexes.Wanted()),
	}
}

// SelectsTable reports whether the job covers a table, and notes the match in plan.
func (j *Job) SelectsTable(plan *tasks.Plan, db tasks.Database, schema, table string) bool {
	return j.tables.Includes(plan, db, schema, table)
}

// SelectsIndex is SelectsTable for an index or a statistic.
func (j *Job) SelectsIndex(plan *tasks.Plan, db tasks.Database, schema, table, name string) bool {
	return j.indexes.Includes(plan, db, schema, table, name)
}

// NamesIndexes reports whether some index or statistic must be found by name,
// even if it needs no work.
func (j *Job) NamesIndexes() bool { return len(j.indexes.Wanted()) > 0 }

// WorstFirst reports whether urgency orders the work.
func (j *Job) WorstFirst() bool { return j.Order == "worst-first" }

// Urgency weights how bad something is, in percent, by how often it is read.
// The logarithm keeps a hot table in fair shape behind a warm one in ruins.
func Urgency(percent float64, reads int64) float64 {
	return percent * math.Log2(2+float64(reads))
}
