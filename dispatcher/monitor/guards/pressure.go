// Package guards reads the signs that maintenance is hurting a server: blocked
// users, a filling transaction log, a replica falling behind.
package guards

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/space"
)

// Log says why work should wait for the session's database's transaction log,
// or is empty. The log counts as full at the size to which it can still grow.
func Log(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, percent float64) (string, error) {
	log, err := space.Log(ctx, s, server)
	if err != nil {
		return "", err
	}
	return space.LogPressure(log, percent), nil
}

// Replicas says why work should wait for the replicas of the session's
// database, or is empty. A limit of 0 is no limit.
func Replicas(ctx context.Context, s *sqlserver.Session, sendMB, redoMB int64) (string, error) {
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
