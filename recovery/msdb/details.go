package msdb

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
)

// AddFiles reads the database's files as each of the backups found them.
func AddFiles(ctx context.Context, s *sqlserver.Session, database string, backups []*Listed) error {
	const dropped = "8"
	byID := map[int64]*Listed{}
	first := backups[0].SetID
	for _, b := range backups {
		byID[b.SetID] = b
		first = min(first, b.SetID)
	}
	type row struct {
		set int64
		recovery.DataFile
	}
	rows, err := sqlserver.Query(ctx, s, `SELECT f.backup_set_id, f.logical_name, f.physical_name
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupfile AS f ON f.backup_set_id = s.backup_set_id
WHERE s.backup_set_id >= @p1 AND s.database_name = @p2 AND f.state <> `+dropped+` ORDER BY f.backup_set_id, f.file_number`,
		func(r *row) []any { return []any{&r.set, &r.Name, &r.Path} }, first, database)
	for _, r := range rows {
		if b := byID[r.set]; b != nil {
			b.Files = append(b.Files, r.DataFile)
		}
	}
	return err
}

// AddKeys names what the backups are encrypted with. The first also gets the
// database's own encryptor, as it is now: msdb does not keep that.
func AddKeys(ctx context.Context, s *sqlserver.Session, database string, backups []*Listed) error {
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
	query := fmt.Sprintf("SELECT encryptor_thumbprint FROM sys.dm_database_encryption_keys WHERE database_id = %d", encrypted[0])
	if err := s.Row(ctx, query, &thumbprint); err == nil {
		key, err = describeKey(ctx, s, thumbprint)
		if err != nil {
			return err
		}
	}
	backups[0].Keys = append(backups[0].Keys, key+", which protects the database (TDE)")
	return nil
}

func describeKey(ctx context.Context, s *sqlserver.Session, thumbprint []byte) (string, error) {
	for kind, view := range map[string]string{"certificate": "sys.certificates", "asymmetric key": "sys.asymmetric_keys"} {
		query := fmt.Sprintf("SELECT name FROM %s WHERE thumbprint = 0x%X", view, thumbprint)
		names, err := sqlserver.Query(ctx, s, query, func(name *string) []any { return []any{name} })
		if err != nil {
			return "", err
		}
		if len(names) > 0 {
			return fmt.Sprintf("%s %s with thumbprint 0x%X", kind, sqlserver.Name(names[0]), thumbprint), nil
		}
	}
	return fmt.Sprintf("the certificate or key with thumbprint 0x%X", thumbprint), nil
}
