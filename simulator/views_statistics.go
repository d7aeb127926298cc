package simulator

import (
	"cmp"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
)

// statisticRow is a statistic, or one partition of an incremental one.
type statisticRow struct {
	table *table
	*estate.Statistic
	partition      int
	rows, modified int64
}

// known is false for a statistic without a histogram, whose properties are NULL.
func (s statisticRow) known() bool {
	return s.Rows > 0 && (s.OnColumn || !s.table.Source(s.Statistic).IsColumnstore())
}

func (s statisticRow) sampled() int64 {
	pages := s.table.Source(s.Statistic).TotalPages()
	share := cmp.Or(s.SampledPercent/100, float64(machine.DefaultSample(pages, s.Rows))/float64(max(pages, 1)), 1)
	return int64(share * float64(s.rows))
}

func statisticColumns(columns catalog.Columns[statisticRow]) catalog.Columns[statisticRow] {
	columns["object_id"] = func(s statisticRow) any { return s.table.id }
	columns["stats_id"] = func(s statisticRow) any { return s.ID }
	return columns
}

// awaitSchema takes a table's schema lock for a moment, as the views that open its rowsets do at any isolation level.
func (r *request) awaitSchema(t *table) error {
	if r.server.locks[t] == nil {
		return nil
	}
	brief := &claim{mode: SchemaStability}
	defer r.server.withdraw(t, func(c *claim) bool { return c == brief })
	return r.wait(t, brief, r.lockPatience())
}

func defineStatistics() {
	tableView("sys.stats", func(t *table, emit func(statisticRow)) {
		for i := range t.Statistics {
			emit(statisticRow{table: t, Statistic: &t.Statistics[i]})
		}
	}, statisticColumns(catalog.Columns[statisticRow]{
		"name":                 func(s statisticRow) any { return s.Name },
		"auto_created":         func(s statisticRow) any { return s.OnColumn },
		"no_recompute":         func(s statisticRow) any { return s.NoRecompute },
		"has_filter":           func(s statisticRow) any { return !s.OnColumn && s.table.Source(s.Statistic).Filtered },
		"is_temporary":         catalog.Const[statisticRow](false),
		"is_incremental":       func(s statisticRow) any { return s.ByPartition != nil },
		"has_persisted_sample": func(s statisticRow) any { return s.PersistedSample > 0 },
	}))

	// An unknown id, or a missing permission, gives no row and no error.
	properties := func(name, extra string, read func(statisticRow) any, rows func(statisticRow, func(statisticRow))) {
		databaseView(name, "", func(r *request, db *database, call catalog.Call, emit func(statisticRow)) error {
			t := db.tableIDs[intArg(call.Args, 0)]
			if err := r.awaitSchema(t); err != nil {
				return err
			}
			if t.visible() && !t.Unreadable {
				if stat := t.statistic(intArg(call.Args, 1)); stat != nil {
					rows(statisticRow{table: t, Statistic: stat, rows: stat.Rows, modified: stat.Modified}, emit)
				}
			}
			return nil
		}, statisticColumns(catalog.Columns[statisticRow]{
			"last_updated":         func(s statisticRow) any { return when(s.known(), cmp.Or(s.Updated, created)) },
			"rows":                 func(s statisticRow) any { return when(s.known(), s.rows) },
			"unfiltered_rows":      func(s statisticRow) any { return when(s.known(), s.rows) },
			"rows_sampled":         func(s statisticRow) any { return when(s.known(), s.sampled()) },
			"modification_counter": func(s statisticRow) any { return when(s.known(), s.modified) },
			extra:                  read,
		}))
	}
	properties("sys.dm_db_stats_properties", "persisted_sample_percent", func(s statisticRow) any { return when(s.known(), s.PersistedSample) },
		func(s statisticRow, emit func(statisticRow)) { emit(s) })
	properties("sys.dm_db_incremental_stats_properties", "partition_number", func(s statisticRow) any { return s.partition },
		func(s statisticRow, emit func(statisticRow)) {
			base := indexRow{table: s.table, Index: s.table.Base(), indexPages: s.table.Base().TotalPages()}
			for i, modified := range s.ByPartition {
				base.part = &base.Partitions[i]
				s.partition, s.modified, s.rows = i+1, modified, base.rows()
				emit(s)
			}
		})
}
