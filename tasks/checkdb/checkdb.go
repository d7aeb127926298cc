// Package checkdb is the checkdb task: DBCC's integrity checks, of a whole
// database or split into parts. It never repairs.
package checkdb

import (
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/value"
)

// Definition introduces the task.
var Definition = tasks.Definition{
	Name: "checkdb",
	Help: "Check databases for corruption, whole or table by table over several nights.",
	New: func() tasks.Task {
		return &Task{Checks: value.List{string(wholeDatabase)}, Order: "oldest-first", Replicas: "all", Updateability: "all",
			LockTimeout: value.Duration(sqlserver.LockTimeout)}
	},
}

// scope is what one DBCC command checks.
type scope string

const (
	wholeDatabase  scope = "database"
	allocationMaps scope = "allocation"
	systemCatalog  scope = "catalog"
	oneTable       scope = "tables"
	oneFilegroup   scope = "filegroups"
)

// Task holds the options.
type Task struct {
	Checks         value.List     `yaml:"checks" help:"database runs CHECKDB. split stands for allocation, catalog and tables (CHECKALLOC, CHECKCATALOG and a CHECKTABLE each), which can also be listed, as can filegroups."`
	PhysicalOnly   bool           `yaml:"physical_only" help:"Check only page structure, checksums and allocation: much faster, and less thorough."`
	DataPurity     bool           `yaml:"data_purity" help:"Check that column values are in range, also in databases made before SQL Server 2005."`
	ExtendedChecks bool           `yaml:"extended_checks" help:"Also check the logic of indexed views, XML, spatial and filtered indexes, and computed columns."`
	NoIndex        bool           `yaml:"no_index" help:"Leave out the nonclustered indexes of user tables."`
	TabLock        bool           `yaml:"tablock" help:"Take locks in place of a snapshot. This blocks users, and CHECKDB then leaves out the catalog."`
	MaxDOP         int            `yaml:"maxdop" help:"The most cores that one check may use. 0 leaves it to the server's and the database's setting."`
	Tables         value.List     `yaml:"tables" help:"The tables and indexed views of a split check, as [[database.]schema.]table with % patterns; a leading minus excludes. Default: all."`
	Filegroups     value.List     `yaml:"filegroups" help:"The filegroups to check, as [database.]filegroup with % patterns; a leading minus excludes. Default: all."`
	Order          string         `yaml:"order" help:"oldest-first starts with what has gone longest without a good check. fastest aims for the shortest total time."`
	Replicas       string         `yaml:"replicas" help:"Where to check the databases of availability groups: all, primary, secondary or preferred-backup."`
	Updateability  string         `yaml:"updateability" help:"Which databases to check: all, read-only or read-write."`
	LockTimeout    value.Duration `yaml:"lock_timeout" help:"How long a check waits for a lock."`

	scopes             []scope
	tables, filegroups tasks.Objects
}

// Validate checks the options.
func (t *Task) Validate(string) error { return tasks.Check(t.check) }

func (t *Task) check(p tasks.Problems) {
	t.scopes = nil
	for _, name := range tasks.Split(t.Checks...) {
		p.OneOf("checks", &name, "database", "split", "allocation", "catalog", "tables", "filegroups")
		if name == "split" {
			t.scopes = append(t.scopes, allocationMaps, systemCatalog, oneTable)
		} else {
			t.scopes = append(t.scopes, scope(name))
		}
	}
	p.OneOf("order", &t.Order, "oldest-first", "fastest")
	p.OneOf("replicas", &t.Replicas, "all", "primary", "secondary", "preferred-backup")
	p.OneOf("updateability", &t.Updateability, "all", "read-only", "read-write")
	t.limits().CheckTable(p)

	logical := t.DataPurity || t.ExtendedChecks
	p.When(len(t.scopes) == 0, "checks", "names no check; write database or split")
	p.When(t.does(wholeDatabase) && len(t.scopes) > 1, "checks", "database includes the other checks; give it alone")
	p.When(logical && t.PhysicalOnly, "physical_only", "cannot go with data_purity or extended_checks")
	p.When(logical && !t.does(wholeDatabase) && !t.does(oneTable), "checks",
		"data_purity and extended_checks need a check of the database or of tables")
	p.When(len(t.Tables) > 0 && !t.does(oneTable), "tables", "needs checks: split or checks: tables")
	p.When(len(t.Filegroups) > 0 && !t.does(oneFilegroup), "filegroups", "needs checks: filegroups")
	var err error
	t.tables, err = tasks.ParseTables(tasks.Split(t.Tables...))
	p.When(err != nil, "tables", "%v", err)
	t.filegroups, err = tasks.ParseFilegroups(tasks.Split(t.Filegroups...))
	p.When(err != nil, "filegroups", "%v", err)
}

func (t *Task) limits() *option.Table {
	return &option.Table{MaxDOP: t.MaxDOP, LockTimeout: t.LockTimeout}
}

func (t *Task) does(s scope) bool { return slices.Contains(t.scopes, s) }

// Profile describes the task to the dispatcher. A whole check runs from master,
// from where it also reaches a secondary that allows no connections.
func (t *Task) Profile() tasks.Profile {
	return tasks.Profile{Queue: tasks.Maintenance, Databases: "all", Finishes: t.does(wholeDatabase), FromMaster: t.does(wholeDatabase),
		WorstFirst: t.Order == "oldest-first", MustMatch: append(t.tables.Wanted(), t.filegroups.Wanted()...)}
}

func (t *Task) depth() depth {
	return depth{t.PhysicalOnly, t.NoIndex, t.TabLock, t.DataPurity, t.ExtendedChecks}
}
