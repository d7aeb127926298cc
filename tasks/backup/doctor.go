package backup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Nothing but a type assertion asks for these, so a changed method would go unnoticed.
var (
	_ tasks.BackupTaker = (*Task)(nil)
	_ tasks.Renewer     = (*Task)(nil)
)

// Permissions lists the least that the job needs. sysadmin includes the rest.
func (t *Task) Permissions(server sqlserver.Server, db tasks.Database) (needed []tasks.Permission) {
	if t.leftOut(server, db).Reason != "" {
		return nil
	}
	add := func(wanted bool, p tasks.Permission) {
		if wanted {
			needed = append(needed, p)
		}
	}
	logs := t.Type == chain.Log
	add(!logs || t.refusesFull("") == "", tasks.Permission{Name: "BACKUP DATABASE", Database: db.Name, Why: "to take backups"})
	add(logs, tasks.Permission{Name: "BACKUP LOG", Database: db.Name, Why: "to take log backups"})
	add(true, tasks.Permission{Name: "VIEW ANY DEFINITION", Why: "to see sizes, differential bases and availability groups", Optional: !t.retains()})
	add(db.Secondary && !server.SeesSessions, tasks.Permission{Name: "VIEW SERVER STATE", Why: "to back up on a secondary replica"})
	add(t.Verify, tasks.Permission{Name: "CREATE DATABASE", Database: "master", Why: "to verify backups"})
	add(t.medium() != media.Disk, tasks.Permission{Name: "ALTER ANY CREDENTIAL", Why: "to back up to a URL"})
	add(logs && !t.IncludeLogShipped, tasks.Permission{Name: "SELECT", Database: "msdb",
		Table: sqlserver.Name("dbo", "log_shipping_primary_databases"), Why: "to leave log-shipped databases out"})
	add(t.medium() == media.Disk && (t.retains() || t.Folder != ""), tasks.Permission{Name: "sysadmin", Role: true,
		Why: "to make folders and delete files, unless you set folder: '' and leave out keep and keep_chains"})
	return needed
}

// Protects counts no differential backup, and no copy-only log backup, which leaves the log to grow.
func (t *Task) Protects(server sqlserver.Server, db tasks.Database) tasks.Protection {
	switch {
	case t.leftOut(server, db).Reason != "":
	case t.Type == chain.Full:
		return tasks.FullBackup
	case t.Type == chain.Log && !t.CopyOnly:
		return tasks.LogBackup
	}
	return ""
}

// AgeLimit is the one for the job's type of backup.
func (t *Task) AgeLimit(server tasks.MaxAge) tasks.MaxAge {
	switch t.Type {
	case chain.Diff:
		return tasks.MaxAge{Diff: server.Diff}
	case chain.Log:
		return tasks.MaxAge{Log: server.Log}
	}
	return tasks.MaxAge{Full: server.Full}
}

// JoinsChain is false for copy-only backups.
func (t *Task) JoinsChain() bool { return !t.CopyOnly }

// TakesShippedLogs is the option include_log_shipped.
func (t *Task) TakesShippedLogs() bool { return t.IncludeLogShipped }

// Places lists where the job writes on a server. The error also tells of
// options that the server's version or edition rules out.
func (t *Task) Places(ctx context.Context, pool *sqlserver.Pool) ([]tasks.Place, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	if problem := t.unsupported(server); problem != "" {
		return nil, errors.New(problem)
	}
	return sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) (places []tasks.Place, err error) {
		var serverDefault string
		if t.usesDefaultDirectory() {
			serverDefault, err = DefaultDirectory(ctx, s, server)
			if err != nil {
				return nil, err
			}
		}
		for _, root := range slices.Concat(t.roots(serverDefault), t.Mirror) {
			found, err := media.FileSystem{Session: s}.Find(ctx, root)
			if err != nil {
				return nil, err
			}
			place := tasks.Place{Path: root, IsURL: media.Of(root) != media.Disk}
			if found != media.Unknown {
				place.Exists = new(found == media.Present)
			}
			places = append(places, place)
		}
		return places, nil
	})
}

// Foreign sums up one type of backup that another tool takes of a database.
type Foreign struct {
	Database string     `json:"database"`
	Type     chain.Type `json:"type"`
	Count    int        `json:"count"`
	// Last and Device are of the newest.
	Last   time.Time `json:"last"`
	Device string    `json:"device"`
	// InChain is set unless they are copy-only: restoring them may need
	// maintd's backups, or the other way round.
	InChain bool `json:"in_chain"`
	// InPlace is set if they lie in one of the places given, where the other
	// tool's clean-up may delete maintd's files.
	InPlace bool `json:"in_place"`
}

// ForeignBackups lists those of the last eight days that are in the database's
// chain or in one of the places.
func ForeignBackups(ctx context.Context, pool *sqlserver.Pool, database string, places []tasks.Place) ([]Foreign, error) {
	listed, err := sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) ([]msdb.Listed, error) {
		return msdb.ReadBackups(ctx, s, "s.database_name = @p1 AND s.backup_finish_date > DATEADD(day, -8, GETDATE())", database)
	})
	var found []Foreign
	for _, b := range listed {
		device := b.Path()
		inChain := !b.CopyOnly
		inPlace := slices.ContainsFunc(places, func(p tasks.Place) bool {
			return strings.HasPrefix(strings.ToLower(device), strings.ToLower(media.TrimSeparator(p.Path)+media.Separator(p.Path)))
		})
		if media.HasTag(device) || !inChain && !inPlace {
			continue
		}
		i := slices.IndexFunc(found, func(f Foreign) bool { return f.Type == b.Type })
		if i < 0 {
			i = len(found)
			found = append(found, Foreign{Database: database, Type: b.Type})
		}
		f := &found[i]
		f.Count++
		f.Last = b.Finished
		f.Device = device
		f.InChain = f.InChain || inChain
		f.InPlace = f.InPlace || inPlace
	}
	return found, err
}

// UnlistedBackup returns the type of a backup that the database's own chains
// show and msdb does not list, or "". It is for a login that is no sysadmin,
// from which msdb may hide the backups of others.
func UnlistedBackup(ctx context.Context, pool *sqlserver.Pool, db tasks.Database) (chain.Type, error) {
	if db.Secondary || db.State != "online" || db.Standby || db.Snapshot {
		return "", nil
	}
	return sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) (chain.Type, error) {
		st, err := msdb.ReadChainState(ctx, s, db.Name)
		if err != nil {
			return "", err
		}
		// Another replica's log backups are in that one's msdb.
		if st.LogStart != "" && !db.Replicated && NeedsLogBackups(db) {
			unlisted, err := holds(ctx, s, unlistedLog, db.Name, st.LogStart)
			if unlisted || err != nil {
				return chain.Log, err
			}
		}
		if !st.SeesFiles {
			return "", msdb.ErrBaseHidden
		}
		if st.Base != "" {
			unlisted, err := holds(ctx, s, unlistedFull, db.Name, st.Base)
			if unlisted || err != nil {
				return chain.Full, err
			}
		}
		return "", nil
	})
}

const (
	unlistedLog = `NOT EXISTS (SELECT 1 FROM msdb.dbo.backupset
 WHERE database_name = @p1 AND CAST(@p2 AS numeric(25,0)) BETWEEN first_lsn AND last_lsn)`
	unlistedFull = `EXISTS (SELECT 1 FROM sys.master_files
 WHERE database_id = DB_ID(@p1) AND file_id = 1 AND differential_base_time > DATEADD(day, -8, GETDATE()))
AND NOT EXISTS (SELECT 1 FROM msdb.dbo.backupset WHERE database_name = @p1 AND checkpoint_lsn = CAST(@p2 AS numeric(25,0)))`
)

func holds(ctx context.Context, s *sqlserver.Session, condition, database string, lsn chain.LSN) (bool, error) {
	rows, err := sqlserver.Query(ctx, s, "SELECT 1 WHERE "+condition, func(one *int) []any { return []any{one} }, database, string(lsn))
	return len(rows) > 0, err
}

// NeedsLogBackups reports whether a database is online, and its log grows until it is backed up.
func NeedsLogBackups(db tasks.Database) bool {
	return db.State == "online" && db.NeedsLogBackups()
}

// LogShipped reports whether log shipping backs up a database's log.
func LogShipped(ctx context.Context, pool *sqlserver.Pool, database string) (bool, error) {
	return sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) (bool, error) { return logShipped(ctx, s, database) })
}
