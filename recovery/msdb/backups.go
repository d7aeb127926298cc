// Package msdb reads what a server knows of backups: the history in msdb, the
// headers of files, and where a database's chains stand.
package msdb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
)

// Listed is a backup as msdb or its header describes it.
type Listed struct {
	recovery.Backup
	// SetID is its row in msdb, or 0 for one that came from elsewhere.
	SetID int64
	// Taker names the server that took it.
	Taker string

	thumbprint []byte
}

const (
	deviceDisk  = 2
	deviceURL   = 9
	namedDisk   = 102
	namedDevice = 105

	// flawOfRow says why a row of backupset, as s, left no files to restore from, or is empty.
	flawOfRow = `CASE WHEN s.is_damaged = 1 THEN N'` + markedDamaged + `'
 WHEN s.is_snapshot = 1 THEN N'it is a snapshot that another tool took'
 WHEN EXISTS (SELECT 1 FROM msdb.dbo.backupmediafamily AS d WHERE d.media_set_id = s.media_set_id
  AND LOWER(d.physical_device_name) IN (N'nul', N'nul:', N'/dev/null')) THEN N'it was written to NUL' ELSE N'' END`
	// Restorable is a condition on backupset, as s.
	Restorable    = flawOfRow + ` = N''`
	markedDamaged = "the server marked it as damaged"

	backupsQuery = `SELECT s.backup_set_id, CAST(s.backup_set_uuid AS nvarchar(36)), s.type, s.is_copy_only,
 s.first_lsn, s.last_lsn, s.checkpoint_lsn, s.differential_base_lsn, s.database_backup_lsn, s.fork_point_lsn,
 CAST(s.family_guid AS nvarchar(36)),
 CAST(s.first_recovery_fork_guid AS nvarchar(36)), CAST(s.last_recovery_fork_guid AS nvarchar(36)),
 s.backup_start_date, s.backup_finish_date, ISNULL(s.time_zone, 127), GETDATE(), GETUTCDATE(),
 s.position, ISNULL(s.recovery_model, N''), s.has_bulk_logged_data,
 ` + flawOfRow + `, s.encryptor_thumbprint, ISNULL(s.server_name, N''),
 m.mirror, m.device_type, ISNULL(m.physical_device_name, N'')
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = s.media_set_id
WHERE s.type IN ('D', 'I', 'L') AND (%s) ORDER BY s.backup_set_id, m.mirror, m.family_sequence_number`
)

// Types names the types of backupset.
var Types = map[string]chain.Type{"D": chain.Full, "I": chain.Diff, "L": chain.Log}

// stripeRow is one file of a backup set, with the set's columns.
type stripeRow struct {
	Listed
	kind, recovery, path string
	lastFull             chain.LSN
	now, utc             time.Time
	zone, mirror, device int
}

// ReadBackups lists the backup sets that meet a condition on backupset, as s.
func ReadBackups(ctx context.Context, s *sqlserver.Session, condition string, args ...any) ([]Listed, error) {
	rows, err := sqlserver.Query(ctx, s, fmt.Sprintf(backupsQuery, condition), func(r *stripeRow) []any {
		return []any{
			&r.SetID, &r.ID, &r.kind, &r.CopyOnly, &r.First, &r.Last, &r.Checkpoint, &r.Base, &r.lastFull, &r.ForkPoint,
			&r.Family, &r.FirstFork, &r.LastFork, &r.Started, &r.Finished, &r.zone, &r.now, &r.utc,
			&r.Position, &r.recovery, &r.BulkLogged, &r.Unusable, &r.thumbprint, &r.Taker, &r.mirror, &r.device, &r.path,
		}
	}, args...)
	if err != nil {
		return nil, fmt.Errorf("read the backup history in msdb: %w", err)
	}
	var backups []Listed
	for i, r := range rows {
		newSet := i == 0 || r.SetID != rows[i-1].SetID
		if newSet {
			backups = append(backups, r.describe())
		}
		b := &backups[len(backups)-1]
		if newSet || r.mirror != rows[i-1].mirror {
			b.Copies = append(b.Copies, nil)
		}
		if media.Of(r.path) != media.Disk {
			r.path, _, _ = strings.Cut(r.path, "?") // another tool may have left a token there
		}
		b.Copies[len(b.Copies)-1] = append(b.Copies[len(b.Copies)-1], r.path)
	}
	return backups, nil
}

func (r stripeRow) describe() Listed {
	b := r.Listed
	b.Type = Types[r.kind]
	b.Simple = r.recovery == "SIMPLE"
	if b.Type == chain.Diff && b.Base == "" {
		b.Base = r.lastFull
	}
	if b.Type != chain.Full {
		b.Checkpoint = ""
	}
	placeInTime(&b.Set, r.zone, ServerTime(r.now, r.utc))
	if b.Unusable == "" && !slices.Contains([]int{deviceDisk, deviceURL, namedDisk, namedDevice}, r.device) {
		b.Unusable = "another tool wrote it to its own device, " + r.path
	}
	return b
}

// NotAmong is a condition on backupset, as s.
func NotAmong(records []recovery.Record) string {
	literals := []string{"N''"}
	for _, r := range records {
		literals = append(literals, sqlserver.Literal(r.ID))
	}
	return "CAST(s.backup_set_uuid AS nvarchar(36)) NOT IN (" + strings.Join(literals, ", ") + ")"
}

// LastBackupID is the newest backup_set_id, or 0.
func LastBackupID(ctx context.Context, s *sqlserver.Session) (id int64, err error) {
	err = s.Row(ctx, "SELECT ISNULL(MAX(backup_set_id), 0) FROM msdb.dbo.backupset", &id)
	return id, err
}
