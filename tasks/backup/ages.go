package backup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/internal/value"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup/chain"
)

// MaxAge is how old a database's last backups and good check may be. Zero accepts any age.
type MaxAge struct {
	Full value.Duration
	// Diff limits the age of the last full or differential backup.
	Diff  value.Duration
	Log   value.Duration
	Check value.Duration
}

// Age tells when a database was last backed up and checked. A zero time means never.
type Age struct {
	Server   string    `json:"server"`
	Database string    `json:"database"`
	Full     time.Time `json:"last_full,omitzero"`
	Diff     time.Time `json:"last_diff,omitzero"`
	Log      time.Time `json:"last_log,omitzero"`
	Check    time.Time `json:"last_good_check,omitzero"`
	// NeedsLog is set where the recovery model calls for log backups.
	NeedsLog bool `json:"needs_log"`
	// Exempt says why no limit applies, or is empty.
	Exempt string `json:"exempt,omitempty"`
	// Overdue has a reason for each limit that is passed.
	Overdue []string `json:"overdue"`

	// unchanging databases need only their full backups.
	unchanging bool
	// checkDue is when the wait for a first check began; zero if checks cannot be judged.
	checkDue time.Time
}

func (a *Age) note(kind chain.Type, at time.Time) {
	last := map[chain.Type]*time.Time{chain.Full: &a.Full, chain.Diff: &a.Diff, chain.Log: &a.Log}[kind]
	*last = later(*last, at)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (a *Age) judge(limits MaxAge, now time.Time) {
	a.Overdue = []string{}
	over := func(what string, last, since time.Time, limit value.Duration) {
		switch {
		case a.Exempt != "", limit == 0, now.Sub(later(last, since)) <= time.Duration(limit):
		case last.IsZero():
			a.Overdue = append(a.Overdue, "no "+what)
		default:
			a.Overdue = append(a.Overdue, fmt.Sprintf("the last %s is %s old, above %v", what, value.Rough(now.Sub(last)), limit))
		}
	}
	over("full backup", a.Full, time.Time{}, limits.Full)
	if !a.unchanging && len(a.Overdue) == 0 {
		over("full or differential backup", later(a.Full, a.Diff), time.Time{}, limits.Diff)
	}
	// Until the first log backup, the wait counts from the full one that allows it.
	if a.NeedsLog && !a.Full.IsZero() {
		over("log backup", a.Log, cmp.Or(a.Log, a.Full), limits.Log)
	}
	if !a.checkDue.IsZero() {
		over("good integrity check", a.Check, cmp.Or(a.Check, a.checkDue), limits.Check)
	}
}

// AgesFromServer reads msdb, so it counts the backups of every tool. For
// availability groups it adds those of the peers that answer. Azure SQL
// Database and Managed Instance back themselves up, and are exempt.
func AgesFromServer(ctx context.Context, pool *mssql.Pool, peers []*mssql.Pool, limits MaxAge) ([]Age, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	databases, err := tasks.ReadDatabases(ctx, pool)
	if err != nil {
		return nil, err
	}
	var own lastBackups
	automatic := server.Edition == mssql.AzureDatabase || server.Edition == mssql.AzureInstance
	if !automatic {
		if own, err = readLastBackups(ctx, pool); err != nil {
			return nil, err
		}
	}
	var others []lastBackups
	if slices.ContainsFunc(databases, func(db tasks.Database) bool { return db.Replicated }) {
		for _, peer := range peers {
			if found, err := readLastBackups(ctx, peer); err == nil {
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
		a := Age{Server: server.Name, Database: db.Name, unchanging: db.ReadOnly || db.System()}
		a.NeedsLog = db.Recovery != "simple" && !a.unchanging
		own.addTo(&a, facts.family)
		for _, other := range others {
			if db.Replicated && other.databases[db.Name].replicated {
				other.addTo(&a, facts.family)
			}
		}
		// The server does not keep the time of a read-only database's checks.
		if facts.check.Valid && !db.ReadOnly {
			a.checkDue = inZone(facts.created, offsetOf(own.now))
			if facts.check.Time.Year() > 1900 {
				a.Check = inZone(facts.check.Time, offsetOf(own.now))
			}
		}
		switch {
		case automatic:
			a.Exempt = "Azure takes its backups"
		case db.Standby, db.State == "offline", db.State == "restoring":
			a.Exempt = db.Unwritable()
		}
		a.judge(limits, own.now)
		ages = append(ages, a)
	}
	return ages, nil
}

// lastBackups is one server's answer.
type lastBackups struct {
	now       time.Time
	databases map[string]databaseRow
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

func readLastBackups(ctx context.Context, pool *mssql.Pool) (lastBackups, error) {
	return onPool(ctx, pool, func(s *mssql.Session) (lastBackups, error) {
		l := lastBackups{databases: map[string]databaseRow{}, backups: map[string][]lastRow{}}
		var local, utc time.Time
		if err := s.Row(ctx, "SELECT GETDATE(), GETUTCDATE()", &local, &utc); err != nil {
			return l, err
		}
		l.now = serverTime(local, utc)
		databases, err := mssql.Query(ctx, s, `SELECT d.name, ISNULL(CAST(r.family_guid AS nvarchar(36)), N''), CASE WHEN d.replica_id IS NULL THEN 0 ELSE 1 END,
 d.create_date, CAST(DATABASEPROPERTYEX(d.name, 'LastGoodCheckDbTime') AS datetime)
FROM sys.databases AS d LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id`,
			func(r *databaseRow) []any { return []any{&r.name, &r.family, &r.replicated, &r.created, &r.check} })
		if err != nil {
			return l, err
		}
		for _, r := range databases {
			l.databases[r.name] = r
		}
		backups, err := mssql.Query(ctx, s, `SELECT s.database_name, CAST(s.family_guid AS nvarchar(36)), s.type, MAX(s.backup_finish_date)
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = s.media_set_id
WHERE s.type IN ('D', 'I', 'L') AND s.is_damaged = 0 AND LOWER(m.physical_device_name) NOT IN (N'nul', N'nul:', N'/dev/null')
GROUP BY s.database_name, s.family_guid, s.type`,
			func(r *lastRow) []any { return []any{&r.database, &r.family, &r.kind, &r.finished} })
		for _, r := range backups {
			l.backups[r.database] = append(l.backups[r.database], r)
		}
		return l, err
	})
}

// AgesFromRecord asks no server. It lists the databases that maintd has backed
// up on server, an @@SERVERNAME or empty for all, and judges logs and checks
// only where maintd has done those too.
//
// The record knows nothing of other tools or of dropped databases, so confirm
// with AgesFromServer before raising an alarm, where the server answers.
func AgesFromRecord(memory tasks.Memory, server string, limits MaxAge, now time.Time) ([]Age, error) {
	records, err := recallRecords(memory, "", "", latestFact)
	if err != nil {
		return nil, err
	}
	checks, err := memory.Recall("", "", tasks.GoodCheck)
	if err != nil {
		return nil, err
	}
	type place struct{ server, database string }
	checked := map[place]time.Time{}
	for _, fact := range checks {
		if checked[place{fact.Server, fact.Database}], err = tasks.Decode[time.Time](fact.Value); err != nil {
			return nil, err
		}
	}
	// The replicas of an availability group share their backups.
	type owner struct{ server, group, family, database string }
	ownerOf := func(r record) owner {
		if r.Group != "" {
			return owner{"", r.Group, r.Family, r.database}
		}
		return owner{r.server, "", r.Family, r.database}
	}
	slices.SortFunc(records, func(a, b record) int { return a.Recorded.Compare(b.Recorded) })
	owned, owners := map[owner][]record{}, map[place]owner{}
	for _, r := range records {
		owned[ownerOf(r)], owners[place{r.server, r.database}] = append(owned[ownerOf(r)], r), ownerOf(r)
	}
	ages := []Age{}
	for at, of := range owners {
		if server != "" && at.server != server {
			continue
		}
		a := Age{Server: at.server, Database: at.database, unchanging: tasks.Database{Name: at.database}.System()}
		for _, r := range owned[of] {
			if r.Unusable == "" {
				a.note(r.Type, r.Recorded)
			}
			a.NeedsLog = (a.NeedsLog || r.Type == chain.Log) && !r.Simple && !a.unchanging
			a.Check = later(a.Check, checked[place{r.server, r.database}])
		}
		a.checkDue = a.Check
		a.judge(limits, now)
		ages = append(ages, a)
	}
	slices.SortFunc(ages, func(a, b Age) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Database, b.Database))
	})
	return ages, nil
}
