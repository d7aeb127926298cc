package estate

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Table is a table or an indexed view.
type Table struct {
	Schema          string  `json:"schema"` // default dbo
	Name            string  `json:"name"`
	Rows            int64   `json:"rows"`
	View            bool    `json:"view,omitzero"`
	LegacyLOB       bool    `json:"legacy_lob,omitzero"`
	LOBFilegroup    string  `json:"lob_filegroup,omitzero"`
	Corrupt         bool    `json:"corrupt,omitzero"`          // a page is damaged
	Inconsistent    bool    `json:"inconsistent,omitzero"`     // a nonclustered index lacks a row
	DeadlocksChecks bool    `json:"deadlocks_checks,omitzero"` // a check that waits for its lock loses a deadlock
	MSShipped       bool    `json:"ms_shipped,omitzero"`
	MemoryOptimized bool    `json:"memory_optimized,omitzero"`
	External        bool    `json:"external,omitzero"`
	Access          Access  `json:"access,omitzero"`
	Unreadable      bool    `json:"unreadable,omitzero"` // the login lacks SELECT
	Indexes         []Index `json:"indexes,omitzero"`

	// Complete makes Statistics from the five fields that follow.
	Statistics       []Statistic `json:"-"`
	ColumnStatistics int         `json:"column_statistics,omitzero"`
	Modified         int64       `json:"modified,omitzero"`
	NoRecompute      bool        `json:"no_recompute,omitzero"`
	Incremental      bool        `json:"incremental,omitzero"`
	PersistedSample  float64     `json:"persisted_sample,omitzero"` // percent

	Columns []Column `json:"-"`

	LastWrite time.Time `json:"-"` // zero: none since the server started
	Writes    int       `json:"-"` // statements since the server started
	Altered   time.Time `json:"-"` // zero: not since it was created
}

// Index kinds.
const (
	Heap                 = "heap"
	Clustered            = "clustered"
	Nonclustered         = "nonclustered"
	XML                  = "xml"
	Spatial              = "spatial"
	ClusteredColumnstore = "clustered_columnstore"
	Columnstore          = "columnstore"
	Hash                 = "hash"
)

// Columns that limit how an index can be rebuilt.
const (
	Computed   = "computed"
	Rowversion = "rowversion"
	LOB        = "lob"
)

// An Index is an index or a heap. Its own Storage describes it unless it has
// Partitions.
type Index struct {
	Name string `json:"name,omitzero"`
	Kind string `json:"kind"`
	Storage
	Partitions   []Storage `json:"partitions,omitzero"`
	Disabled     bool      `json:"disabled,omitzero"`
	Hypothetical bool      `json:"hypothetical,omitzero"`
	PageLocks    *bool     `json:"page_locks,omitzero"` // default true
	Filtered     bool      `json:"filtered,omitzero"`
	Ordered      bool      `json:"ordered,omitzero"`  // columnstore
	Key          string    `json:"key,omitzero"`      // Computed or Rowversion
	Included     string    `json:"included,omitzero"` // Computed or LOB
	FillFactor   int       `json:"fill_factor,omitzero"`
	Padded       bool      `json:"padded,omitzero"`
	Reads        int64     `json:"reads,omitzero"`
	// Resumable is a rebuild that has begun and not ended.
	Resumable *Resumable `json:"paused_rebuild,omitzero"`

	ID int `json:"-"`
}

// Storage is one partition of an index.
type Storage struct {
	Pages         int64      `json:"pages"`
	Fragmentation float64    `json:"fragmentation"`
	Density       float64    `json:"density,omitzero"` // percent; default: falls with fragmentation
	Forwarded     int64      `json:"forwarded,omitzero"`
	Compression   string     `json:"compression,omitzero"` // none, row, page, columnstore, columnstore_archive
	Filegroup     string     `json:"filegroup,omitzero"`
	RowGroups     []RowGroup `json:"row_groups,omitzero"`
	// BufferedDeletes are a nonclustered columnstore's deleted rows that no row group counts yet.
	BufferedDeletes int64 `json:"buffered_deletes,omitzero"`
	// Unchanged keeps the table's modifications out of this partition.
	Unchanged bool `json:"unchanged,omitzero"`

	Rebuilds int `json:"-"`
	// Copying is set while an online rebuild that cannot pause writes its copy.
	Copying bool `json:"-"`
}

// A RowGroup is a part of a columnstore.
type RowGroup struct {
	Rows    int64 `json:"rows"` // deleted ones included
	Deleted int64 `json:"deleted,omitzero"`
	Open    bool  `json:"open,omitzero"` // still in the delta store
	// FullDictionary cut it short, so that it cannot be merged.
	FullDictionary bool `json:"full_dictionary,omitzero"`
}

// Resumable is the state of a resumable rebuild.
type Resumable struct {
	Percent   float64 `json:"percent"`
	Statement string  `json:"statement,omitzero"`
	Partition int     `json:"partition,omitzero"` // 0: all
	MaxDOP    int     `json:"maxdop,omitzero"`

	Running         bool          `json:"-"`
	Started, Paused time.Time     `json:"-"`
	Worked          time.Duration `json:"-"`
}

// A Statistic belongs to the index with the same ID, or else to a column.
type Statistic struct {
	ID              int
	Name            string
	OnColumn        bool
	Modified        int64
	ByPartition     []int64 // Modified split up; only for incremental statistics
	Rows            int64   // at the last update
	SampledPercent  float64
	PersistedSample float64
	NoRecompute     bool
	Updated         time.Time // zero: before the server started
	Updates         int       // since then, by any statement
}

// Parts returns the index's partitions: one if it is not partitioned.
func (i *Index) Parts() []*Storage {
	if len(i.Partitions) == 0 {
		return []*Storage{&i.Storage}
	}
	parts := make([]*Storage, len(i.Partitions))
	for n := range parts {
		parts[n] = &i.Partitions[n]
	}
	return parts
}

// TotalPages sums the pages of all partitions.
func (i *Index) TotalPages() (pages int64) {
	for _, part := range i.Parts() {
		pages += part.Pages
	}
	return pages
}

// HoldsRows reports whether the index is the table itself.
func (i *Index) HoldsRows() bool {
	return i.Kind == Heap || i.Kind == Clustered || i.Kind == ClusteredColumnstore
}

// IsColumnstore covers both kinds of columnstore.
func (i *Index) IsColumnstore() bool { return i.Kind == Columnstore || i.Kind == ClusteredColumnstore }

// AllowsPageLocks is allow_page_locks.
func (i *Index) AllowsPageLocks() bool {
	return !i.IsColumnstore() && (i.PageLocks == nil || *i.PageLocks)
}

// PageDensity is how full the pages are, in percent.
func (s *Storage) PageDensity() float64 { return cmp.Or(s.Density, 99-0.3*s.Fragmentation) }

// FullName is schema.name, unquoted.
func (t *Table) FullName() string { return t.Schema + "." + t.Name }

// Base is the heap or clustered index; an empty heap if there is neither.
func (t *Table) Base() *Index {
	if len(t.Indexes) > 0 && t.Indexes[0].HoldsRows() {
		return &t.Indexes[0]
	}
	return &Index{Kind: Heap}
}

// IndexByID returns nil if there is no such index.
func (t *Table) IndexByID(id int) *Index {
	if at := slices.IndexFunc(t.Indexes, func(i Index) bool { return i.ID == id }); at >= 0 {
		return &t.Indexes[at]
	}
	return nil
}

// Source is the index that a statistic is read from.
func (t *Table) Source(s *Statistic) *Index {
	if s.OnColumn {
		return t.Base()
	}
	return t.IndexByID(s.ID)
}

// Complete numbers new indexes, gives them and the table's columns their
// statistics, and drops the statistics of indexes that are gone.
func (t *Table) Complete() {
	t.Schema = cmp.Or(t.Schema, "dbo")
	last, columns := 1, 0
	t.Statistics = slices.DeleteFunc(t.Statistics, func(s Statistic) bool { return t.Source(&s) == nil })
	for _, s := range t.Statistics {
		last = max(last, s.ID)
		if s.OnColumn {
			columns++
		}
	}
	for _, index := range t.Indexes {
		last = max(last, index.ID)
	}
	for n := range t.Indexes {
		index := &t.Indexes[n]
		if index.ID != 0 || index.Kind == Heap {
			continue
		}
		if index.ID = 1; !index.HoldsRows() {
			last++
			index.ID = last
		}
		if index.Kind != XML && index.Kind != Spatial {
			t.addStatistic(Statistic{ID: index.ID, Name: index.Name})
		}
	}
	for ; columns < t.ColumnStatistics; columns++ {
		last++
		t.addStatistic(Statistic{ID: last, Name: fmt.Sprintf("_WA_Sys_%08X", columns+1), OnColumn: true})
	}
}

func (t *Table) addStatistic(s Statistic) {
	s.Rows, s.NoRecompute, s.PersistedSample, s.SampledPercent = t.Rows, t.NoRecompute, t.PersistedSample, t.PersistedSample
	if t.Incremental && t.CanBeIncremental(&s) {
		s.ByPartition = make([]int64, len(t.Base().Partitions))
	}
	t.count(&s, t.Modified)
	t.Statistics = append(t.Statistics, s)
}

// CanBeIncremental reports whether the statistic can be kept per partition.
func (t *Table) CanBeIncremental(s *Statistic) bool {
	source, partitions := t.Source(s), len(t.Base().Partitions)
	return partitions > 0 && len(source.Partitions) == partitions && !source.Filtered && !t.View
}

// Write counts modified rows against every statistic.
func (t *Table) Write(rows int64) {
	for n := range t.Statistics {
		t.count(&t.Statistics[n], rows)
	}
}

// ForgetUsage is what a restart does to sys.dm_db_index_usage_stats.
func (t *Table) ForgetUsage() {
	t.LastWrite, t.Writes = time.Time{}, 0
	for n := range t.Indexes {
		t.Indexes[n].Reads = 0
	}
}

// count shares modifications among the partitions that change.
func (t *Table) count(s *Statistic, rows int64) {
	s.Modified += rows
	var changing []int
	for n := range s.ByPartition {
		if !t.Base().Partitions[n].Unchanged {
			changing = append(changing, n)
		}
	}
	for done, n := range changing {
		share := rows / int64(len(changing)-done)
		s.ByPartition[n] += share
		rows -= share
	}
}
