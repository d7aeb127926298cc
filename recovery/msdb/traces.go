package msdb

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/value"
)

// Traces is what a secondary shows of its group's last full and log backup, whoever took them. Zero is unknown.
type Traces struct{ Full, Log time.Time }

// ReadTraces takes the server's present time.
func ReadTraces(ctx context.Context, s *sqlserver.Session, databaseID int, now time.Time) (Traces, error) {
	const baseQuery = "SELECT differential_base_time FROM sys.master_files WHERE database_id = @p1 AND file_id = 1"
	base, baseErr := readTime(ctx, s, baseQuery, databaseID)
	log, logErr := readTime(ctx, s, "SELECT log_backup_time FROM sys.dm_db_log_stats(@p1)", databaseID)
	var found Traces
	if !log.IsZero() {
		found.Log = InZone(log, OffsetOf(now))
	}
	// Whether the base's time is local or UTC is not documented. The later reading raises no false alarm.
	for _, offset := range []time.Duration{OffsetOf(now), 0} {
		at := InZone(base, offset)
		if !base.IsZero() && !at.After(now.Add(time.Minute)) {
			found.Full = value.Latest(found.Full, at)
		}
	}
	return found, cmp.Or(baseErr, logErr)
}

// readTime returns zero for never, and where the login or the version does not tell.
func readTime(ctx context.Context, s *sqlserver.Session, query string, databaseID int) (time.Time, error) {
	rows, err := sqlserver.Query(ctx, s, query, func(at *sql.NullTime) []any { return []any{at} }, databaseID)
	if s.Lost() || ctx.Err() != nil || sqlserver.Passing(err) {
		return time.Time{}, err
	}
	if len(rows) == 0 || rows[0].Time.Year() <= 1900 {
		return time.Time{}, nil
	}
	return rows[0].Time, nil
}
