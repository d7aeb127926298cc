package statistics

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// Statistic is what the catalog says of one statistic.
type Statistic struct {
	table, id                         int32
	name                              string
	ofIndex, noRecompute, incremental bool
	counters
	persisted float64 // percent, or 0
	// forgotten is set if the server restarted since its update, which resets
	// a memory-optimized table's counters.
	forgotten  bool
	partitions []partition // of an incremental statistic
}

// counters date from a statistic's last update, except for modified.
type counters struct {
	rows, sampled, modified int64
}

type partition struct {
	number int32
	counters
}

// Values of counters.modified that are no count.
const (
	neverBuilt = -1
	hidden     = -2 // the login may not read the statistic
	locked     = -3 // its table is, so that only its name is known
)

// builtSince reports whether a feature that came with an update of 2016 and of 2017 is there.
func builtSince(server sqlserver.Server, build2016, build2017 int) bool {
	return server.Since(2019) || server.Major == 14 && server.Build >= build2017 || server.Major == 13 && server.Build >= build2016
}

func takesMaxDOP(server sqlserver.Server) bool      { return builtSince(server, 5026, 3015) }
func persistsSamples(server sqlserver.Server) bool  { return builtSince(server, 4446, 3006) }
func countsPartitions(server sqlserver.Server) bool { return builtSince(server, 4001, 0) }

const (
	counterColumns = `ISNULL(p.rows, 0), ISNULL(p.rows_sampled, 0), ` +
		`ISNULL(p.modification_counter, CASE WHEN p.stats_id IS NULL THEN -2 ELSE -1 END)`

	nameColumns = `s.object_id, s.stats_id, s.name, CASE WHEN i.index_id IS NULL THEN 0 ELSE 1 END`
	// Only B-tree and hash indexes have a statistic that can be updated.
	updatable = `LEFT JOIN sys.indexes AS i ON i.object_id = s.object_id AND i.index_id = s.stats_id
WHERE s.is_temporary = 0 AND (i.index_id IS NULL OR i.type IN (1, 2, 7) AND i.is_hypothetical = 0)`

	statisticsQuery = `SELECT ` + nameColumns + `, s.no_recompute, s.is_incremental,
 ` + counterColumns + `, %s
FROM sys.objects AS o
JOIN sys.stats AS s ON s.object_id = o.object_id
OUTER APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) AS p
` + updatable + ` AND o.type IN ('U', 'V')`

	namesQuery = `SELECT ` + nameColumns + ` FROM sys.stats AS s ` + updatable + ` AND s.object_id = @p1`

	onlyModified = ` AND (ISNULL(p.modification_counter, 1) > 0 OR s.is_incremental = 1)`

	partitionsQuery = `SELECT s.object_id, s.stats_id, p.partition_number, ` + counterColumns + `
FROM sys.stats AS s CROSS APPLY sys.dm_db_incremental_stats_properties(s.object_id, s.stats_id) AS p
WHERE s.is_incremental = 1`

	inMemoryQuery = `SELECT s.object_id, s.stats_id, p.last_updated
FROM sys.tables AS t JOIN sys.stats AS s ON s.object_id = t.object_id
CROSS APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) AS p
WHERE t.is_memory_optimized = 1 AND p.last_updated IS NOT NULL`
)

// Catalog holds a database's statistics, by table and id.
type Catalog []Statistic

// ofSelected completes a query that ends in a condition on sys.stats AS s.
func ofSelected(query string) func(catalog.Filter) string {
	return func(selected catalog.Filter) string { return query + " AND " + selected("s.object_id") }
}

// Read lists the statistics of the selected tables. Unless all is set, it may leave out unmodified ones.
func Read(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, selection *catalog.Selection, all bool) (Catalog, error) {
	inMemory := slices.ContainsFunc(selection.Tables, func(t *catalog.Table) bool { return t.MemoryOptimized })
	persisted := "0"
	if persistsSamples(server) {
		persisted = "ISNULL(p.persisted_sample_percent, 0)"
	}
	query := fmt.Sprintf(statisticsQuery, persisted)
	if !all && !inMemory {
		query += onlyModified
	}
	var c Catalog
	c, err := catalog.Query(ctx, s, selection, ofSelected(query), func(r *Statistic) []any {
		return []any{&r.table, &r.id, &r.name, &r.ofIndex, &r.noRecompute, &r.incremental, &r.rows, &r.sampled, &r.modified, &r.persisted}
	})
	slices.SortFunc(c, compare)
	if err == nil && countsPartitions(server) && slices.ContainsFunc(c, func(s Statistic) bool { return s.incremental }) {
		err = c.readPartitions(ctx, s, selection)
	}
	if err == nil && inMemory {
		err = c.readForgotten(ctx, s, selection)
	}
	if err == nil && len(selection.Locked) > 0 {
		c, err = c.withLocked(ctx, s, selection)
	}
	if err != nil {
		return nil, fmt.Errorf("read the statistics: %w", err)
	}
	return c, nil
}

// withLocked lists the locked tables' statistics by their names alone, which needs no lock.
func (c Catalog) withLocked(ctx context.Context, s *sqlserver.Session, selection *catalog.Selection) (Catalog, error) {
	c = slices.DeleteFunc(c, func(stat Statistic) bool { return selection.IsLocked(stat.table) })
	for _, table := range selection.Locked {
		named, err := sqlserver.Query(ctx, s, namesQuery, func(r *Statistic) []any {
			r.modified = locked
			return []any{&r.table, &r.id, &r.name, &r.ofIndex}
		}, table.ID)
		if err != nil {
			return nil, err
		}
		c = append(c, named...)
	}
	slices.SortFunc(c, compare)
	return c, nil
}

func compare(a, b Statistic) int {
	return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.id, b.id))
}

func (c Catalog) search(table, id int32) (int, bool) {
	return slices.BinarySearchFunc(c, Statistic{table: table, id: id}, compare)
}

// Of returns a table's statistics.
func (c Catalog) Of(table int32) []Statistic {
	start, _ := c.search(table, 0)
	return catalog.Leading(c[start:], func(s Statistic) bool { return s.table == table })
}

func (c Catalog) readPartitions(ctx context.Context, s *sqlserver.Session, selection *catalog.Selection) error {
	type row struct {
		table, id int32
		partition
	}
	rows, err := catalog.Query(ctx, s, selection, ofSelected(partitionsQuery), func(r *row) []any {
		return []any{&r.table, &r.id, &r.number, &r.rows, &r.sampled, &r.modified}
	})
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.number, b.number) })
	for _, r := range rows {
		if at, found := c.search(r.table, r.id); found {
			c[at].partitions = append(c[at].partitions, r.partition)
		}
	}
	return err
}

func (c Catalog) readForgotten(ctx context.Context, s *sqlserver.Session, selection *catalog.Selection) error {
	var started time.Time
	if err := s.Row(ctx, catalog.StartedQuery, &started); err != nil && !sqlserver.Denied(err) {
		return err
	}
	type row struct {
		table, id int32
		updated   time.Time
	}
	rows, err := catalog.Query(ctx, s, selection, ofSelected(inMemoryQuery), func(r *row) []any {
		return []any{&r.table, &r.id, &r.updated}
	})
	for _, r := range rows {
		if at, found := c.search(r.table, r.id); found {
			c[at].forgotten = started.IsZero() || r.updated.Before(started)
		}
	}
	return err
}
