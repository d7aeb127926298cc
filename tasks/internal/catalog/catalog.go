// Package catalog reads what several tasks need to know of a database: its
// tables, their sizes, and what stands in the way of work on them.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Database is one database's tables and settings.
type Database struct {
	// Tables holds tables and views, by object id.
	Tables []Table
	// MaxDOP is the database's own setting, or 0.
	MaxDOP int
}

// Table is a table or a view.
type Table struct {
	ID                         int32
	Schema, Name               string
	MSShipped, MemoryOptimized bool
	View                       bool
	// Partitions holds those of all its indexes, by index and number.
	Partitions Partitions
	Obstacles  []Obstacle
}

// Partition is one partition of a heap or an index.
type Partition struct {
	Table, Index, Number int32
	// ID changes when the partition is rebuilt or switched.
	ID int64
	// Pages counts leaf pages; Used adds upper levels, LOBs and columnstore segments.
	Pages, Used, Rows int64
}

// Scanned is how many pages a scan reads. A columnstore keeps its rows off the leaf level.
func (p Partition) Scanned() int64 {
	if p.Pages == 0 {
		return p.Used
	}
	return p.Pages
}

// Partitions is a list in order of index and number.
type Partitions []Partition

// Of returns the partitions of one index. XML and spatial indexes have none.
func (ps Partitions) Of(index int32) Partitions {
	find := func(index int32) int {
		at, _ := slices.BinarySearchFunc(ps, index, func(p Partition, index int32) int { return cmp.Compare(p.Index, index) })
		return at
	}
	return ps[find(index):find(index+1)]
}

// Numbered finds one of an index's partitions. It is empty if there is none.
func (ps Partitions) Numbered(number int32) Partition {
	if at, found := slices.BinarySearchFunc(ps, number, func(p Partition, n int32) int { return cmp.Compare(p.Number, n) }); found {
		return ps[at]
	}
	return Partition{}
}

// Base returns the partitions of the heap or clustered index.
func (ps Partitions) Base() Partitions {
	if heap := ps.Of(0); len(heap) > 0 {
		return heap
	}
	return ps.Of(1)
}

// Total adds the partitions up. Its ID changes when any of theirs does.
func (ps Partitions) Total() (total Partition) {
	for _, p := range ps {
		total.ID ^= p.ID
		total.Pages += p.Pages
		total.Used += p.Used
		total.Rows += p.Rows
	}
	return total
}

// Find returns the table with an object id, or nil.
func (d *Database) Find(id int32) *Table {
	at, found := slices.BinarySearchFunc(d.Tables, id, func(t Table, id int32) int { return cmp.Compare(t.ID, id) })
	if !found {
		return nil
	}
	return &d.Tables[at]
}

// Plan reads a database and hands it to plan, with a session for further
// queries. A database that cannot be written is skipped instead.
func Plan(ctx context.Context, in tasks.Input, plan func(*sqlserver.Session, *Database) (tasks.Plan, error)) (tasks.Plan, error) {
	db, err := WithRole(ctx, in)
	if err != nil {
		return tasks.Plan{}, err
	}
	if reason := db.Unwritable(); reason != "" {
		return tasks.Plan{Skips: []tasks.Skip{{Reason: reason, Fails: Neglected(db)}}}, nil
	}
	return Read(ctx, in, plan)
}

// Read is Plan for work that changes nothing, and so skips no database.
func Read(ctx context.Context, in tasks.Input, plan func(*sqlserver.Session, *Database) (tasks.Plan, error)) (tasks.Plan, error) {
	s, err := in.Pool.Catalog(ctx, in.Database.Name)
	if err != nil {
		return tasks.Plan{}, err
	}
	defer s.Release()
	d := &Database{}
	reads := []func(context.Context, *sqlserver.Session) error{
		d.readAccess, d.readTables, d.readPartitions, d.readDisabled, d.readFilegroups,
	}
	for _, read := range reads {
		if err := read(ctx, s); err != nil {
			return tasks.Plan{}, fmt.Errorf("read the catalog: %w", err)
		}
	}
	return plan(s, d)
}

const seesAll = `ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), N'DATABASE', N'VIEW DEFINITION'), 0)`

// The server hides what a login may not see, so without this permission an
// empty catalog would pass for a database with nothing to do.
var errHidden = errors.New("the login lacks VIEW DEFINITION in this database, so tables may be hidden from it; " +
	"GRANT VIEW DEFINITION to its user")

func (d *Database) readAccess(ctx context.Context, s *sqlserver.Session) error {
	var sees bool
	err := s.Row(ctx, `SELECT `+seesAll+`, CAST(value AS int) FROM sys.database_scoped_configurations WHERE name = N'MAXDOP'`,
		&sees, &d.MaxDOP)
	if err == nil && !sees {
		return errHidden
	}
	return err
}

const tablesQuery = `SELECT o.object_id, s.name, o.name, o.is_ms_shipped, ISNULL(t.is_memory_optimized, 0), ` +
	`CASE WHEN o.type = 'V' THEN 1 ELSE 0 END
FROM sys.objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
LEFT JOIN sys.tables AS t ON t.object_id = o.object_id
WHERE o.type IN ('U', 'V') AND ISNULL(t.is_external, 0) = 0`

func (d *Database) readTables(ctx context.Context, s *sqlserver.Session) (err error) {
	d.Tables, err = sqlserver.Query(ctx, s, tablesQuery, func(t *Table) []any {
		return []any{&t.ID, &t.Schema, &t.Name, &t.MSShipped, &t.MemoryOptimized, &t.View}
	})
	slices.SortFunc(d.Tables, func(a, b Table) int { return cmp.Compare(a.ID, b.ID) })
	return err
}

func (d *Database) readPartitions(ctx context.Context, s *sqlserver.Session) error {
	all, err := ReadPartitions(ctx, s, "1 = 1")
	if sqlserver.Denied(err) {
		return fmt.Errorf("%w; GRANT VIEW DATABASE STATE to the login's user", err)
	}
	for len(all) > 0 {
		own := Leading(all, func(p Partition) bool { return p.Table == all[0].Table })
		if table := d.Find(own[0].Table); table != nil {
			table.Partitions = own
		}
		all = all[len(own):]
	}
	return err
}

const partitionsQuery = `SELECT object_id, index_id, partition_number, partition_id, in_row_data_page_count, used_page_count, row_count
FROM sys.dm_db_partition_stats WHERE `

// ReadPartitions reads the partitions that meet a condition on sys.dm_db_partition_stats.
func ReadPartitions(ctx context.Context, s *sqlserver.Session, condition string, args ...any) (Partitions, error) {
	all, err := sqlserver.Query(ctx, s, partitionsQuery+condition, func(p *Partition) []any {
		return []any{&p.Table, &p.Index, &p.Number, &p.ID, &p.Pages, &p.Used, &p.Rows}
	}, args...)
	byPlace := func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Number, b.Number))
	}
	slices.SortFunc(all, func(a, b Partition) int { return cmp.Or(byPlace(a, b), cmp.Compare(a.ID, b.ID)) })
	// The copy that an online rebuild is writing may have a row of its own, with a later id.
	return slices.CompactFunc(all, func(a, b Partition) bool { return byPlace(a, b) == 0 }), err
}

// Leading returns the rows at the start of a list that pass a test.
func Leading[Rows ~[]Row, Row any](rows Rows, test func(Row) bool) Rows {
	end := 0
	for end < len(rows) && test(rows[end]) {
		end++
	}
	return rows[:end:end]
}
