package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
)

var (
	errNoFiles    = errors.New("none of its files exists")
	errStripeGone = errors.New("one of its files does not exist")
	errNoHeader   = errors.New("its header is incomplete")
)

// headerTypes turns a header's BackupType into msdb's type.
var headerTypes = map[int]string{1: "D", 2: "L", 5: "I"}

// readHeaders lists the backups in a file, as msdb would. It takes the CREATE DATABASE permission.
func readHeaders(ctx context.Context, s *sqlserver.Session, path string, reach access) ([]stripeRow, error) {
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
	rows := make([]stripeRow, len(headers))
	for i, h := range headers {
		h.kind, h.path, h.device = headerTypes[h.backupType], path, deviceDisk
		if h.damaged {
			h.Unusable = markedDamaged
		}
		rows[i] = h.stripeRow
	}
	return rows, nil
}

// readFileList reads the database's files as the first backup in a file found them.
func readFileList(ctx context.Context, s *sqlserver.Session, path string, reach access) ([]dataFile, error) {
	type row struct {
		dataFile
		id      int64
		dropped chain.LSN
	}
	rows, err := sqlserver.QueryNamed(ctx, s, restoreSQL("FILELISTONLY", path, reach), func(r *row) map[string]any {
		return map[string]any{"FileID": &r.id, "LogicalName": &r.Name, "PhysicalName": &r.Path, "DropLSN": &r.dropped}
	})
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	var files []dataFile
	for _, r := range rows {
		if r.dropped == "" {
			files = append(files, r.dataFile)
		}
	}
	return files, err
}

// examine describes an attempt's backup from a copy that is whole, and rules
// out those before it that are not. Without one, it returns the mildest flaw.
func (r *runner) examine(ctx context.Context, a *attempt) (backup, error) {
	found := survey{}
	if a.Outcome != succeeded {
		var err error
		if found, err = r.files.findAll(ctx, a.paths()); err != nil {
			return backup{}, noVerdictFrom(err)
		}
	}
	mildest := errNoFiles
	var damaged [][]string
	for _, stripes := range a.Copies {
		if found.all(stripes, absent) || a.Outcome == notBegun && found.all(stripes, unknown) {
			continue
		}
		b, flaw := r.examineCopy(ctx, *a, stripes, found)
		if flaw == nil {
			a.ruleOut(damaged)
			return b, nil
		}
		if gravityOf(flaw) != noVerdict {
			damaged = append(damaged, stripes)
		}
		if errors.Is(mildest, errNoFiles) || gravityOf(flaw) < gravityOf(mildest) {
			mildest = flaw
		}
	}
	return backup{}, mildest
}

func (r *runner) examineCopy(ctx context.Context, a attempt, stripes []string, found survey) (backup, error) {
	s := r.x.Session
	left := slices.DeleteFunc(slices.Clone(stripes), func(path string) bool { return found[path] == absent })
	headers, err := readHeaders(ctx, s, left[0], a.Access)
	if err != nil {
		return backup{}, err
	}
	if len(left) < len(stripes) {
		return backup{}, errStripeGone
	}
	// A header is written first, so only reading on to the end shows that the backup is complete.
	if a.Outcome != succeeded {
		if err := r.readThrough(ctx, a, stripes); err != nil {
			return backup{}, err
		}
	}
	if a.Started.IsZero() { // an earlier release did not note the server's zone
		st, err := readState(ctx, s, r.x.Database.Name)
		if err != nil {
			return backup{}, noVerdictFrom(err)
		}
		a.Started = st.now
	}
	headers[0].zone = int(offsetOf(a.Started) / (15 * time.Minute))
	b := headers[0].describe()
	if b.Files, err = readFileList(ctx, s, left[0], a.Access); err != nil {
		return backup{}, noVerdictFrom(err)
	}
	return b, noVerdictFrom(addKeys(ctx, s, r.x.Database.Name, []*backup{&b}))
}

// readThrough verifies a copy. Where a backup or an abort is waiting, it gives up soon.
func (r *runner) readThrough(ctx context.Context, a attempt, stripes []string) error {
	statement := verifySQL(stripes, a.Checksum, a.Access)
	if r.patient {
		_, err := r.x.Exec(ctx, statement)
		return err
	}
	r.x.Sent(statement)
	flaw, err := sqlserver.Glance(ctx, r.x.Pool, stripes[0], func(ctx context.Context, s *sqlserver.Session) (flaw, err error) {
		_, flaw = s.Exec(ctx, statement)
		return flaw, nil
	})
	return cmp.Or(noVerdictFrom(err), flaw) // a session that cannot be had says nothing of the file
}
