package reindex

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// target is what is measured and fixed as one: an index, or one of its partitions.
type target struct {
	Index int32     `json:"index"`
	Name  string    `json:"name,omitempty"`
	Type  indexType `json:"type"`
	// Partition is 0 for the whole index.
	Partition   int32 `json:"partition,omitempty"`
	Partitioned bool  `json:"partitioned,omitempty"`
	// Pages is the table's, as a guess, until an index of an internal type is measured.
	Pages      int64 `json:"pages"`
	FillFactor int   `json:"fill_factor,omitempty"`
	Reads      int64 `json:"reads,omitempty"`
	limits
	Stamp stamp `json:"stamp"`
	// Figures is nil until it is measured.
	Figures *figures `json:"figures,omitempty"`
}

// figures say what state a target is in. All but the counts are percentages.
type figures struct {
	Pages         int64   `json:"pages,omitempty"`
	Fragmentation float64 `json:"fragmentation,omitempty"`
	// Density is 0 unless the scan was a sampled one.
	Density     float64 `json:"density,omitempty"`
	Forwarded   float64 `json:"forwarded,omitempty"`
	Deleted     float64 `json:"deleted,omitempty"`
	SmallGroups int64   `json:"small_groups,omitempty"`
	// Fixed stands in for all of them after a fix: it is as good as it gets.
	Fixed bool `json:"fixed,omitempty"`
}

// stamp changes whenever a target may have. It is compared, never ordered, so
// no clock is trusted.
type stamp struct {
	// Writes holds the server's start and its write counters, or is empty if they prove nothing.
	Writes string `json:"writes,omitempty"`
	ID     int64  `json:"id,omitempty"`
	Used   int64  `json:"used,omitempty"`
	Rows   int64  `json:"rows,omitempty"`
}

func (t target) label() string {
	name := t.Name
	if t.Type == heap {
		name = "heap"
	}
	if t.Partition > 0 {
		return fmt.Sprintf("%s partition %d", name, t.Partition)
	}
	return name
}

// size finds the target among its table's partitions.
func (t target) size(table catalog.Partitions) catalog.Partition {
	own := table.Of(t.Index)
	switch {
	case t.Type.internal():
		return table.Base().Total()
	case t.Partition == 0:
		return own.Total()
	}
	return own.Numbered(t.Partition)
}

// readPartitions reads those of a table's partitions that size and a heap's
// rebuild concern. To read all for each would take the square of their number.
func (t target) readPartitions(ctx context.Context, s *sqlserver.Session, table int32) (catalog.Partitions, error) {
	condition := "object_id = @p1"
	if t.Type != heap && !t.Type.internal() {
		condition += " AND index_id = @p2"
	}
	if t.Partition > 0 {
		condition += " AND partition_number = @p3"
	}
	return catalog.ReadPartitions(ctx, s, condition, table, t.Index, t.Partition)
}

// stampAt is the target's stamp with its table's partitions as given. The
// counters stay those of planning, so a write during a step is not missed.
func (t target) stampAt(table catalog.Partitions) stamp {
	size := t.size(table)
	if t.Type.internal() {
		return stamp{Writes: t.Stamp.Writes, Rows: size.Rows}
	}
	return stamp{t.Stamp.Writes, size.ID, size.Used, size.Rows}
}

// replaced reports whether the target was rebuilt or switched since it was planned.
func (t target) replaced(table catalog.Partitions) bool { return t.stampAt(table).ID != t.Stamp.ID }

// measuredFact is the kind of fact that holds a measurement.
const measuredFact = "index-measured"

// measurement is what is remembered of a target between runs.
type measurement struct {
	Table     int32     `json:"table"`
	Index     int32     `json:"index"`
	Partition int32     `json:"partition,omitempty"`
	At        time.Time `json:"at"`
	Stamp     stamp     `json:"stamp"`
	Figures   figures   `json:"figures"`
}

func (t target) key(table int32) string {
	return strconv.Itoa(int(table)) + "/" + strconv.Itoa(int(t.Index)) + "/" + strconv.Itoa(int(t.Partition))
}

func (t target) fact(in tasks.Input, table int32, s stamp, f figures) tasks.Fact {
	return in.Fact(measuredFact, t.key(table), tasks.Encode(measurement{table, t.Index, t.Partition, in.Now, s, f}))
}

// holds reports whether a measurement still describes a target, and answers what the settings ask.
func (m measurement) holds(t target, s *Settings, now time.Time) bool {
	age := now.Sub(m.At)
	answers := m.Figures.Fixed || s.Measure != byDensity || m.Figures.Density > 0 || m.Figures.Pages == 0
	return t.Stamp.Writes != "" && m.Stamp == t.Stamp && age >= 0 && age < time.Duration(s.RescanAfter) && answers
}

// remember gives the target its figures.
func (t *target) remember(f figures) {
	t.Figures = &f
	if t.Type.internal() {
		t.Pages = f.Pages
	}
}
