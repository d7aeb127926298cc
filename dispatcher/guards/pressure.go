// Package guards reads the signs that maintenance is hurting a server: blocked
// users, a filling transaction log, a replica falling behind.
package guards

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/internal/mssql"
)

const (
	pageBytes = 8192
	megabyte  = 1 << 20
)

// Log says why work should wait for the session's database's transaction log,
// or is empty. The log counts as full at the size to which it can still grow.
func Log(ctx context.Context, s *mssql.Session, server mssql.Server, percent float64) (string, error) {
	query := `SELECT u.used_log_space_in_bytes, f.size, f.max_size, f.growth, ISNULL(v.volume_mount_point, N''), v.available_bytes
FROM sys.dm_db_log_space_usage AS u JOIN sys.database_files AS f ON f.type = 1 OUTER APPLY sys.dm_os_volume_stats(DB_ID(), f.file_id) AS v`
	if server.Edition == mssql.AzureDatabase {
		query = `SELECT u.used_log_space_in_bytes, f.size, f.max_size, f.growth, N'', CAST(NULL AS bigint)
FROM sys.dm_db_log_space_usage AS u JOIN sys.database_files AS f ON f.type = 1`
	}
	var used int64
	files, err := mssql.Query(ctx, s, query, func(f *logFile) []any {
		return []any{&used, &f.pages, &f.maxPages, &f.growth, &f.volume, &f.volumeFree}
	})
	limit := logLimit(files)
	if err != nil || limit == 0 || 100*float64(used)/float64(limit) < percent {
		return "", err
	}
	return fmt.Sprintf("the transaction log holds %d MB of at most %d MB, over the guard's %g%%", used/megabyte, limit/megabyte, percent), nil
}

type logFile struct {
	pages, maxPages, growth int64
	volume                  string
	volumeFree              *int64 // bytes; nil if unknown
}

// logLimit is the size in bytes that the files can reach together.
func logLimit(files []logFile) (limit int64) {
	const largestFile = 2 << 40
	claimed := map[string]int64{} // files on one volume share its free space
	for _, f := range files {
		size := f.pages * pageBytes
		room := max(0, f.maxPages*pageBytes-size)
		switch {
		case f.growth == 0:
			room = 0
		case f.maxPages < 0:
			room = largestFile - size
		}
		if f.volumeFree != nil {
			room = min(room, max(0, *f.volumeFree-claimed[f.volume]))
			claimed[f.volume] += room
		}
		limit += size + room
	}
	return limit
}

// Replicas says why work should wait for the replicas of the session's
// database, or is empty. A limit of 0 is no limit.
func Replicas(ctx context.Context, s *mssql.Session, sendMB, redoMB int64) (string, error) {
	var sendKB, redoKB int64
	err := s.Row(ctx, `SELECT ISNULL(MAX(log_send_queue_size), 0), ISNULL(MAX(redo_queue_size), 0)
FROM sys.dm_hadr_database_replica_states WHERE database_id = DB_ID() AND is_local = 0`, &sendKB, &redoKB)
	switch {
	case sendMB > 0 && sendKB > sendMB*1024:
		return fmt.Sprintf("a replica's send queue is %d MB, over the guard's %d MB", sendKB/1024, sendMB), err
	case redoMB > 0 && redoKB > redoMB*1024:
		return fmt.Sprintf("a replica's redo queue is %d MB, over the guard's %d MB", redoKB/1024, redoMB), err
	}
	return "", err
}
