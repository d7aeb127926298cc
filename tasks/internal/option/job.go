package option

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/internal/value"
	"github.com/maintd/maintd/tasks"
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
func (j *Job) CheckJob(p Problems) {
	var err error
	if j.tables, err = tasks.ParseTables(Entries(j.Tables)); err != nil {
		p.Addf("tables", "%v", err)
	}
	if j.indexes, err = tasks.ParseIndexes(Entries(j.Indexes)); err != nil {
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

// Table holds the options that both tasks can set table by table.
type Table struct {
	MaxDOP      int            `yaml:"maxdop" help:"The most cores that one statement may use. 0 leaves it to the server's and the database's setting."`
	LockTimeout value.Duration `yaml:"lock_timeout" help:"How long a statement waits for a lock before it gives way and is tried again later."`
	Delay       value.Duration `yaml:"delay" help:"A pause that a reader takes after each statement that changes something."`
	MSShipped   bool           `yaml:"ms_shipped" help:"Also work on objects that Microsoft ships, such as msdb's and replication's tables."`
}

// maxDOP is the highest MAXDOP that a statement accepts.
const maxDOP = 64

// DefaultTable waits for locks as long as any other session of maintd.
func DefaultTable() Table { return Table{LockTimeout: value.Duration(mssql.LockTimeout)} }

// CheckTable validates the options.
func (t *Table) CheckTable(p Problems) {
	p.Between("maxdop", int64(t.MaxDOP), 0, maxDOP)
	if t.LockTimeout > value.Duration(7*24*time.Hour) {
		p.Addf("lock_timeout", "%s is too long; the most is 7d", t.LockTimeout)
	}
}

// MaxCores is the lower of the option and the database's own MAXDOP.
func (t *Table) MaxCores(databaseMaxDOP int) int {
	cores := maxDOP
	for _, limit := range []int{t.MaxDOP, databaseMaxDOP} {
		if limit > 0 {
			cores = min(cores, limit)
		}
	}
	return cores
}

// SetLockTimeout applies the option, lengthened by extra, to a step's session.
func (t *Table) SetLockTimeout(ctx context.Context, s *mssql.Session, extra time.Duration) error {
	if timeout := time.Duration(t.LockTimeout) + extra; timeout != mssql.LockTimeout {
		return s.SetLockTimeout(ctx, timeout)
	}
	return nil
}

// Pause adds the delay to the result of a step that did its work.
func (t *Table) Pause(result tasks.Result, err error) (tasks.Result, error) {
	if result.Skipped == "" {
		result.Delay = time.Duration(t.Delay)
	}
	return result, err
}

// Override gives some tables settings of their own. What it does not name
// stays as the job has it.
type Override[S any] struct {
	Tables   value.List `yaml:"tables" help:"The tables that these options apply to."`
	Settings S          `yaml:",inline"`

	// decode is kept because the job's own settings may come later in the file.
	decode func(any) error
	tables tasks.Objects
}

// plainOverride is an Override without its UnmarshalYAML.
type plainOverride[S any] Override[S]

// UnmarshalYAML reads an override.
func (o *Override[S]) UnmarshalYAML(decode func(any) error) error {
	o.decode = decode
	return decode((*plainOverride[S])(o))
}

// CheckOverrides lays each override over the job's settings, and validates the outcome.
func CheckOverrides[S any](p Problems, overrides []Override[S], job S, check func(*S, Problems)) {
	if len(*p.found) > 0 {
		return // each override would repeat the job's own problems
	}
	for i := range overrides {
		o, p := &overrides[i], p.Within("overrides").Within(strconv.Itoa(i))
		var err error
		if o.tables, err = tasks.ParseTables(Entries(o.Tables)); err != nil {
			p.Addf("tables", "%v", err)
		} else if len(Entries(o.Tables)) == 0 {
			p.Addf("tables", "name the tables that this override applies to")
			continue
		}
		o.Settings = job
		if err := o.UnmarshalYAML(o.decode); err != nil {
			p.Addf("tables", "%v", err)
		}
		check(&o.Settings, p)
	}
}

// For returns the settings of the first override that covers a table, or else the job's.
func For[S any](job *S, overrides []Override[S], db tasks.Database, schema, table string) *S {
	for i := range overrides {
		if overrides[i].tables.Includes(nil, db, schema, table) {
			return &overrides[i].Settings
		}
	}
	return job
}

// Any reports whether the job's settings, or any override's, pass a test.
func Any[S any](job *S, overrides []Override[S], test func(*S) bool) bool {
	return test(job) || slices.ContainsFunc(overrides, func(o Override[S]) bool { return test(&o.Settings) })
}
