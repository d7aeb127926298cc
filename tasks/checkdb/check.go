package checkdb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// check is the intent of a step: one DBCC command.
type check struct {
	Scope scope `json:"scope"`
	Depth depth `json:"depth"`
	// Object is the table or filegroup.
	Object catalog.Ref `json:"object,omitzero"`
	// Partial is set if some of the database is offline, which CHECKDB passes over.
	Partial bool `json:"partial,omitempty"`
	// Tables goes with the catalog check: see round.
	Tables []int32 `json:"tables,omitempty"`
}

// depth is how thorough a check is. The zero value is DBCC's default.
type depth struct {
	PhysicalOnly bool `json:"physical_only,omitempty"`
	NoIndex      bool `json:"no_index,omitempty"`
	TabLock      bool `json:"tablock,omitempty"`
	DataPurity   bool `json:"data_purity,omitempty"`
	Extended     bool `json:"extended,omitempty"`
}

// covers reports whether a check of this depth finds all that the other does.
func (d depth) covers(other depth) bool {
	return (!d.PhysicalOnly || other.PhysicalOnly) && (!d.NoIndex || other.NoIndex) && (!d.TabLock || other.TabLock) &&
		(d.DataPurity || !other.DataPurity) && (d.Extended || !other.Extended)
}

// String names the options that are set.
func (d depth) String() string {
	if d == (depth{}) {
		return "default"
	}
	return join("+", when(d.PhysicalOnly, "physical_only"), when(d.NoIndex, "no_index"), when(d.TabLock, "tablock"),
		when(d.DataPurity, "data_purity"), when(d.Extended, "extended_checks"))
}

// command is what DBCC calls a scope, and which options it takes there.
type command struct {
	name string
	// reads is set if it reads every page: it takes NOINDEX, PHYSICAL_ONLY and MAXDOP.
	reads bool
	// logical is set if it takes DATA_PURITY and EXTENDED_LOGICAL_CHECKS.
	logical bool
}

var commands = map[scope]command{
	wholeDatabase:  {"CHECKDB", true, true},
	oneTable:       {"CHECKTABLE", true, true},
	oneFilegroup:   {"CHECKFILEGROUP", true, false},
	allocationMaps: {name: "CHECKALLOC"},
	systemCatalog:  {name: "CHECKCATALOG"},
}

// effective is the depth less the options that the command does not take.
func (c check) effective() depth {
	d := c.Depth
	command := commands[c.Scope]
	if !command.logical {
		d.DataPurity = false
		d.Extended = false
	}
	if !command.reads {
		d.PhysicalOnly = false
		d.NoIndex = false
		d.TabLock = d.TabLock && c.Scope != systemCatalog
	}
	return d
}

func (c check) statement(db string, cores int) string {
	subject := sqlserver.Name(db)
	switch c.Scope {
	case oneTable:
		subject = sqlserver.Literal(c.Object.Name)
	case oneFilegroup:
		subject = c.Object.Name
	}
	d := c.effective()
	command := commands[c.Scope]
	statement := fmt.Sprintf("DBCC %s (%s)", command.name, join(", ", subject, when(d.NoIndex, "NOINDEX")))
	if c.Scope == systemCatalog {
		return statement + ";"
	}
	// Never NO_INFOMSGS: DBCC says what it passed over only as information.
	options := join(", ", "ALL_ERRORMSGS", when(d.PhysicalOnly, "PHYSICAL_ONLY"),
		when(d.DataPurity, "DATA_PURITY"), when(d.Extended, "EXTENDED_LOGICAL_CHECKS"), when(d.TabLock, "TABLOCK"),
		when(command.reads, fmt.Sprint("MAXDOP = ", cores)))
	return statement + " WITH " + options + ";"
}

// Statement renders a step.
func (t *Task) Statement(in tasks.Input, step tasks.Step, grant tasks.Grant) string {
	c, _ := tasks.Decode[check](step.Intent)
	return c.statement(in.Database.Name, grant.Cores)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// join leaves out the parts that are empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
