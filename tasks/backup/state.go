package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const pageSize = 8 * value.KB

// state is where a database's backup chains stand.
type state struct {
	// now is by the server's clock, in its zone.
	now time.Time
	// fork is zero, and seesFiles false, where the catalog hides them from the login.
	fork      chain.Fork
	seesFiles bool
	firstFork string
	forkPoint chain.LSN
	// logStart is where the next log backup starts, and base is the next
	// differential's. They are empty when there can be none.
	logStart, base chain.LSN
	// size is that of its data files, and logSize that of its log's.
	size, logSize value.Size
	// hasContainers is set if it has FILESTREAM or memory-optimized data, which size leaves out.
	hasContainers bool
	// encrypted is set under TDE.
	encrypted bool
}

const stateQuery = `SELECT GETDATE(), GETUTCDATE(), ISNULL(CAST(r.family_guid AS nvarchar(36)), N''),
 ISNULL(CAST(r.recovery_fork_guid AS nvarchar(36)), N''), ISNULL(CAST(r.first_recovery_fork_guid AS nvarchar(36)), N''),
 r.fork_point_lsn, r.last_log_backup_lsn, f.differential_base_lsn, CASE WHEN f.file_id IS NULL THEN 0 ELSE 1 END,
 ISNULL(z.pages, 0), ISNULL(z.log_pages, 0), ISNULL(z.has_containers, 0), d.is_encrypted
FROM sys.databases AS d
LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id
LEFT JOIN sys.master_files AS f ON f.database_id = d.database_id AND f.file_id = 1
LEFT JOIN (SELECT database_id, SUM(CASE WHEN type = 0 THEN CAST(size AS bigint) END) AS pages,
 SUM(CASE WHEN type = 1 THEN CAST(size AS bigint) END) AS log_pages, MAX(CASE WHEN type = 2 THEN 1 END) AS has_containers
 FROM sys.master_files WHERE database_id = DB_ID(@p1) GROUP BY database_id) AS z ON z.database_id = d.database_id
WHERE d.database_id = DB_ID(@p1)`

func readState(ctx context.Context, s *sqlserver.Session, database string) (state, error) {
	type row struct {
		state
		utc time.Time
	}
	rows, err := sqlserver.Query(ctx, s, stateQuery, func(r *row) []any {
		return []any{&r.now, &r.utc, &r.fork.Family, &r.fork.ID, &r.firstFork, &r.forkPoint, &r.logStart, &r.base,
			&r.seesFiles, &r.size, &r.logSize, &r.hasContainers, &r.encrypted}
	}, database)
	if err != nil {
		return state{}, fmt.Errorf("read the state of its backup chains: %w", err)
	}
	if len(rows) == 0 {
		return state{}, sqlserver.Mark(sqlserver.Vanished, fmt.Errorf("database %s no longer exists", sqlserver.Name(database)))
	}
	r := rows[0]
	r.now, r.size, r.logSize = serverTime(r.now, r.utc), r.size*pageSize, r.logSize*pageSize
	return r.state, nil
}

// serverTime gives GETDATE, which the driver labels UTC, its true zone.
func serverTime(local, utc time.Time) time.Time {
	return inZone(local, local.Sub(utc).Round(15*time.Minute))
}

func inZone(wall time.Time, offset time.Duration) time.Time {
	return wall.Add(-offset).In(time.FixedZone("", int(offset.Seconds())))
}

func offsetOf(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// nextLog describes the log backup that would be taken now.
func (st state) nextLog() chain.Set {
	next := chain.Set{Type: chain.Log, First: st.logStart, Last: chain.End, Family: st.fork.Family,
		FirstFork: st.fork.ID, LastFork: st.fork.ID, Finished: st.now}
	if st.firstFork != "" && st.forkPoint != "" && !st.forkPoint.Before(st.logStart) {
		next.FirstFork, next.ForkPoint = st.firstFork, st.forkPoint
	}
	return next
}

// isBase reports the full backup on which the next differential one builds.
func (st state) isBase(b backup) bool {
	return b.Type == chain.Full && b.Fork() == st.fork && !b.CopyOnly && b.Checkpoint == st.base
}

// present is the state as retention needs it.
func (st state) present(local time.Time) chain.Present {
	now := chain.Present{Local: local, Server: st.now, Fork: st.fork}
	if st.logStart != "" {
		now.Next = append(now.Next, st.nextLog())
	}
	if st.base != "" {
		now.Next = append(now.Next, chain.Set{Type: chain.Diff, Base: st.base, Family: st.fork.Family, FirstFork: st.fork.ID, LastFork: st.fork.ID})
	}
	return now
}

// site is what file names need to know of the server.
type site struct {
	Directory string        `json:"directory,omitempty"`
	Cluster   string        `json:"cluster,omitempty"`
	Offset    time.Duration `json:"offset,omitempty"`
}

func (s site) zone() *time.Location { return time.FixedZone("", int(s.Offset.Seconds())) }

func (t *Task) readSite(ctx context.Context, s *sqlserver.Session, in tasks.Input, st state) (found site, err error) {
	found.Offset = offsetOf(st.now)
	if t.usesDefaultDirectory() {
		if found.Directory, err = DefaultDirectory(ctx, s, in.Server); err != nil {
			return found, err
		}
	}
	if in.Database.Group != "" {
		err = s.Row(ctx, "SELECT ISNULL(cluster_name, N'') FROM sys.dm_hadr_cluster", &found.Cluster)
		if errors.Is(err, sql.ErrNoRows) || sqlserver.Denied(err) {
			err = nil
		}
	}
	return found, err
}

// DefaultDirectory is where the server puts a backup unless it is told otherwise.
func DefaultDirectory(ctx context.Context, s *sqlserver.Session, server sqlserver.Server) (string, error) {
	var directory sql.NullString
	var err error
	if server.Since(2019) {
		err = s.Row(ctx, "SELECT CAST(SERVERPROPERTY('InstanceDefaultBackupPath') AS nvarchar(260))", &directory)
	} else {
		err = s.Row(ctx, `EXEC master.dbo.xp_instance_regread N'HKEY_LOCAL_MACHINE', N'SOFTWARE\Microsoft\MSSQLServer\MSSQLServer', N'BackupDirectory'`, new(string), &directory)
	}
	const advice = "cannot use the server's default backup directory, so set the option directory or url"
	switch {
	case sqlserver.Denied(err), errors.Is(err, sql.ErrNoRows):
		return "", fmt.Errorf("%s: %w", advice, err)
	case err != nil:
		return "", fmt.Errorf("read the server's default backup directory: %w", err)
	case !absolutePath.MatchString(directory.String):
		return "", fmt.Errorf("%s: it is %q", advice, directory.String)
	}
	return directory.String, nil
}
