package statistics

import (
	"fmt"
	"math"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/option"
)

// Update is one statistic that is to be updated.
type Update struct {
	Name string `json:"name"`
	// Index is the id of the index that it belongs to, or 0.
	Index  int32  `json:"index,omitempty"`
	Method method `json:"method"`
	// Pages is how many it is expected to read, and Of how many there are.
	Pages  int64  `json:"pages"`
	Of     int64  `json:"of"`
	Reason string `json:"reason"`
	// Stale is the percentage of its rows that changed, at most 100.
	Stale float64 `json:"stale"`
}

// method holds a statement's options. Statistics that agree on it can share a statement.
type method struct {
	Sample      Sample `json:"sample,omitempty"`
	Persist     string `json:"persist,omitempty"` // ON, OFF or empty
	NoRecompute bool   `json:"norecompute,omitempty"`
	Partitions  string `json:"partitions,omitempty"`
}

// SatisfiedBySampling reports whether the server's default sample is all that
// the update asks for, which is what a resumable or partitioned rebuild gives.
func (u Update) SatisfiedBySampling() bool {
	return u.Method.Sample == serverDefault || u.Method.Partitions != ""
}

// Persists reports whether the update changes the persisted rate, as no rebuild does.
func (u Update) Persists() bool { return u.Method.Persist != "" }

// Urgency ranks a table by its stalest statistic and how often it is read.
func Urgency(updates []Update, reads int64) float64 {
	var stalest float64
	for _, u := range updates {
		stalest = max(stalest, u.Stale)
	}
	return option.Urgency(stalest, reads)
}

// Decide picks the updates that a table needs, among the statistics that selected accepts.
func (s *Settings) Decide(server sqlserver.Server, table *catalog.Table, all []Statistic,
	selected func(name string) bool) (updates []Update, skips []tasks.Skip) {
	skip := func(target, reason string, fails bool) {
		skipped := tasks.Skip{Schema: table.Schema, Table: table.Name, Target: target, Reason: reason, Fails: fails}
		if !slices.Contains(skips, skipped) {
			skips = append(skips, skipped)
		}
	}
	for _, stat := range all {
		if !selected(stat.name) || s.Scope != "all" && stat.ofIndex != (s.Scope == "index") {
			continue
		}
		if stat.modified == locked {
			skips = []tasks.Skip{{Schema: table.Schema, Table: table.Name, Reason: catalog.TableLocked, Defers: true}}
			continue
		}
		update, needed := s.decide(table, stat)
		switch {
		case !needed:
		case table.Unreadable() != "":
			skip("", table.Unreadable(), false)
		case stat.ofIndex && table.Disabled(stat.id):
			skip(stat.name, catalog.IndexDisabled, false)
		case stat.modified == hidden:
			skip("", "the login may not read its statistics; GRANT SELECT ON "+sqlserver.Name(table.Schema, table.Name)+
				", or add the user to db_ddladmin", true)
		case update.Persists() && !persistsSamples(server):
			skip("", "persisted_sample needs SQL Server 2016 SP1 CU4, 2017 CU1 or later", true)
		default:
			updates = append(updates, update)
		}
	}
	return updates, skips
}

func (s *Settings) decide(table *catalog.Table, stat Statistic) (u Update, needed bool) {
	source := table.Partitions.Base()
	u = Update{Name: stat.name, Method: method{Sample: s.sampleFor(source.Total().Rows), NoRecompute: stat.noRecompute}}
	if stat.ofIndex {
		u.Index = stat.id
		source = table.Partitions.Of(stat.id)
	}
	if s.Incremental && len(stat.partitions) > 0 && stat.modified >= 0 && s.OnlyModified {
		return s.decideByPartition(u, stat, source)
	}
	size := source.Total()
	// A memory-optimized table has no partitions to count its rows in.
	if !s.due(stat.counters, size.Rows > 0 || table.MemoryOptimized) && !stat.forgotten {
		return u, false
	}
	u.Reason = stat.describe()
	u.Stale = stat.stale()
	if stat.forgotten && stat.modified == 0 {
		u.Reason = "its counter may have been reset by a restart"
	}
	switch {
	case s.PersistedSample == "keep" && stat.persisted > 0:
		u.Method.Sample = serverDefault
		u.Reason += fmt.Sprintf(", persisted sample %g%%", stat.persisted)
	case s.PersistedSample == "set" && u.Method.Sample > 0:
		u.Method.Persist = "ON"
	case s.PersistedSample == "clear" && u.Method.Sample > 0 && stat.persisted > 0:
		u.Method.Persist = "OFF"
	}
	u.Of = size.Scanned()
	u.Pages = pagesRead(u.Method.Sample, stat.counters, stat.persisted, size)
	return u, true
}

// decideByPartition updates only the partitions that are due. The server merges
// them into one histogram, so it insists on their last rate.
func (s *Settings) decideByPartition(u Update, stat Statistic, source catalog.Partitions) (Update, bool) {
	var numbers []int32
	var changed counters
	for _, p := range stat.partitions {
		if size := source.Numbered(p.number); s.due(p.counters, size.Rows > 0) {
			numbers = append(numbers, p.number)
			changed.rows += p.rows
			changed.modified += max(p.modified, 0)
			u.Of += size.Scanned()
			u.Pages += pagesRead(resample, stat.counters, 0, size)
		}
	}
	u.Method.Sample = resample
	u.Method.Partitions = ranges(numbers)
	u.Reason = fmt.Sprintf("%s in %d of %d partitions", changed.describe(), len(numbers), len(stat.partitions))
	u.Stale = changed.stale()
	return u, len(numbers) > 0
}

func (s *Settings) due(c counters, hasRows bool) bool {
	modified := float64(c.modified)
	rows := float64(c.rows)
	switch {
	case !s.OnlyModified || c.modified == hidden:
		return true
	case c.modified == neverBuilt:
		return hasRows
	case c.modified == 0:
		return false
	case s.ModifiedPercent == 0 && !s.ModifiedSqrt:
		return true
	}
	return s.ModifiedPercent > 0 && modified*100 >= rows*float64(s.ModifiedPercent) || s.ModifiedSqrt && modified >= math.Sqrt(1000*rows)
}

func (c counters) describe() string {
	if c.modified == neverBuilt {
		return "no histogram yet"
	}
	return fmt.Sprintf("%d changes to %d rows", c.modified, c.rows)
}

func (c counters) stale() float64 {
	if c.modified == neverBuilt {
		return 100
	}
	return min(100, 100*float64(c.modified)/float64(max(c.rows, 1)))
}

// pagesRead estimates how much of a table a sample reads.
func pagesRead(sample Sample, last counters, persisted float64, size catalog.Partition) int64 {
	pages := float64(size.Scanned())
	// The server's own sample covers small tables whole, and an ever smaller share of large ones.
	read := 1024 + pages*15*math.Pow(float64(max(size.Rows, 1)), -0.45)
	switch {
	case sample > 0:
		read = pages * float64(sample) / 100
	case sample == resample && last.rows > 0:
		read = pages * float64(last.sampled) / float64(last.rows)
	case persisted > 0:
		read = pages * persisted / 100
	}
	return int64(math.Ceil(min(read, pages)))
}

// ranges writes ascending numbers as "1, 3 TO 5".
func ranges(numbers []int32) (text string) {
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		if start > 0 {
			text += ", "
		}
		text += fmt.Sprint(numbers[start])
		if end > start {
			text += fmt.Sprint(" TO ", numbers[end])
		}
		start = end + 1
	}
	return text
}
