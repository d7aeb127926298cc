package msdb

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
)

// Header describes one of the backups in a file.
type Header struct{ stripeRow }

// Describe places the backup in time. offset is the server's from UTC as the backup began, which no header tells.
func (h Header) Describe(offset time.Duration) Listed {
	h.zone = int(offset / zoneUnit)
	return h.describe()
}

// headerTypes turns a header's BackupType into msdb's type.
var headerTypes = map[int]string{1: "D", 2: "L", 5: "I"}

// ReadHeaders lists the backups in a file, as msdb would. It takes the CREATE DATABASE permission.
func ReadHeaders(ctx context.Context, s *sqlserver.Session, path string, reach media.Access) ([]Header, error) {
	type header struct {
		stripeRow
		backupType int
		damaged    bool
	}
	headers, err := sqlserver.QueryNamed(ctx, s, restoreSQL("HEADERONLY", path, reach), func(h *header) map[string]any {
		return map[string]any{
			"BackupSetGUID": &h.ID, "BackupType": &h.backupType, "IsCopyOnly": &h.CopyOnly, "Position": &h.Position,
			"FirstLSN": &h.First, "LastLSN": &h.Last, "CheckpointLSN": &h.Checkpoint,
			"DifferentialBaseLSN": &h.Base, "DatabaseBackupLSN": &h.lastFull, "ForkPointLSN": &h.ForkPoint,
			"FamilyGUID": &h.Family, "FirstRecoveryForkID": &h.FirstFork, "RecoveryForkID": &h.LastFork,
			"BackupStartDate": &h.Started, "BackupFinishDate": &h.Finished, "RecoveryModel": &h.recovery,
			"HasBulkLoggedData": &h.BulkLogged, "IsDamaged": &h.damaged, "EncryptorThumbprint": &h.thumbprint,
		}
	})
	if err != nil {
		return nil, err
	}
	if len(headers) == 0 || headers[0].Last == "" {
		return nil, errNoHeader
	}
	rows := make([]Header, len(headers))
	for i, h := range headers {
		h.kind = headerTypes[h.backupType]
		h.path = path
		h.device = deviceDisk
		if h.damaged {
			h.Unusable = markedDamaged
		}
		rows[i] = Header{h.stripeRow}
	}
	return rows, nil
}

// ReadFileList reads the database's files as the first backup in a file found them.
func ReadFileList(ctx context.Context, s *sqlserver.Session, path string, reach media.Access) ([]recovery.DataFile, error) {
	type row struct {
		recovery.DataFile
		id      int64
		dropped chain.LSN
	}
	rows, err := sqlserver.QueryNamed(ctx, s, restoreSQL("FILELISTONLY", path, reach), func(r *row) map[string]any {
		return map[string]any{"FileID": &r.id, "LogicalName": &r.Name, "PhysicalName": &r.Path, "DropLSN": &r.dropped}
	})
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	var files []recovery.DataFile
	for _, r := range rows {
		if r.dropped == "" {
			files = append(files, r.DataFile)
		}
	}
	return files, err
}

// restoreSQL reads what a file says of its backups.
func restoreSQL(what, path string, a media.Access) string {
	return "RESTORE " + what + " FROM " + media.Devices([]string{path}) + a.Clauses("RESTORE").String()
}
