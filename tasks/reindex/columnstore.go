package reindex

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// rowGroups sums up the compressed row groups of one partition.
type rowGroups struct{ rows, deleted, small int64 }

// rowGroupSource is a view that adds to the figures of rowGroups.
type rowGroupSource struct{ view, sums, condition string }

// A small row group is under half full.
var (
	compressedGroups = rowGroupSource{"sys.column_store_row_groups",
		"SUM(g.total_rows), SUM(ISNULL(g.deleted_rows, 0)), SUM(CASE WHEN g.total_rows < 524288 THEN 1 ELSE 0 END)", "g.state = 3"}
	// A nonclustered columnstore keeps deleted rows in a buffer, before its row groups count them.
	deleteBuffers = rowGroupSource{"sys.internal_partitions", "0, SUM(g.rows), 0", "g.internal_object_type = 4"}
	// A group that a full dictionary cut short cannot be merged. Only a login with CONTROL on the table is told.
	fullDictionaries = rowGroupSource{"sys.dm_db_column_store_row_group_physical_stats",
		"0, 0, 0 - COUNT(*)", "g.state = 3 AND g.total_rows < 524288 AND g.trim_reason = 4"}
)

// query filters both sides, so that no order of the join opens a table that is not selected.
func (s rowGroupSource) query(selected catalog.Filter) string {
	return `SELECT g.object_id, g.index_id, g.partition_number, ` + s.sums + `
FROM sys.indexes AS i JOIN ` + s.view + ` AS g ON g.object_id = i.object_id AND g.index_id = i.index_id
WHERE i.type IN (5, 6) AND ` + s.condition + ` AND ` + selected("i.object_id") + ` AND ` + selected("g.object_id") + `
GROUP BY g.object_id, g.index_id, g.partition_number`
}

// readRowGroups measures the columnstores of the selected tables.
func (all indexes) readRowGroups(ctx context.Context, s *sqlserver.Session, selection *catalog.Selection) error {
	anySmall, err := all.addRowGroups(ctx, s, selection, compressedGroups)
	if err == nil && all.has(nonclusteredColumnstore) {
		_, err = all.addRowGroups(ctx, s, selection, deleteBuffers)
	}
	if err != nil || !anySmall {
		return err
	}
	if _, err := all.addRowGroups(ctx, s, selection, fullDictionaries); !sqlserver.Denied(err) {
		return err
	}
	return nil
}

func (all indexes) addRowGroups(ctx context.Context, s *sqlserver.Session, selection *catalog.Selection,
	source rowGroupSource) (anySmall bool, err error) {
	type row struct {
		table, id, partition int32
		rowGroups
	}
	rows, err := catalog.Query(ctx, s, selection, source.query, func(r *row) []any {
		return []any{&r.table, &r.id, &r.partition, &r.rows, &r.deleted, &r.small}
	})
	for _, r := range rows {
		at, found := all.search(r.table, r.id)
		if !found {
			continue
		}
		if all[at].rowGroups == nil {
			all[at].rowGroups = map[int32]rowGroups{}
		}
		sum := all[at].rowGroups[r.partition]
		all[at].rowGroups[r.partition] = rowGroups{sum.rows + r.rows, sum.deleted + r.deleted, sum.small + r.small}
		anySmall = anySmall || r.small > 0
	}
	return anySmall, err
}

// columnstoreFigures judges one partition or, with 0, the whole index.
func (i index) columnstoreFigures(partition int32) *figures {
	sum := i.rowGroups[partition]
	if partition == 0 {
		for _, each := range i.rowGroups { // groups are merged only within a partition
			sum = rowGroups{sum.rows + each.rows, sum.deleted + each.deleted, max(sum.small, each.small)}
		}
	}
	return &figures{Deleted: min(100*float64(sum.deleted)/float64(max(sum.rows, 1)), 100), SmallGroups: sum.small}
}
