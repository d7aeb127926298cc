package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// Usage is what the server has counted of a database's indexes since it started.
// The zero value stands for counters that could not be read.
type Usage struct {
	// Started is when the server did, by its own clock.
	Started time.Time
	tables  map[int32][]IndexUsage
}

// IndexUsage is one index's counters.
type IndexUsage struct {
	table, index  int32
	Reads, Writes int64
	LastWrite     time.Time
}

// StartedQuery reads when the server started. It needs VIEW SERVER STATE.
const StartedQuery = `SELECT sqlserver_start_time FROM sys.dm_os_sys_info`

const usageQuery = `SELECT object_id, index_id, user_seeks + user_scans + user_lookups, user_updates,
 ISNULL(last_user_update, CAST(N'1900-01-01T00:00:00' AS datetime))
FROM sys.dm_db_index_usage_stats WHERE database_id = DB_ID()`

// ReadUsage reads the counters, if the login may see them.
func ReadUsage(ctx context.Context, s *sqlserver.Session) (Usage, error) {
	u := Usage{tables: map[int32][]IndexUsage{}}
	var rows []IndexUsage
	err := s.Row(ctx, StartedQuery, &u.Started)
	if err == nil {
		rows, err = sqlserver.Query(ctx, s, usageQuery, func(r *IndexUsage) []any {
			return []any{&r.table, &r.index, &r.Reads, &r.Writes, &r.LastWrite}
		})
	}
	switch {
	case sqlserver.Denied(err):
		return Usage{}, nil
	case err != nil:
		return Usage{}, fmt.Errorf("read index usage: %w", err)
	}
	for _, r := range rows {
		u.tables[r.table] = append(u.tables[r.table], r)
	}
	return u, nil
}

// Known reports whether the counters could be read.
func (u Usage) Known() bool { return !u.Started.IsZero() }

// Of returns an index's counters.
func (u Usage) Of(table, index int32) IndexUsage {
	for _, r := range u.tables[table] {
		if r.index == index {
			return r
		}
	}
	return IndexUsage{}
}

// Reads counts the reads of all of a table's indexes.
func (u Usage) Reads(table int32) (reads int64) {
	for _, r := range u.tables[table] {
		reads += r.Reads
	}
	return reads
}
