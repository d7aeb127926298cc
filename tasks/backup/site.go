package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// site is what file names need to know of the server.
type site struct {
	Directory string        `json:"directory,omitempty"`
	Cluster   string        `json:"cluster,omitempty"`
	Offset    time.Duration `json:"offset,omitempty"`
}

func (s site) zone() *time.Location { return time.FixedZone("", int(s.Offset.Seconds())) }

func (t *Task) readSite(ctx context.Context, s *sqlserver.Session, in tasks.Input, st msdb.ChainState) (found site, err error) {
	found.Offset = msdb.OffsetOf(st.Now)
	if t.usesDefaultDirectory() {
		found.Directory, err = DefaultDirectory(ctx, s, in.Server)
		if err != nil {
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
	case !media.IsAbsolute(directory.String):
		return "", fmt.Errorf("%s: it is %q", advice, directory.String)
	}
	return directory.String, nil
}
