package health

import (
	"context"
	"database/sql"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// lastBackups is one server's answer.
type lastBackups struct {
	now       time.Time
	databases map[string]databaseRow
	primaries map[string]bool
	backups   map[string][]lastRow
}

type (
	databaseRow struct {
		name, family string
		replicated   bool
		created      time.Time
		check        sql.NullTime
	}
	lastRow struct {
		database, family, kind string
		finished               time.Time
	}
)

// addTo leaves out the backups of an earlier database of the same name.
func (l lastBackups) addTo(a *Age, family string) {
	for _, r := range l.backups[a.Database] {
		if family == "" || r.family == family {
			a.note(msdb.Types[r.kind], msdb.InZone(r.finished, msdb.OffsetOf(l.now)))
		}
	}
}

func readLastBackups(ctx context.Context, pool *sqlserver.Pool, unusable []recovery.Record) (lastBackups, error) {
	l := lastBackups{databases: map[string]databaseRow{}, primaries: map[string]bool{}, backups: map[string][]lastRow{}}
	roles, err := inventory.ReadDatabases(ctx, pool)
	if err != nil {
		return l, err
	}
	for _, db := range roles {
		l.primaries[db.Name] = !db.Secondary
	}
	return sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) (lastBackups, error) {
		var local, utc time.Time
		if err := s.Row(ctx, "SELECT GETDATE(), GETUTCDATE()", &local, &utc); err != nil {
			return l, err
		}
		l.now = msdb.ServerTime(local, utc)
		databases, err := sqlserver.Query(ctx, s, `SELECT d.name, ISNULL(CAST(r.family_guid AS nvarchar(36)), N''),
 CASE WHEN d.replica_id IS NULL THEN 0 ELSE 1 END, d.create_date,
 CAST(DATABASEPROPERTYEX(d.name, 'LastGoodCheckDbTime') AS datetime)
FROM sys.databases AS d LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id`,
			func(r *databaseRow) []any { return []any{&r.name, &r.family, &r.replicated, &r.created, &r.check} })
		if err != nil {
			return l, err
		}
		for _, r := range databases {
			l.databases[r.name] = r
		}
		backups, err := sqlserver.Query(ctx, s, `SELECT s.database_name, CAST(s.family_guid AS nvarchar(36)),
 s.type, MAX(s.backup_finish_date)
FROM msdb.dbo.backupset AS s WHERE s.type IN ('D', 'I', 'L') AND `+msdb.Restorable+" AND "+msdb.NotAmong(unusable)+`
GROUP BY s.database_name, s.family_guid, s.type`,
			func(r *lastRow) []any { return []any{&r.database, &r.family, &r.kind, &r.finished} })
		for _, r := range backups {
			l.backups[r.database] = append(l.backups[r.database], r)
		}
		return l, err
	})
}
