// Package alterindex holds the simulator's rules for ALTER INDEX and ALTER TABLE
// ... REBUILD: their grammar, what each version and index refuses, and what
// they change. It knows nothing of sessions, locks or time.
package alterindex

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// Actions.
const (
	Rebuild    = "REBUILD"
	Reorganize = "REORGANIZE"
	Resume     = "RESUME"
	Pause      = "PAUSE"
	Abort      = "ABORT"
	Disable    = "DISABLE"
)

// A Statement is ALTER INDEX, or ALTER TABLE ... REBUILD.
type Statement struct {
	Table tsql.ObjectName
	// Index is empty for ALL, and for ALTER TABLE.
	Index   string
	OfTable bool
	Action  string
	// Partition is 0 for all.
	Partition int

	MaxDOP      int
	MaxDuration int // minutes
	LowPriority *LowPriority

	fillFactor  int
	compression string
	given, on   map[string]bool
}

// LowPriority is a WAIT_AT_LOW_PRIORITY clause.
type LowPriority struct {
	Minutes int
	// Then is NONE, SELF or BLOCKERS.
	Then string
}

// Online reports ONLINE = ON, which RESUME implies.
func (s *Statement) Online() bool { return s.on["ONLINE"] || s.Action == Resume }

// Resumable reports RESUMABLE = ON, which RESUME implies.
func (s *Statement) Resumable() bool { return s.on["RESUMABLE"] || s.Action == Resume }

var (
	partitionOptions = []string{"ONLINE", "RESUMABLE", "MAX_DURATION", "SORT_IN_TEMPDB", "MAXDOP", "DATA_COMPRESSION", "XML_COMPRESSION"}
	optionsOf        = map[string][]string{
		Rebuild: append([]string{"PAD_INDEX", "FILLFACTOR", "IGNORE_DUP_KEY", "STATISTICS_NORECOMPUTE", "STATISTICS_INCREMENTAL",
			"ALLOW_ROW_LOCKS", "ALLOW_PAGE_LOCKS"}, partitionOptions...),
		Reorganize: {"LOB_COMPACTION", "COMPRESS_ALL_ROW_GROUPS"},
		Resume:     {"MAXDOP", "MAX_DURATION", "WAIT_AT_LOW_PRIORITY"},
	}
)

// Parse reads a statement after its ALTER. Errors go to the cursor.
func Parse(c *tsql.Cursor) *Statement {
	s := &Statement{on: map[string]bool{}}
	if s.OfTable = c.OneOf("INDEX", "TABLE") == "TABLE"; s.OfTable {
		s.Table, s.Action = c.ObjectName(), Rebuild
		if c.Err() == nil && !c.Accept(Rebuild) {
			c.Fail(tsql.Unsupported("ALTER TABLE other than REBUILD"))
		}
	} else {
		if !c.Accept("ALL") {
			s.Index = c.Name()
		}
		c.Expect("ON")
		s.Table, s.Action = c.ObjectName(), c.OneOf(Rebuild, Reorganize, Resume, Pause, Abort, Disable)
	}
	if (s.Action == Rebuild || s.Action == Reorganize) && c.Accept("PARTITION", "=") && !c.Accept("ALL") {
		s.Partition = ranged(c, "the partition number", 1, 15000, 7722)
	}
	if optionsOf[s.Action] != nil && c.Accept("WITH") {
		c.Expect("(")
		s.given = c.Options("ALTER INDEX "+s.Action, func(name string) bool { return s.option(c, name) })
		c.Expect(")")
	}
	if err := s.conflict(); err != nil {
		c.Fail(err)
	}
	return s
}

func (s *Statement) option(c *tsql.Cursor, name string) bool {
	if !slices.Contains(optionsOf[s.Action], name) {
		return false
	}
	if s.Action == Rebuild && s.Partition > 0 && !slices.Contains(partitionOptions, name) || s.OfTable && (name == "RESUMABLE" || name == "MAX_DURATION") {
		c.Fail(misused(name))
	}
	switch name {
	case "FILLFACTOR":
		c.Expect("=")
		s.fillFactor = ranged(c, "the fill factor", 1, 100, 129)
	case "MAXDOP":
		c.Expect("=")
		s.MaxDOP = ranged(c, "MAXDOP", 0, 64, 304)
	case "MAX_DURATION":
		c.Expect("=")
		s.MaxDuration = ranged(c, "MAX_DURATION", 1, 10080, 11432)
		c.Accept("MINUTES")
	case "DATA_COMPRESSION":
		c.Expect("=")
		s.compression = strings.ToLower(c.OneOf("NONE", "ROW", "PAGE", "COLUMNSTORE", "COLUMNSTORE_ARCHIVE"))
	case "WAIT_AT_LOW_PRIORITY":
		s.LowPriority = parseLowPriority(c)
	default:
		if s.on[name] = c.OnOff(); name == "ONLINE" && s.on[name] && c.Accept("(") {
			c.Expect("WAIT_AT_LOW_PRIORITY")
			s.LowPriority = parseLowPriority(c)
			c.Expect(")")
		}
	}
	return true
}

func parseLowPriority(c *tsql.Cursor) *LowPriority {
	c.Expect("(", "MAX_DURATION", "=")
	wait := &LowPriority{Minutes: ranged(c, "MAX_DURATION", 0, 71582, 11431)}
	c.Accept("MINUTES")
	c.Expect(",", "ABORT_AFTER_WAIT", "=")
	wait.Then = c.OneOf("NONE", "SELF", "BLOCKERS")
	c.Expect(")")
	if wait.Then == "SELF" && wait.Minutes == 0 {
		c.Fail(misused("ABORT_AFTER_WAIT = SELF with a MAX_DURATION of 0"))
	}
	return wait
}

func ranged(c *tsql.Cursor, what string, least, most int64, number int) int {
	n := c.Int()
	if n < least || n > most {
		c.Fail(tsql.Errorf(number, 15, "%d is out of range for %s, which runs from %d to %d.", n, what, least, most))
	}
	return int(n)
}

func (s *Statement) conflict() error {
	switch {
	case s.Action != Rebuild:
	case s.Resumable() && !s.Online():
		return tsql.Errorf(11438, 15, "The RESUMABLE option cannot be set to 'ON' when the ONLINE option is set to 'OFF'.")
	case s.Resumable() && s.on["SORT_IN_TEMPDB"]:
		return tsql.Errorf(11438, 15, "The SORT_IN_TEMPDB option cannot be set to 'ON' when the RESUMABLE option is set to 'ON'.")
	case s.MaxDuration > 0 && !s.Resumable():
		return tsql.Errorf(11431, 15, "The MAX_DURATION option needs RESUMABLE = ON.")
	case s.Resumable() && s.Index == "":
		return misused("RESUMABLE with ALL")
	}
	return nil
}

func misused(option string) error {
	return tsql.Errorf(153, 15, "Invalid usage of the option %s in the ALTER INDEX statement.", option)
}
