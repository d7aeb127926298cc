package reindex

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// indexType is sys.indexes.type.
type indexType int

const (
	heap                    indexType = 0
	clustered               indexType = 1
	nonclustered            indexType = 2
	xml                     indexType = 3
	spatial                 indexType = 4
	clusteredColumnstore    indexType = 5
	nonclusteredColumnstore indexType = 6
	json                    indexType = 9
)

func (t indexType) btree() bool { return t == clustered || t == nonclustered }

func (t indexType) columnstore() bool {
	return t == clusteredColumnstore || t == nonclusteredColumnstore
}

// internal reports a type that is stored in an internal table, so that only a
// scan tells its size.
func (t indexType) internal() bool { return t == xml || t == spatial || t == json }

// index is what the catalog says of one index or heap.
type index struct {
	table, id           int32
	name                string
	kind                indexType
	fillFactor          int
	pageLocks, filtered bool
	// onScheme is set if it lies on a partition scheme, be that of one partition.
	onScheme bool
	// unaligned is set if some index of its table is not partitioned as the others are.
	unaligned bool
	traits
	// rowGroups is by partition.
	rowGroups map[int32]rowGroups
}

// traits are what an index's columns rule out.
type traits struct {
	legacyLOB   bool // it stores text, ntext, image or FILESTREAM data
	sparse      bool // it stores sparse columns
	oddKey      bool // a key or partitioning column is computed, or a rowversion
	oddIncluded bool // an included column is computed, or a LOB
	ordered     bool // it is an ordered columnstore
}

// indexes is a list in order of table and id.
type indexes []index

func compareIndexes(a, b index) int {
	return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.id, b.id))
}

func (all indexes) search(table, id int32) (int, bool) {
	return slices.BinarySearchFunc(all, index{table: table, id: id}, compareIndexes)
}

func (all indexes) of(table int32) indexes {
	start, _ := all.search(table, 0)
	return catalog.Leading(all[start:], func(i index) bool { return i.table == table })
}

func (all indexes) has(kind indexType) bool {
	return slices.ContainsFunc(all, func(i index) bool { return i.kind == kind })
}

func (all indexes) hasColumnstore() bool {
	return all.has(clusteredColumnstore) || all.has(nonclusteredColumnstore)
}

const (
	indexesQuery = `SELECT i.object_id, i.index_id, ISNULL(i.name, N''), i.type, i.fill_factor, i.allow_page_locks, i.has_filter,
 CASE WHEN s.data_space_id IS NULL THEN 0 ELSE 1 END
FROM sys.indexes AS i LEFT JOIN sys.partition_schemes AS s ON s.data_space_id = i.data_space_id WHERE i.is_hypothetical = 0`
	largeEnough = ` AND (i.type > 2 OR i.is_disabled = 1 OR EXISTS (SELECT 1 FROM sys.dm_db_partition_stats AS p
 WHERE p.object_id = i.object_id AND p.index_id = i.index_id AND (p.used_page_count >= %d OR p.partition_number > 1)))`

	// Types 34, 35 and 99 are image, text and ntext; 189 is rowversion.
	storedColumnsQuery = `SELECT object_id, CASE WHEN system_type_id IN (34, 35, 99) OR is_filestream = 1 THEN 1 ELSE 0 END, is_sparse
FROM sys.columns WHERE system_type_id IN (34, 35, 99) OR is_filestream = 1 OR is_sparse = 1`
	indexColumnsQuery = `SELECT k.object_id, k.index_id, CASE WHEN k.key_ordinal > 0 OR k.partition_ordinal > 0 THEN 1 ELSE 0 END
FROM sys.columns AS c JOIN sys.index_columns AS k ON k.object_id = c.object_id AND k.column_id = c.column_id
WHERE (c.is_computed = 1 OR c.max_length = -1 OR c.system_type_id = 189)
 AND (c.system_type_id <> 189 OR k.key_ordinal > 0 OR k.partition_ordinal > 0)`
	orderedQuery = `SELECT object_id, index_id FROM sys.index_columns WHERE column_store_order_ordinal = 1`

	// Indexes are aligned if they share the partition function and its column.
	unalignedQuery = `SELECT i.object_id FROM sys.indexes AS i
LEFT JOIN sys.partition_schemes AS s ON s.data_space_id = i.data_space_id
LEFT JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id AND k.partition_ordinal = 1
WHERE i.type IN (0, 1, 2, 5, 6) AND i.is_hypothetical = 0 AND i.is_disabled = 0
GROUP BY i.object_id
HAVING MIN(ISNULL(s.function_id, 0)) <> MAX(ISNULL(s.function_id, 0)) OR MIN(ISNULL(k.column_id, 0)) <> MAX(ISNULL(k.column_id, 0))`
)

// readIndexes lists a database's indexes. It may leave out rowstore ones below minPages.
func readIndexes(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, minPages int64) (all indexes, err error) {
	query := indexesQuery
	if minPages > 0 {
		query += fmt.Sprintf(largeEnough, minPages)
	}
	all, err = sqlserver.Query(ctx, s, query, func(i *index) []any {
		return []any{&i.table, &i.id, &i.name, &i.kind, &i.fillFactor, &i.pageLocks, &i.filtered, &i.onScheme}
	})
	slices.SortFunc(all, compareIndexes)
	for _, part := range []struct {
		needed bool
		read   func(context.Context, *sqlserver.Session) error
	}{
		{len(all) > 0, all.readStoredColumns},
		{len(all) > 0 && canResume(server), all.readIndexColumns},
		{all.hasColumnstore() && server.Since(2022), all.readOrdered},
	} {
		if err == nil && part.needed {
			err = part.read(ctx, s)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the indexes: %w", err)
	}
	return all, nil
}

func (all indexes) readStoredColumns(ctx context.Context, s *sqlserver.Session) error {
	type row struct {
		table             int32
		legacyLOB, sparse bool
	}
	rows, err := sqlserver.Query(ctx, s, storedColumnsQuery, func(r *row) []any { return []any{&r.table, &r.legacyLOB, &r.sparse} })
	for _, r := range rows {
		if own := all.of(r.table); len(own) > 0 && own[0].id <= 1 {
			own[0].legacyLOB = own[0].legacyLOB || r.legacyLOB
			own[0].sparse = own[0].sparse || r.sparse
		}
	}
	return err
}

func (all indexes) readIndexColumns(ctx context.Context, s *sqlserver.Session) error {
	type row struct {
		table, id int32
		key       bool
	}
	rows, err := sqlserver.Query(ctx, s, indexColumnsQuery, func(r *row) []any { return []any{&r.table, &r.id, &r.key} })
	for _, r := range rows {
		own := all.of(r.table)
		for i := range own {
			// Every index carries the clustering key.
			own[i].oddKey = own[i].oddKey || r.key && (r.id == own[i].id || r.id == 1)
			own[i].oddIncluded = own[i].oddIncluded || !r.key && r.id == own[i].id
		}
	}
	return err
}

func (all indexes) readOrdered(ctx context.Context, s *sqlserver.Session) error {
	type row struct{ table, id int32 }
	rows, err := sqlserver.Query(ctx, s, orderedQuery, func(r *row) []any { return []any{&r.table, &r.id} })
	for _, r := range rows {
		if at, found := all.search(r.table, r.id); found {
			all[at].ordered = true
		}
	}
	return err
}

// readAlignment finds the tables whose indexes are not all partitioned alike.
func (all indexes) readAlignment(ctx context.Context, s *sqlserver.Session) error {
	tables, err := sqlserver.Column[int32](ctx, s, unalignedQuery)
	for _, table := range tables {
		own := all.of(table)
		for i := range own {
			own[i].unaligned = true
		}
	}
	return err
}
