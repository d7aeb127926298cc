package catalog

import (
	_ "embed"
	"strconv"
	"strings"
)

// Each line of these files is a documented column: view, name, type, and the
// first version that has it where that is later than 2012.
var (
	//go:embed catalog-indexes.tsv
	databaseViews string
	//go:embed catalog-server.tsv
	serverViews string
)

type documentedColumn struct {
	typ   Type
	since int
}

type documentedView struct {
	columns map[string]documentedColumn
	since   int
	// local says that its text follows the database's collation, not the server's.
	local bool
}

var documented = func() map[string]*documentedView {
	views := map[string]*documentedView{}
	readViews(views, databaseViews, true)
	readViews(views, serverViews, false)
	return views
}()

func readViews(views map[string]*documentedView, tsv string, local bool) {
	_, body, _ := strings.Cut(tsv, "\n")
	for line := range strings.Lines(body) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		column := documentedColumn{typ: MustType(fields[2])}
		if len(fields) > 3 {
			column.since, _ = strconv.Atoi(fields[3])
		}
		view := views[fields[0]]
		if view == nil {
			view = &documentedView{columns: map[string]documentedColumn{}, since: column.since, local: local}
			views[fields[0]] = view
		}
		view.columns[fields[1]] = column
	}
}

// parameters lists the views that are table functions.
var parameters = map[string][]Type{
	"sys.dm_db_stats_properties":             {intType, intType},
	"sys.dm_db_incremental_stats_properties": {intType, intType},
	"sys.dm_db_index_physical_stats":         {{Kind: SmallInt}, intType, intType, intType, textType},
	"sys.dm_db_log_stats":                    {intType},
	"sys.dm_os_volume_stats":                 {intType, intType},
	"sys.dm_os_file_exists":                  {textType},
	"sys.dm_os_enumerate_filesystem":         {textType, textType},
}
