package state

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
)

// format is the version of the state file that this build reads and writes.
// The scripts in migrations/NNN lead from version NNN-1 to NNN.
const format = 1

//go:embed migrations
var migrations embed.FS

// migrate brings the file to the current format in one transaction. It writes
// even when there is nothing to do, which proves that the file can be written.
func migrate(ctx context.Context, db *sql.DB) error {
	version, err := readFormat(ctx, db)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // a no-op after Commit
	for version++; version <= format; version++ {
		if err := runScripts(ctx, tx, version); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", format)); err != nil {
		return err
	}
	return tx.Commit()
}

func runScripts(ctx context.Context, tx *sql.Tx, version int) error {
	names, err := fs.Glob(migrations, fmt.Sprintf("migrations/%03d/*.sql", version))
	if err != nil {
		return err
	}
	for _, name := range names {
		script, err := migrations.ReadFile(name)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, string(script)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// readFormat returns the file's version, and refuses one from a later release.
func readFormat(ctx context.Context, db *sql.DB) (version int, err error) {
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return 0, err
	}
	if version > format {
		return 0, fmt.Errorf("a newer maintd wrote it (format %d; this one knows up to %d); upgrade maintd, or use another --state",
			version, format)
	}
	return version, nil
}

func requireCurrentFormat(ctx context.Context, db *sql.DB) error {
	version, err := readFormat(ctx, db)
	if err == nil && version == 0 {
		return ErrNoState
	}
	return err
}
