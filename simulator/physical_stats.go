package simulator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	definePhysicalStats()
	defineRowGroups()
}

// scanRequest holds the arguments of dm_db_index_physical_stats. NULL means
// all, and so does 0, except for the index, where -1 does.
type scanRequest struct {
	database, object, index, partition int
	mode                               string
}

// scannedRow is one allocation unit at one level of a partition.
type scannedRow struct {
	indexRow
	mode, unit    string
	level         int
	pages         int64
	fragmentation float64
}

func (r scannedRow) leaf() bool { return r.level == 0 && r.unit == "IN_ROW_DATA" }

var scannedTypes = map[string]string{estate.Heap: "HEAP", estate.Clustered: "CLUSTERED INDEX", estate.Nonclustered: "NONCLUSTERED INDEX",
	estate.XML: "PRIMARY XML INDEX", estate.Spatial: "EXTENDED INDEX", estate.ClusteredColumnstore: "CLUSTERED INDEX", estate.Columnstore: "NONCLUSTERED INDEX"}

func definePhysicalStats() {
	unlessLimited := func(read func(scannedRow) any) func(scannedRow) any {
		return func(r scannedRow) any { return when(r.mode != "LIMITED", read(r)) }
	}
	view("sys.dm_db_index_physical_stats", "", func(r *request, call catalog.Call, emit func(scannedRow)) error {
		scan := scanRequest{intArg(call.Args, 0), intArg(call.Args, 1), intArg(call.Args, 2), intArg(call.Args, 3), strings.ToUpper(cmp.Or(textArg(call.Args, 4), "LIMITED"))}
		if len(call.Args) > 2 && call.Args[2] == nil {
			scan.index = -1
		}
		tables, err := scan.tables(r)
		for _, t := range tables {
			if err == nil {
				err = scan.table(r, t, emit)
			}
		}
		return err
	}, catalog.Columns[scannedRow]{
		"database_id":          func(r scannedRow) any { return r.table.db.id },
		"object_id":            func(r scannedRow) any { return r.table.id },
		"index_id":             func(r scannedRow) any { return r.ID },
		"partition_number":     func(r scannedRow) any { return r.number },
		"index_type_desc":      func(r scannedRow) any { return scannedTypes[r.Kind] },
		"alloc_unit_type_desc": func(r scannedRow) any { return r.unit },
		"index_level":          func(r scannedRow) any { return r.level },
		"page_count":           func(r scannedRow) any { return r.pages },
		"avg_fragmentation_in_percent": func(r scannedRow) any {
			return when(r.Kind != estate.Heap || r.mode != "SAMPLED", r.fragmentation)
		},
		"avg_page_space_used_in_percent": unlessLimited(func(r scannedRow) any { return r.part.PageDensity() }),
		// A forwarded row counts twice.
		"record_count":           unlessLimited(func(r scannedRow) any { return when(r.leaf(), r.rows()+r.part.Forwarded) }),
		"forwarded_record_count": unlessLimited(func(r scannedRow) any { return when(r.leaf() && r.Kind == estate.Heap, r.part.Forwarded) }),
	})
}

func (scan scanRequest) tables(r *request) (tables []*table, err error) {
	s, databases := r.server, r.server.databases
	switch {
	case scan.mode != "LIMITED" && scan.mode != "SAMPLED" && scan.mode != "DETAILED":
		return nil, tsql.Errorf(2561, 16, "Invalid parameter 5 specified for dm_db_index_physical_stats.")
	case scan.database == 0 && scan.object != 0, scan.object == 0 && scan.index != -1, scan.index == -1 && scan.partition != 0:
		return nil, tsql.Errorf(2561, 16, "A parameter of dm_db_index_physical_stats is given although the one before it is NULL.")
	case scan.database != 0 && s.databaseByID(scan.database) == nil:
		return nil, tsql.Errorf(2521, 16, "Could not find database ID %d. The database ID either does not exist, or the database was dropped before a statement tried to use it.", scan.database)
	case scan.database != 0:
		databases = []*database{s.databaseByID(scan.database)}
	}
	for _, db := range databases {
		if _, err := r.open(db.Name); err != nil {
			return nil, err
		}
		if scan.object == 0 {
			tables = append(tables, db.tables...)
		}
	}
	if scan.object == 0 {
		return tables, cmp.Or(r.enter(databases[0].Name, nil), s.needs("VIEW DATABASE STATE"))
	}
	t := databases[0].tableIDs[scan.object]
	if err := r.enter(databases[0].Name, t); err != nil {
		return nil, err
	}
	if t.visible() && !t.alterable() { // an owner has CONTROL, which will do
		err = s.needs("VIEW DATABASE STATE")
	}
	return []*table{t}, err
}

func (scan scanRequest) table(r *request, t *table, emit func(scannedRow)) error {
	if t.visible() {
		if err := r.lock(t, IntentShared); err != nil {
			return err
		}
	}
	// On a Managed Instance the function looks into another copy of these two.
	misled := r.server.spec.Edition == estate.AzureInstance && t != nil && (t.db.Name == "master" || t.db.Name == "model")
	if !t.visible() || misled {
		if scan.object == 0 {
			return nil
		}
		return tsql.Errorf(2573, 16, "Could not find table or object ID %d. Check system catalog.", scan.object)
	}
	parts, err := scan.partitions(t)
	if err != nil {
		return err
	}
	rates, megabytes := r.server.options.Rates, map[int]float64{}
	for _, part := range parts {
		megabytes[part.ID] += machine.Megabytes(part.part.Pages)
	}
	var pieces []machine.Work
	for _, size := range megabytes {
		pieces = append(pieces, map[string]machine.Work{
			"LIMITED":  {MB: size, Rate: rates.LimitedStats, Traffic: 0.01},
			"SAMPLED":  {MB: size, Rate: rates.SampledStats, Traffic: 0.01},
			"DETAILED": {MB: size, Rate: rates.FullScan, Traffic: 1},
		}[scan.mode])
	}
	if _, err := r.work(false, pieces...); err != nil {
		return err
	}
	for _, part := range parts {
		scan.report(part, emit)
	}
	return nil
}

func (scan scanRequest) partitions(t *table) (parts []indexRow, err error) {
	if index := t.IndexByID(scan.index); scan.index != -1 && index == nil {
		return nil, tsql.Errorf(2591, 16, "Cannot find a row in the system catalog with the index ID %d for table \"%s\".", scan.index, t.Name)
	} else if index != nil && (scan.partition < 0 || scan.partition > len(index.Parts())) {
		return nil, tsql.Errorf(2586, 16, "Cannot find partition number %d for index \"%s\", table \"%s\".", scan.partition, index.Name, t.Name)
	}
	eachIndex(t, func(row indexRow) {
		if scan.index != -1 && row.ID != scan.index || row.Disabled || row.Hypothetical || t.MemoryOptimized {
			return
		}
		row.indexPages = row.TotalPages()
		for n, part := range row.Parts() {
			if row.number, row.part = n+1, part; scan.partition != 0 && scan.partition != row.number {
				continue
			}
			if t.db.Filegroup(part.Filegroup).Offline {
				err = tsql.Errorf(667, 16, "The index \"%s\" for table \"%s\" resides on a filegroup that cannot be accessed because it is offline, is being restored, or is defunct.", row.Name, t.FullName())
			}
			parts = append(parts, row)
		}
	})
	return parts, err
}

// report also gives the rows that a careless query would mistake for the leaf level.
func (scan scanRequest) report(part indexRow, emit func(scannedRow)) {
	row := scannedRow{indexRow: part, mode: scan.mode, unit: "IN_ROW_DATA", pages: part.part.Pages, fragmentation: part.part.Fragmentation}
	if row.mode == "SAMPLED" && row.pages < 10_000 {
		row.mode = "DETAILED"
	}
	if part.IsColumnstore() {
		row.pages, row.fragmentation = 0, 0
	}
	emit(row)
	if row.mode == "DETAILED" && part.Kind != estate.Heap && row.pages > 1 {
		emit(scannedRow{indexRow: part, mode: row.mode, unit: row.unit, level: 1, pages: row.pages/500 + 1, fragmentation: 99})
	}
	if part.HoldsRows() && part.table.LegacyLOB || part.Included == estate.LOB {
		emit(scannedRow{indexRow: part, mode: row.mode, unit: "LOB_DATA", pages: 1})
	}
}

// columnstoreView has rows for each partition of a columnstore, and waits for the schema lock of its table.
func columnstoreView[R any](name string, rows func(r *request, part indexRow, emit func(R)), columns catalog.Columns[R]) {
	databaseView(name, "object_id", func(r *request, db *database, call catalog.Call, emit func(R)) error {
		tables := slices.Clone(db.tables)
		if call.Keyed {
			tables = []*table{db.tableIDs[int(call.Key)]}
		}
		for _, t := range tables {
			if !t.visible() || !slices.ContainsFunc(t.Indexes, func(i estate.Index) bool { return i.IsColumnstore() }) {
				continue
			}
			if err := r.awaitSchema(t); err != nil {
				return err
			}
			eachPartition(t, func(part indexRow) {
				if part.IsColumnstore() {
					rows(r, part, emit)
				}
			})
		}
		return nil
	}, columns)
}

type rowGroupRow struct {
	indexRow
	estate.RowGroup
	id int
}

func eachRowGroup(_ *request, part indexRow, emit func(rowGroupRow)) {
	for id, group := range part.part.RowGroups {
		emit(rowGroupRow{part, group, id})
	}
}

// trimReason says why a compressed group is not full.
func (r rowGroupRow) trimReason() (int, string) {
	switch {
	case r.FullDictionary:
		return 4, "DICTIONARY_SIZE"
	case r.Rows >= 1<<20:
		return 1, "NO_TRIM"
	}
	return 2, "BULKLOAD"
}

func rowGroupColumns() catalog.Columns[rowGroupRow] {
	return catalog.Columns[rowGroupRow]{
		"object_id":        func(r rowGroupRow) any { return r.table.id },
		"index_id":         func(r rowGroupRow) any { return r.ID },
		"partition_number": func(r rowGroupRow) any { return r.number },
		"row_group_id":     func(r rowGroupRow) any { return r.id },
		"state":            func(r rowGroupRow) any { return map[bool]int{true: 1, false: 3}[r.Open] },
		"total_rows":       func(r rowGroupRow) any { return r.Rows },
		"deleted_rows":     func(r rowGroupRow) any { return r.Deleted },
	}
}

func defineRowGroups() {
	columnstoreView("sys.column_store_row_groups", eachRowGroup, rowGroupColumns())

	columns := rowGroupColumns()
	columns["state_desc"] = func(r rowGroupRow) any { return map[bool]string{true: "OPEN", false: "COMPRESSED"}[r.Open] }
	columns["trim_reason"] = func(r rowGroupRow) any { reason, _ := r.trimReason(); return when(!r.Open, reason) }
	columns["trim_reason_desc"] = func(r rowGroupRow) any { _, text := r.trimReason(); return when(!r.Open, text) }
	columnstoreView("sys.dm_db_column_store_row_group_physical_stats", func(r *request, part indexRow, emit func(rowGroupRow)) {
		if part.table.alterable() && r.server.may("CONTROL") {
			eachRowGroup(r, part, emit)
		}
	}, columns)

	// Of the internal rowsets, only a nonclustered columnstore's delete buffer is known.
	columnstoreView("sys.internal_partitions", func(_ *request, part indexRow, emit func(indexRow)) {
		if part.Kind == estate.Columnstore {
			emit(part)
		}
	}, indexColumns(catalog.Columns[indexRow]{
		"partition_number":     func(i indexRow) any { return i.number },
		"internal_object_type": catalog.Const[indexRow](4),
		"rows":                 func(i indexRow) any { return i.part.BufferedDeletes },
	}))
}
