package simulator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
)

// created is when everything in an estate came to be, and its statistics were last updated.
var created = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)

func init() {
	defineObjects()
	defineIndexes()
	defineColumns()
	defineStatistics()
	defineDataSpaces()
}

func defineObjects() {
	type schema struct {
		id   int
		name string
	}
	databaseView("sys.schemas", "schema_id", func(_ *request, db *database, call catalog.Call, emit func(schema)) error {
		for i, name := range db.schemas {
			if !call.Keyed || call.Key == int64(i+1) {
				emit(schema{i + 1, name})
			}
		}
		return nil
	}, catalog.Columns[schema]{"schema_id": func(s schema) any { return s.id }, "name": func(s schema) any { return s.name }})

	objectColumns := func() catalog.Columns[*table] {
		return catalog.Columns[*table]{
			"object_id":     func(t *table) any { return t.id },
			"name":          func(t *table) any { return t.Name },
			"schema_id":     func(t *table) any { return slices.Index(t.db.schemas, t.Schema) + 1 },
			"type":          func(t *table) any { return map[bool]string{false: "U ", true: "V "}[t.View] },
			"is_ms_shipped": func(t *table) any { return t.MSShipped },
			"create_date":   catalog.Const[*table](created),
			"modify_date":   func(t *table) any { return cmp.Or(t.Altered, created) },
		}
	}
	only := func(views bool) func(*table, func(*table)) {
		return func(t *table, emit func(*table)) {
			if t.View == views {
				emit(t)
			}
		}
	}
	tableView("sys.objects", func(t *table, emit func(*table)) { emit(t) }, objectColumns())
	tableView("sys.views", only(true), objectColumns())
	columns := objectColumns()
	columns["is_memory_optimized"] = func(t *table) any { return t.MemoryOptimized }
	columns["is_external"] = func(t *table) any { return t.External }
	columns["lob_data_space_id"] = func(t *table) any {
		if !t.LegacyLOB && t.LOBFilegroup == "" {
			return 0
		}
		return t.db.filegroupID(t.LOBFilegroup)
	}
	tableView("sys.tables", only(false), columns)
}

// indexRow is an index, or one of its partitions.
type indexRow struct {
	table *table
	*estate.Index
	number int
	part   *estate.Storage
	// indexPages spares each of many partitions adding them all up.
	indexPages int64
}

func eachIndex(t *table, emit func(indexRow)) {
	for i := range t.Indexes {
		emit(indexRow{table: t, Index: &t.Indexes[i]})
	}
}

// eachPartition leaves out what has no pages under the table's own id.
func eachPartition(t *table, emit func(indexRow)) {
	eachIndex(t, func(row indexRow) {
		if row.Kind == estate.XML || row.Kind == estate.Spatial || row.Hypothetical || row.Disabled && !row.HoldsRows() {
			return
		}
		row.indexPages = row.TotalPages()
		for n, part := range row.Parts() {
			row.number, row.part = n+1, part
			emit(row)
		}
	})
}

// eachRowset is eachPartition, with a second row for each partition that is being rebuilt online.
func eachRowset(t *table, emit func(indexRow)) {
	eachPartition(t, func(row indexRow) {
		op := row.Resumable
		if row.part.Copying || op != nil && (op.Partition == 0 || op.Partition == row.number) {
			second, half := row, *row.part
			half.Pages, half.Rebuilds = half.Pages/2, half.Rebuilds+1
			second.part = &half
			emit(second)
		}
		emit(row)
	})
}

var indexTypes = []string{estate.Heap, estate.Clustered, estate.Nonclustered, estate.XML, estate.Spatial, estate.ClusteredColumnstore, estate.Columnstore, estate.Hash}

// indexColumns adds the keys of an index's row to its other columns.
func indexColumns(columns catalog.Columns[indexRow]) catalog.Columns[indexRow] {
	columns["object_id"] = func(i indexRow) any { return i.table.id }
	columns["index_id"] = func(i indexRow) any { return i.ID }
	return columns
}

// rows shares the table's among the partitions by their pages.
func (i indexRow) rows() int64 {
	if len(i.Partitions) == 0 {
		return i.table.Rows
	}
	return int64(float64(i.table.Rows) * float64(i.part.Pages) / float64(max(i.indexPages, 1)))
}

// partitionID changes with each rebuild, which makes a new rowset.
func (i indexRow) partitionID() any {
	return int64(i.table.id)<<38 | int64(i.ID)<<28 | int64(i.number)<<14 | int64(i.part.Rebuilds%(1<<14))
}

func (i indexRow) dataSpace() int {
	switch {
	case i.table.MemoryOptimized:
		return 0
	case len(i.Partitions) > 0: // a partition scheme of its own
		return i.table.id<<10 | i.ID
	}
	return i.table.db.filegroupID(i.Filegroup)
}

func defineIndexes() {
	tableView("sys.indexes", eachIndex, indexColumns(catalog.Columns[indexRow]{
		"name":             func(i indexRow) any { return when(i.Kind != estate.Heap, i.Name) },
		"type":             func(i indexRow) any { return slices.Index(indexTypes, i.Kind) },
		"data_space_id":    func(i indexRow) any { return i.dataSpace() },
		"fill_factor":      func(i indexRow) any { return i.FillFactor },
		"is_padded":        func(i indexRow) any { return i.Padded },
		"is_disabled":      func(i indexRow) any { return i.Disabled },
		"is_hypothetical":  func(i indexRow) any { return i.Hypothetical },
		"allow_page_locks": func(i indexRow) any { return i.AllowsPageLocks() },
		"has_filter":       func(i indexRow) any { return i.Filtered },
	}))
	tableView("sys.partitions", eachRowset, indexColumns(catalog.Columns[indexRow]{
		"partition_id":          indexRow.partitionID,
		"partition_number":      func(i indexRow) any { return i.number },
		"rows":                  func(i indexRow) any { return i.rows() },
		"data_compression_desc": func(i indexRow) any { return strings.ToUpper(cmp.Or(i.part.Compression, "none")) },
	}))
	pages := func(columnstore, rowstore bool) func(indexRow) any {
		return func(i indexRow) any {
			if i.table.MemoryOptimized || i.IsColumnstore() && !columnstore || !i.IsColumnstore() && !rowstore {
				return 0
			}
			return i.part.Pages
		}
	}
	tableView("sys.dm_db_partition_stats", eachRowset, indexColumns(catalog.Columns[indexRow]{
		"partition_id":           indexRow.partitionID,
		"partition_number":       func(i indexRow) any { return i.number },
		"in_row_data_page_count": pages(false, true),
		"lob_used_page_count":    pages(true, false),
		"used_page_count":        pages(true, true),
		"reserved_page_count":    pages(true, true),
		"row_count":              func(i indexRow) any { return i.rows() },
	}))

	view("sys.dm_db_index_usage_stats", "database_id", func(r *request, call catalog.Call, emit func(indexRow)) error {
		for _, db := range r.server.databases {
			if call.Keyed && call.Key != int64(db.id) {
				continue
			}
			for _, t := range db.tables {
				eachIndex(t, func(i indexRow) {
					if (i.Reads > 0 || !t.LastWrite.IsZero()) && i.Kind != estate.Spatial && !t.MemoryOptimized {
						emit(i)
					}
				})
			}
		}
		return r.needsServerState()
	}, indexColumns(catalog.Columns[indexRow]{
		"database_id":      func(i indexRow) any { return i.table.db.id },
		"user_seeks":       catalog.Const[indexRow](0),
		"user_lookups":     catalog.Const[indexRow](0),
		"user_scans":       func(i indexRow) any { return i.Reads },
		"user_updates":     func(i indexRow) any { return i.table.Writes },
		"last_user_update": func(i indexRow) any { return i.table.LastWrite },
	}))
}

// column is one of those that a table has for each trait that limits maintenance.
type column struct {
	id, typeID, length int
	name               string
}

var (
	keyColumn    = column{1, 56, 4, "id"}
	legacyColumn = column{2, 35, 16, "letter"}
	traitColumns = map[string]column{
		estate.Computed:   {3, 56, 4, estate.Computed},
		estate.Rowversion: {4, 189, 8, estate.Rowversion},
		estate.LOB:        {5, 231, -1, estate.LOB},
	}
)

func defineColumns() {
	type row struct {
		indexRow
		column   column
		included bool
	}
	tableView("sys.columns", func(t *table, emit func(row)) {
		emit(row{indexRow: indexRow{table: t}, column: keyColumn})
		if t.LegacyLOB {
			emit(row{indexRow: indexRow{table: t}, column: legacyColumn})
		}
		for _, trait := range []string{estate.Computed, estate.Rowversion, estate.LOB} {
			if slices.ContainsFunc(t.Indexes, func(i estate.Index) bool { return i.Key == trait || i.Included == trait }) {
				emit(row{indexRow: indexRow{table: t}, column: traitColumns[trait]})
			}
		}
	}, catalog.Columns[row]{
		"object_id":      func(c row) any { return c.table.id },
		"column_id":      func(c row) any { return c.column.id },
		"name":           func(c row) any { return c.column.name },
		"system_type_id": func(c row) any { return c.column.typeID },
		"max_length":     func(c row) any { return c.column.length },
		"is_computed":    func(c row) any { return c.column.name == estate.Computed },
		"is_filestream":  catalog.Const[row](false),
		"is_sparse":      catalog.Const[row](false),
	})
	tableView("sys.index_columns", func(t *table, emit func(row)) {
		eachIndex(t, func(i indexRow) {
			if i.Kind != estate.Heap || len(i.Partitions) > 0 {
				emit(row{i, cmp.Or(traitColumns[i.Key], keyColumn), i.IsColumnstore()})
			}
			if i.Included != "" {
				emit(row{i, traitColumns[i.Included], true})
			}
		})
	}, catalog.Columns[row]{
		"object_id":          func(c row) any { return c.table.id },
		"index_id":           func(c row) any { return c.ID },
		"column_id":          func(c row) any { return c.column.id },
		"is_included_column": func(c row) any { return c.included },
		"key_ordinal": func(c row) any {
			return count(!c.included && (c.Kind == estate.Clustered || c.Kind == estate.Nonclustered || c.Kind == estate.Hash))
		},
		"partition_ordinal":          func(c row) any { return count((!c.included || c.IsColumnstore()) && len(c.Partitions) > 0) },
		"column_store_order_ordinal": func(c row) any { return count(c.Ordered) },
	})
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (db *database) filegroupID(name string) int {
	return 2 + slices.IndexFunc(db.Filegroups, func(f estate.Filegroup) bool { return f.Name == name })
}

// eachSchemePartition visits the partitions of all partition schemes, or of the one that is asked for.
func eachSchemePartition(db *database, call catalog.Call, emit func(indexRow)) {
	tables := db.tables
	if call.Keyed {
		tables = []*table{db.tableIDs[int(call.Key>>10)]}
	}
	for _, t := range tables {
		if t == nil {
			continue
		}
		eachPartition(t, func(i indexRow) {
			if len(i.Partitions) > 0 && (!call.Keyed || call.Key == int64(i.dataSpace())) {
				emit(i)
			}
		})
	}
}

func defineDataSpaces() {
	type filegroup struct {
		id int
		estate.Filegroup
	}
	databaseView("sys.filegroups", "", func(_ *request, db *database, _ catalog.Call, emit func(filegroup)) error {
		emit(filegroup{1, *db.Filegroup("")})
		for _, f := range db.Filegroups {
			emit(filegroup{db.filegroupID(f.Name), f})
		}
		return nil
	}, catalog.Columns[filegroup]{
		"data_space_id": func(f filegroup) any { return f.id },
		"name":          func(f filegroup) any { return f.Name },
		"type":          catalog.Const[filegroup]("FG"),
		"is_read_only":  func(f filegroup) any { return f.ReadOnly },
	})
	databaseView("sys.partition_schemes", "data_space_id", func(_ *request, db *database, call catalog.Call, emit func(indexRow)) error {
		eachSchemePartition(db, call, func(i indexRow) {
			if i.number == 1 {
				emit(i)
			}
		})
		return nil
	}, catalog.Columns[indexRow]{
		"data_space_id": func(i indexRow) any { return i.dataSpace() },
		// Those with as many partitions share a function.
		"function_id": func(i indexRow) any { return len(i.Partitions) },
	})
	databaseView("sys.destination_data_spaces", "partition_scheme_id", func(_ *request, db *database, call catalog.Call, emit func(indexRow)) error {
		eachSchemePartition(db, call, emit)
		return nil
	}, catalog.Columns[indexRow]{
		"partition_scheme_id": func(i indexRow) any { return i.dataSpace() },
		"destination_id":      func(i indexRow) any { return i.number },
		"data_space_id":       func(i indexRow) any { return i.table.db.filegroupID(i.part.Filegroup) },
	})
}
