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
const format = 2

//go:embed migrations
var migrations embed.FS

// conversions holds, by format, what moves older data into the tables that its scripts made.
var conversions = map[int]func(*Tx) error{}

// RegisterConversion has convert run after the scripts of a format, in their
// transaction. The package that owns the format's new tables calls it from its init.
func RegisterConversion(version int, convert func(*Tx) error) { conversions[version] = convert }

// migrate brings the file from a version to the current format in one transaction.
// It writes even when there is nothing to do, which proves that the file can be written.
func (w *writer) migrate(ctx context.Context, from int) error {
	if _, err := w.conn.ExecContext(ctx, "BEGIN"); err != nil {
		return err
	}
	err := w.upgrade(ctx, from)
	if err == nil {
		_, err = w.conn.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d; COMMIT", format))
	}
	if err != nil {
		_, _ = w.conn.ExecContext(ctx, "ROLLBACK") // SQLite may have rolled back by itself
	}
	return err
}

func (w *writer) upgrade(ctx context.Context, from int) error {
	for version := from + 1; version <= format; version++ {
		if err := runScripts(ctx, w.conn, version); err != nil {
			return err
		}
		if from == 0 {
			continue // a new file has nothing to convert
		}
		convert := conversions[version]
		if convert == nil {
			return fmt.Errorf("this program cannot convert it to format %d", version)
		}
		if err := convert(&Tx{writer: w, scope: wholeTransaction}); err != nil {
			return fmt.Errorf("convert it to format %d: %w", version, err)
		}
	}
	return nil
}

func runScripts(ctx context.Context, conn *sql.Conn, version int) error {
	names, err := fs.Glob(migrations, fmt.Sprintf("migrations/%03d/*.sql", version))
	if err != nil {
		return err
	}
	for _, name := range names {
		script, err := migrations.ReadFile(name)
		if err != nil {
			return err
		}
		if _, err := conn.ExecContext(ctx, string(script)); err != nil {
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
