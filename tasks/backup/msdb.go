package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
)

// backup is what it takes to restore one backup set.
type backup struct {
	chain.Set
	// Copies holds the stripes of each mirror.
	Copies   [][]string `json:"copies"`
	Position int        `json:"position,omitempty"`
	// Simple is set if the database was in simple recovery.
	Simple     bool       `json:"simple,omitempty"`
	BulkLogged bool       `json:"bulk_logged,omitempty"`
	Files      []dataFile `json:"files,omitempty"`
	// Keys describes the certificates or keys that a restore needs.
	Keys   []string `json:"keys,omitempty"`
	Access access   `json:"access,omitzero"`

	setID      int64
	thumbprint []byte
	// taker names the server that took it.
	taker string
	// own is maintd's record of it, once a script has looked for that. It may be nil.
	own *record
}

// dataFile is one of the database's own files.
type dataFile struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (b backup) atURL() bool { return mediumOf(b.Copies[0][0]) != disk }

func (b backup) paths() []string { return slices.Concat(b.Copies...) }

const (
	deviceDisk, deviceURL, namedDisk, namedDevice = 2, 9, 102, 105

	// flawOfRow says why a row of backupset, as s, left no files to restore from, or is empty.
	flawOfRow = `CASE WHEN s.is_damaged = 1 THEN N'` + markedDamaged + `'
 WHEN s.is_snapshot = 1 THEN N'it is a snapshot that another tool took'
 WHEN EXISTS (SELECT 1 FROM msdb.dbo.backupmediafamily AS d WHERE d.media_set_id = s.media_set_id
  AND LOWER(d.physical_device_name) IN (N'nul', N'nul:', N'/dev/null')) THEN N'it was written to NUL' ELSE N'' END`
	restorable    = flawOfRow + ` = N''`
	markedDamaged = "the server marked it as damaged"

	backupsQuery = `SELECT s.backup_set_id, CAST(s.backup_set_uuid AS nvarchar(36)), s.type, s.is_copy_only,
 s.first_lsn, s.last_lsn, s.checkpoint_lsn, s.differential_base_lsn, s.database_backup_lsn, s.fork_point_lsn,
 CAST(s.family_guid AS nvarchar(36)), CAST(s.first_recovery_fork_guid AS nvarchar(36)), CAST(s.last_recovery_fork_guid AS nvarchar(36)),
 s.backup_start_date, s.backup_finish_date, ISNULL(s.time_zone, 127), GETDATE(), GETUTCDATE(), s.position, ISNULL(s.recovery_model, N''), s.has_bulk_logged_data,
 ` + flawOfRow + `, s.encryptor_thumbprint, ISNULL(s.server_name, N''),
 m.mirror, m.device_type, ISNULL(m.physical_device_name, N'')
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = s.media_set_id
WHERE s.type IN ('D', 'I', 'L') AND (%s) ORDER BY s.backup_set_id, m.mirror, m.family_sequence_number`
)

var msdbTypes = map[string]chain.Type{"D": chain.Full, "I": chain.Diff, "L": chain.Log}

// stripeRow is one file of a backup set, with the set's columns.
type stripeRow struct {
	backup
	kind, recovery, path string
	lastFull             chain.LSN
	now, utc             time.Time
	zone, mirror, device int
}

// readBackups lists the backup sets that meet a condition on backupset, as s.
func readBackups(ctx context.Context, s *sqlserver.Session, condition string, args ...any) ([]backup, error) {
	rows, err := sqlserver.Query(ctx, s, fmt.Sprintf(backupsQuery, condition), func(r *stripeRow) []any {
		return []any{&r.setID, &r.ID, &r.kind, &r.CopyOnly, &r.First, &r.Last, &r.Checkpoint, &r.Base, &r.lastFull, &r.ForkPoint,
			&r.Family, &r.FirstFork, &r.LastFork, &r.Started, &r.Finished, &r.zone, &r.now, &r.utc, &r.Position, &r.recovery, &r.BulkLogged,
			&r.Unusable, &r.thumbprint, &r.taker, &r.mirror, &r.device, &r.path}
	}, args...)
	if err != nil {
		return nil, fmt.Errorf("read the backup history in msdb: %w", err)
	}
	var backups []backup
	for i, r := range rows {
		newSet := i == 0 || r.setID != rows[i-1].setID
		if newSet {
			backups = append(backups, r.describe())
		}
		b := &backups[len(backups)-1]
		if newSet || r.mirror != rows[i-1].mirror {
			b.Copies = append(b.Copies, nil)
		}
		if mediumOf(r.path) != disk {
			r.path, _, _ = strings.Cut(r.path, "?") // another tool may have left a token there
		}
		b.Copies[len(b.Copies)-1] = append(b.Copies[len(b.Copies)-1], r.path)
	}
	return backups, nil
}

func (r stripeRow) describe() backup {
	b := r.backup
	b.Type, b.Simple = msdbTypes[r.kind], r.recovery == "SIMPLE"
	if b.Type == chain.Diff && b.Base == "" {
		b.Base = r.lastFull
	}
	if b.Type != chain.Full {
		b.Checkpoint = ""
	}
	placeInTime(&b.Set, r.zone, serverTime(r.now, r.utc))
	if b.Unusable == "" && !slices.Contains([]int{deviceDisk, deviceURL, namedDisk, namedDevice}, r.device) {
		b.Unusable = "another tool wrote it to its own device, " + r.path
	}
	return b
}

func lastBackupID(ctx context.Context, s *sqlserver.Session) (id int64, err error) {
	err = s.Row(ctx, "SELECT ISNULL(MAX(backup_set_id), 0) FROM msdb.dbo.backupset", &id)
	return id, err
}

// addFiles reads the database's files as each of the backups found them.
func addFiles(ctx context.Context, s *sqlserver.Session, database string, backups []*backup) error {
	const dropped = "8"
	byID, first := map[int64]*backup{}, backups[0].setID
	for _, b := range backups {
		byID[b.setID], first = b, min(first, b.setID)
	}
	type row struct {
		set int64
		dataFile
	}
	rows, err := sqlserver.Query(ctx, s, `SELECT f.backup_set_id, f.logical_name, f.physical_name
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupfile AS f ON f.backup_set_id = s.backup_set_id
WHERE s.backup_set_id >= @p1 AND s.database_name = @p2 AND f.state <> `+dropped+` ORDER BY f.backup_set_id, f.file_number`,
		func(r *row) []any { return []any{&r.set, &r.Name, &r.Path} }, first, database)
	for _, r := range rows {
		if b := byID[r.set]; b != nil {
			b.Files = append(b.Files, r.dataFile)
		}
	}
	return err
}

// addKeys names what the backups are encrypted with. The first also gets the
// database's own encryptor, as it is now: msdb does not keep that.
func addKeys(ctx context.Context, s *sqlserver.Session, database string, backups []*backup) error {
	described := map[string]string{}
	for _, b := range backups {
		if len(b.thumbprint) == 0 {
			continue
		}
		if described[string(b.thumbprint)] == "" {
			key, err := describeKey(ctx, s, b.thumbprint)
			if err != nil {
				return err
			}
			described[string(b.thumbprint)] = key + ", which encrypts the backups"
		}
		b.Keys = append(b.Keys, described[string(b.thumbprint)])
	}
	if backups[0].Type == chain.Log {
		return nil
	}
	encrypted, err := sqlserver.Query(ctx, s, "SELECT database_id FROM sys.databases WHERE name = @p1 AND is_encrypted = 1",
		func(id *int) []any { return []any{id} }, database)
	if err != nil || len(encrypted) == 0 {
		return err
	}
	key := "the certificate or key"
	var thumbprint []byte
	err = s.Row(ctx, fmt.Sprintf("SELECT encryptor_thumbprint FROM sys.dm_database_encryption_keys WHERE database_id = %d", encrypted[0]), &thumbprint)
	if err == nil {
		if key, err = describeKey(ctx, s, thumbprint); err != nil {
			return err
		}
	}
	backups[0].Keys = append(backups[0].Keys, key+", which protects the database (TDE)")
	return nil
}

func describeKey(ctx context.Context, s *sqlserver.Session, thumbprint []byte) (string, error) {
	for kind, view := range map[string]string{"certificate": "sys.certificates", "asymmetric key": "sys.asymmetric_keys"} {
		names, err := sqlserver.Query(ctx, s, fmt.Sprintf("SELECT name FROM %s WHERE thumbprint = 0x%X", view, thumbprint), func(name *string) []any { return []any{name} })
		if err != nil {
			return "", err
		}
		if len(names) > 0 {
			return fmt.Sprintf("%s %s with thumbprint 0x%X", kind, sqlserver.Name(names[0]), thumbprint), nil
		}
	}
	return fmt.Sprintf("the certificate or key with thumbprint 0x%X", thumbprint), nil
}
