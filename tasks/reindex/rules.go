package reindex

import (
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// limits say what the server allows for one index. An empty reason allows the action.
type limits struct {
	NoReorganize string `json:"no_reorganize,omitempty"`
	NoRebuild    string `json:"no_rebuild,omitempty"`
	NoOnline     string `json:"no_online,omitempty"`
	Resumable    bool   `json:"resumable,omitempty"`
	// Serial is set if an online rebuild on several cores would fragment it again.
	Serial bool `json:"serial,omitempty"`
	// Ordered is set if a rebuild sorts a columnstore, which only one core does in full.
	Ordered bool `json:"ordered,omitempty"`
	// Unaligned rules out a change to the compression of one partition.
	Unaligned bool `json:"unaligned,omitempty"`
	// Sparse rules out compression.
	Sparse bool `json:"sparse,omitempty"`
}

// forbids says why an action is impossible, or is empty.
func (l limits) forbids(action string) string {
	switch {
	case action == reorganize:
		return l.NoReorganize
	case action == rebuildOnline && l.NoRebuild == "":
		return l.NoOnline
	}
	return l.NoRebuild
}

func canResume(server sqlserver.Server) bool { return server.Enterprise() && server.Since(2017) }

// limitsOf applies the server's rules to an index among its table's.
func limitsOf(server sqlserver.Server, table *catalog.Table, siblings indexes, i index) limits {
	l := limits{NoOnline: whyOffline(server, siblings, i), Serial: !i.pageLocks && !i.kind.columnstore(), Sparse: i.sparse}
	l.Unaligned = i.unaligned
	l.Ordered = i.ordered || i.kind == heap && slices.ContainsFunc(siblings, func(other index) bool { return other.ordered })
	switch {
	case i.kind == heap:
		l.NoReorganize = "a heap has no order"
		l.NoRebuild = whyNotHeap(table)
	case l.Serial:
		l.NoReorganize = "page locks are off"
	}
	l.Resumable = canResume(server) && i.kind.btree() && !i.filtered && !i.oddKey && !i.oddIncluded && !siblings.has(clusteredColumnstore)
	return l
}

func whyOffline(server sqlserver.Server, siblings indexes, i index) string {
	switch {
	case !server.Enterprise():
		return "this edition has no online rebuilds"
	case i.kind.internal():
		return "XML, spatial and JSON indexes are only rebuilt offline"
	case i.legacyLOB:
		return "the table has a text, ntext, image or FILESTREAM column"
	case i.ordered && !server.Since(2025):
		return "an ordered columnstore needs SQL Server 2025"
	case siblings.has(clusteredColumnstore) && !server.Since(2019):
		return "a table with a clustered columnstore needs SQL Server 2019"
	case (i.kind == nonclusteredColumnstore || i.kind == heap && siblings.hasColumnstore()) && !server.Since(2017):
		return "a nonclustered columnstore needs SQL Server 2017"
	}
	return ""
}

// whyNotHeap looks at the indexes that a heap's rebuild would rebuild with it.
func whyNotHeap(table *catalog.Table) string {
	for _, o := range table.Obstacles {
		switch {
		case o.Kind == catalog.Disabled:
			return heapWouldEnable
		case o.Index != 0:
			return "it would rebuild an index in a read-only filegroup"
		}
	}
	return ""
}

const heapWouldEnable = "it would enable the table's disabled indexes"
