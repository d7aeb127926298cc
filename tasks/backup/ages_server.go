package backup

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// AgesFromServer reads msdb, so it counts the backups of every tool. For
// availability groups it adds those of the peers that answer, and what a
// secondary shows of the others. Azure and Amazon RDS back their servers up,
// so those are exempt. The input's Memory, which may be nil, adds
// maintd's own checks and verifications.
func AgesFromServer(ctx context.Context, in tasks.Input) ([]Age, error) {
	pool, server, memory := in.Pool, in.Server, in.Memory
	ruledOut, err := failedVerification(memory)
	if err != nil {
		return nil, err
	}
	databases, err := tasks.ReadDatabases(ctx, pool)
	if err != nil {
		return nil, err
	}
	var own lastBackups
	if server.Provider() == "" {
		if own, err = readLastBackups(ctx, pool, ruledOut); err != nil {
			return nil, err
		}
	}
	var others []lastBackups
	if slices.ContainsFunc(databases, func(db tasks.Database) bool { return db.Replicated }) {
		for _, peer := range in.Peers {
			if found, err := readLastBackups(ctx, peer, ruledOut); err == nil {
				others = append(others, found)
			}
		}
	}
	ages := []Age{}
	for _, db := range databases {
		if db.Name == "tempdb" || db.Snapshot {
			continue
		}
		facts := own.databases[db.Name]
		a := Age{Server: in.Instance, Database: db.Name, unchanging: db.ReadOnly || db.System()}
		a.NeedsLog = db.NeedsLogBackups()
		own.addTo(&a, facts.family)
		a.tracesOnly = db.Secondary && server.Provider() == ""
		for _, other := range others {
			if db.Replicated && other.databases[db.Name].replicated {
				other.addTo(&a, facts.family)
				a.tracesOnly = a.tracesOnly && !other.primaries[db.Name]
			}
		}
		if a.tracesOnly {
			_, err := onPool(ctx, pool, func(s *sqlserver.Session) (bool, error) { return true, a.addTraces(ctx, s, db, own.now) })
			if err != nil {
				return nil, err
			}
		}
		// The server does not keep the time of a read-only database's checks.
		if facts.check.Valid && !db.ReadOnly {
			a.checkDue = inZone(facts.created, offsetOf(own.now))
			if facts.check.Time.Year() > 1900 {
				a.Check = inZone(facts.check.Time, offsetOf(own.now))
			}
		}
		if memory != nil {
			if err := a.addOwnChecks(memory); err != nil {
				return nil, err
			}
		}
		switch {
		case server.Provider() != "":
			a.Exempt = server.Provider() + " takes its backups"
		case db.Standby, db.State == "offline", db.State == "restoring":
			a.Exempt = db.Unwritable()
		}
		a.judge(in.MaxAge, own.now)
		ages = append(ages, a)
	}
	return ages, nil
}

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
			a.note(msdbTypes[r.kind], inZone(r.finished, offsetOf(l.now)))
		}
	}
}

func failedVerification(memory tasks.Memory) ([]record, error) {
	if memory == nil {
		return nil, nil
	}
	latest, err := recallRecords(memory, "", "", latestFact)
	if err != nil {
		return nil, err
	}
	return recallRuledOut(memory, "", "", latest)
}

func readLastBackups(ctx context.Context, pool *sqlserver.Pool, ruledOut []record) (lastBackups, error) {
	l := lastBackups{databases: map[string]databaseRow{}, primaries: map[string]bool{}, backups: map[string][]lastRow{}}
	roles, err := tasks.ReadDatabases(ctx, pool)
	if err != nil {
		return l, err
	}
	for _, db := range roles {
		l.primaries[db.Name] = !db.Secondary
	}
	return onPool(ctx, pool, func(s *sqlserver.Session) (lastBackups, error) {
		var local, utc time.Time
		if err := s.Row(ctx, "SELECT GETDATE(), GETUTCDATE()", &local, &utc); err != nil {
			return l, err
		}
		l.now = serverTime(local, utc)
		databases, err := sqlserver.Query(ctx, s, `SELECT d.name, ISNULL(CAST(r.family_guid AS nvarchar(36)), N''), CASE WHEN d.replica_id IS NULL THEN 0 ELSE 1 END,
 d.create_date, CAST(DATABASEPROPERTYEX(d.name, 'LastGoodCheckDbTime') AS datetime)
FROM sys.databases AS d LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id`,
			func(r *databaseRow) []any { return []any{&r.name, &r.family, &r.replicated, &r.created, &r.check} })
		if err != nil {
			return l, err
		}
		for _, r := range databases {
			l.databases[r.name] = r
		}
		backups, err := sqlserver.Query(ctx, s, `SELECT s.database_name, CAST(s.family_guid AS nvarchar(36)), s.type, MAX(s.backup_finish_date)
FROM msdb.dbo.backupset AS s WHERE s.type IN ('D', 'I', 'L') AND `+restorable+" AND "+notAmong(ruledOut)+`
GROUP BY s.database_name, s.family_guid, s.type`,
			func(r *lastRow) []any { return []any{&r.database, &r.family, &r.kind, &r.finished} })
		for _, r := range backups {
			l.backups[r.database] = append(l.backups[r.database], r)
		}
		return l, err
	})
}
