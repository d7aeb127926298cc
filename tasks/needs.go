package tasks

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
)

// Privileged is a task that tells `maintd doctor` what its login needs.
type Privileged interface {
	// Permissions lists the least that the task needs for one database.
	Permissions(server sqlserver.Server, db Database) []Permission
}

// Permission is something that a login needs.
type Permission struct {
	// Name is a permission, or a role if Role is set.
	Name string
	Role bool
	// Database is where it is held; empty for the server.
	Database string
	// Table is a quoted name, for a permission on one table.
	Table string
	// Or lists permissions on the database that together do as well.
	Or []string
	// Why starts with "to".
	Why string
	// Optional is set if the work can succeed without it.
	Optional bool
}

// Protector is a task that backs databases up or checks them, so that `maintd
// doctor` can name those that no job protects.
type Protector interface {
	// Protects returns what the task does for a database, or "" for nothing.
	Protects(server sqlserver.Server, db Database) Protection
}

// BackupTaker is a task that takes backups, so that `maintd doctor` can check
// where they go, and whether another tool's get in their way.
type BackupTaker interface {
	// Places lists where it writes on a server. The error also tells of
	// options that the server's version or edition rules out.
	Places(ctx context.Context, pool *sqlserver.Pool) ([]Place, error)
	// JoinsChain is false for copy-only backups, which no other backup depends on.
	JoinsChain() bool
	// TakesShippedLogs reports whether it is set to include the databases of log shipping.
	TakesShippedLogs() bool
}

// Place is a directory or URL that a job writes to.
type Place struct {
	Path  string
	IsURL bool
	// Exists is nil where the server cannot tell: for a URL, a share that is
	// down, or a login that is not a sysadmin.
	Exists *bool
}

// Renewer is a task whose work must be done again before it is too old, so that
// the daemon and `maintd status` can say when it is overdue.
type Renewer interface {
	// AgeLimit keeps, of a server's limits, only the one on the task's work.
	AgeLimit(server MaxAge) MaxAge
}

// Protection is something that every database should get.
type Protection string

const (
	FullBackup     Protection = "full backup"
	LogBackup      Protection = "log backup"
	IntegrityCheck Protection = "integrity check"
)
