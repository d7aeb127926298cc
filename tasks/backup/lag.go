package backup

import (
	"context"
	"database/sql"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// position is how far a replica has come. It is zero if the replica did not tell.
type position struct {
	now     time.Time
	primary bool
	// commit is the last that it has applied, at a time by the primary's clock.
	commit      chain.LSN
	committedAt sql.NullTime
}

const (
	groupViews    = "the availability group's views"
	positionQuery = `SELECT GETDATE(), GETUTCDATE(), is_primary_replica, last_commit_lsn, last_commit_time
FROM sys.dm_hadr_database_replica_states WHERE is_local = 1 AND database_id = DB_ID(@p1)`
)

func readPosition(ctx context.Context, pool *sqlserver.Pool, database string) position {
	type row struct {
		position
		utc time.Time
	}
	rows, err := sqlserver.Glance(ctx, pool, groupViews, func(ctx context.Context, s *sqlserver.Session) ([]row, error) {
		fields := func(r *row) []any { return []any{&r.now, &r.utc, &r.primary, &r.commit, &r.committedAt} }
		return sqlserver.Query(ctx, s, positionQuery, fields, database)
	})
	if err != nil || len(rows) == 0 {
		return position{}
	}
	rows[0].now = msdb.ServerTime(rows[0].now, rows[0].utc)
	return rows[0].position
}

// isSecondary goes by the role at planning if the replica did not tell its present one.
func (p position) isSecondary(db tasks.Database) bool {
	return db.Secondary || !p.now.IsZero() && !p.primary
}

// measureLag asks the primary about a backup that has ended, and that began at a position.
func measureLag(ctx context.Context, in tasks.Input, began position) *recovery.Lag {
	names, _ := sqlserver.Glance(ctx, in.Pool, groupViews, func(ctx context.Context, s *sqlserver.Session) ([]string, error) {
		return inventory.ReplicaNames(ctx, s, in.Database.Name)
	})
	for _, peer := range in.Others().Reach(ctx, names, backupPatience) {
		primary := readPosition(ctx, peer.Pool, in.Database.Name)
		if !primary.primary {
			continue
		}
		found := &recovery.Lag{Primary: primary.now}
		switch {
		case !began.committedAt.Valid:
		case began.commit == primary.commit:
			found.Holds = began.now
		default:
			found.Holds = value.Earliest(began.now, msdb.InZone(began.committedAt.Time, msdb.OffsetOf(primary.now)))
		}
		found.Holds = found.Holds.Truncate(time.Second)
		return found
	}
	return &recovery.Lag{Replicas: names}
}
