package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// Obstacle is a state of an index, or of one partition, that rules work out.
type Obstacle struct {
	Index int32
	// Partition is 0 for the whole index.
	Partition int32
	Kind      ObstacleKind
	Filegroup string
}

// ObstacleKind says what is in the way.
type ObstacleKind int

const (
	Disabled ObstacleKind = iota
	ReadOnly
	Offline
)

// IndexDisabled is the reason for leaving a disabled index alone.
const IndexDisabled = "the index is disabled"

// Unreadable says why no work at all can be done on the table, or is empty.
func (t *Table) Unreadable() string {
	for _, o := range t.Obstacles {
		switch {
		case o.Kind == Offline:
			return "filegroup " + sqlserver.Name(o.Filegroup) + " is offline"
		case o.Kind == Disabled && o.Index == 1:
			return "the clustered index is disabled"
		}
	}
	return ""
}

// Disabled reports whether an index is disabled.
func (t *Table) Disabled(index int32) bool {
	return slices.Contains(t.Obstacles, Obstacle{Index: index, Kind: Disabled})
}

// ReadOnly maps the partitions of an index that cannot be changed to the reason.
// Key 0 stands for the whole index, and has one if any partition has.
func (t *Table) ReadOnly(index int32) map[int32]string {
	var reasons map[int32]string
	for _, o := range t.Obstacles {
		if o.Kind != ReadOnly || o.Index != index {
			continue
		}
		if reasons == nil {
			reasons = map[int32]string{}
		}
		reason := "filegroup " + sqlserver.Name(o.Filegroup) + " is read-only"
		reasons[0] = reason
		reasons[o.Partition] = reason
		if o.Partition == 0 {
			for _, p := range t.Partitions.Of(index) {
				reasons[p.Number] = reason
			}
		}
	}
	return reasons
}

func (d *Database) obstruct(table int32, o Obstacle) {
	if t := d.Find(table); t != nil {
		t.Obstacles = append(t.Obstacles, o)
	}
}

func (d *Database) readDisabled(ctx context.Context, s *sqlserver.Session) error {
	type row struct{ table, index int32 }
	rows, err := sqlserver.Query(ctx, s, `SELECT object_id, index_id FROM sys.indexes WHERE is_disabled = 1`,
		func(r *row) []any { return []any{&r.table, &r.index} })
	for _, r := range rows {
		d.obstruct(r.table, Obstacle{Index: r.index, Kind: Disabled})
	}
	return err
}

const (
	offlineFile  = `EXISTS (SELECT 1 FROM sys.database_files AS d WHERE d.data_space_id = f.data_space_id AND d.state <> 0)`
	closedGroups = `SELECT f.data_space_id, f.name, CASE WHEN ` + offlineFile + ` THEN 1 ELSE 0 END
FROM sys.filegroups AS f WHERE f.is_read_only = 1 OR ` + offlineFile

	// Placement joins each index to the filegroup of each of its partitions.
	Placement = `sys.indexes AS i LEFT JOIN sys.destination_data_spaces AS p ON p.partition_scheme_id = i.data_space_id`
	// Filegroup is the filegroup's id in a row of Placement.
	Filegroup = `ISNULL(p.data_space_id, i.data_space_id)`

	indexesIn = `SELECT i.object_id, i.index_id, ISNULL(p.destination_id, 0), ` + Filegroup +
		` FROM ` + Placement + ` WHERE ` + Filegroup + ` IN (%s)`
	lobsIn = `SELECT i.object_id, i.index_id, 0, t.lob_data_space_id FROM sys.tables AS t
JOIN sys.indexes AS i ON i.object_id = t.object_id WHERE i.index_id <= 1 AND t.lob_data_space_id IN (%s)`
)

// readFilegroups finds what lies in filegroups that are read-only or offline.
func (d *Database) readFilegroups(ctx context.Context, s *sqlserver.Session) error {
	type group struct {
		id      int
		name    string
		offline bool
	}
	groups, err := sqlserver.Query(ctx, s, closedGroups, func(g *group) []any { return []any{&g.id, &g.name, &g.offline} })
	if err != nil || len(groups) == 0 {
		return err
	}
	var ids []string
	closed := map[int]Obstacle{}
	for _, g := range groups {
		o := Obstacle{Kind: ReadOnly, Filegroup: g.name}
		if g.offline {
			o.Kind = Offline
		}
		ids = append(ids, strconv.Itoa(g.id))
		closed[g.id] = o
	}
	type row struct {
		table, index, partition int32
		group                   int
	}
	for _, query := range []string{indexesIn, lobsIn} {
		rows, err := sqlserver.Query(ctx, s, fmt.Sprintf(query, strings.Join(ids, ", ")),
			func(r *row) []any { return []any{&r.table, &r.index, &r.partition, &r.group} })
		if err != nil {
			return err
		}
		for _, r := range rows {
			o := closed[r.group]
			t := d.Find(r.table)
			o.Index = r.index
			o.Partition = r.partition
			// A scheme's NEXT USED filegroup is listed too, and holds nothing yet.
			if t != nil && int(r.partition) <= len(t.Partitions.Of(r.index)) {
				d.obstruct(r.table, o)
			}
		}
	}
	return nil
}
