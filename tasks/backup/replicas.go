package backup

import (
	"context"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// backupPatience is how long a run waits for another replica to let it in before
// a backup. It does so once, however many databases ask.
const backupPatience = 3 * time.Second

func (t *Task) allowedOnSecondary() bool { return recovery.AllowedOnSecondary(t.Type, t.CopyOnly) }

// notOnSecondary says why the input's secondary never takes the job's backup, or is empty.
func (t *Task) notOnSecondary(in tasks.Input) string {
	switch {
	case !in.Server.Enterprise():
		return "this replica is a secondary, which takes no backups in Standard edition"
	case in.Database.Forwarded && t.Type == chain.Log && !t.CopyOnly && !t.ForwarderLogs:
		return "the log backups of a distributed availability group belong to its primary side, unless forwarder_logs is set"
	case !t.allowedOnSecondary(), t.IgnorePreference && !in.Database.Forwarder:
		return "this replica is a secondary, and the backup is the primary's to take"
	}
	return ""
}

// preferredHere reports whether this replica is preferred for backups, and able.
func preferredHere(ctx context.Context, s *sqlserver.Session, database string) (bool, error) {
	rows, err := sqlserver.Query(ctx, s, `SELECT 1 FROM sys.dm_hadr_database_replica_states
WHERE is_local = 1 AND database_id = DB_ID(@p1) AND synchronization_state IN (1, 2) AND sys.fn_hadr_backup_is_preferred_replica(@p1) = 1`,
		func(one *int) []any { return []any{one} }, database)
	if sqlserver.Denied(err) {
		return false, nil
	}
	return len(rows) > 0, err
}

// resolving reports a replica that has no role, which the role function does not tell from a secondary.
func resolving(ctx context.Context, s *sqlserver.Session, database string) (bool, error) {
	rows, err := sqlserver.Query(ctx, s, `SELECT 1 FROM sys.databases AS d
JOIN sys.dm_hadr_availability_replica_states AS r ON r.replica_id = d.replica_id WHERE d.name = @p1 AND r.role = 0`,
		func(one *int) []any { return []any{one} }, database)
	if sqlserver.Denied(err) {
		return false, nil
	}
	return len(rows) > 0, err
}
