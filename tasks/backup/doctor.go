package backup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks/backup/chain"
)

// Permission is something that a backup job's login needs.
type Permission struct {
	// Name is a permission, or a role if Role is set.
	Name string `json:"name"`
	Role bool   `json:"role,omitempty"`
	// On is "server", "master", "each database", or an object in msdb.
	On  string `json:"on"`
	Why string `json:"why"`
	// Optional is set if backups can succeed without it.
	Optional bool `json:"optional,omitempty"`
}

// Permissions lists the least that the job needs. sysadmin includes the rest.
func (t *Task) Permissions() []Permission {
	needed := []Permission{
		{Name: "db_backupoperator", Role: true, On: "each database", Why: "to take backups"},
		{Name: "VIEW ANY DEFINITION", On: "server", Why: "to see sizes, differential bases and availability groups", Optional: !t.retains()},
	}
	add := func(wanted bool, p Permission) {
		if wanted {
			needed = append(needed, p)
		}
	}
	add(t.Verify, Permission{Name: "CREATE DATABASE", On: "master", Why: "to verify backups"})
	add(t.medium() != disk, Permission{Name: "ALTER ANY CREDENTIAL", On: "server", Why: "to back up to a URL"})
	add(t.Type == chain.Log && !t.IncludeLogShipped, Permission{Name: "SELECT", On: "msdb.dbo.log_shipping_primary_databases", Why: "to leave log-shipped databases out"})
	add(t.medium() == disk, Permission{Name: "sysadmin", Role: true, On: "server", Why: "to create folders and delete files", Optional: !t.retains() && t.Folder == ""})
	return needed
}

// Place is a directory or URL that a job writes to.
type Place struct {
	Path string `json:"path"`
	// Exists is nil where the server cannot tell: for a URL, a share that is
	// down, or a login that is not a sysadmin.
	Exists *bool `json:"exists"`
}

// Places lists where the job writes on a server. The error also tells of
// options that the server's version or edition rules out.
func (t *Task) Places(ctx context.Context, pool *mssql.Pool) ([]Place, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	if problem := t.unsupported(server); problem != "" {
		return nil, errors.New(problem)
	}
	return onPool(ctx, pool, func(s *mssql.Session) (places []Place, err error) {
		var serverDefault string
		if t.usesDefaultDirectory() {
			if serverDefault, err = defaultDirectory(ctx, s, server); err != nil {
				return nil, err
			}
		}
		for _, root := range slices.Concat(t.roots(serverDefault), t.Mirror) {
			found, err := fileSystem{s, server}.find(ctx, root)
			if err != nil {
				return nil, err
			}
			place := Place{Path: root}
			if found != unknown {
				place.Exists = new(found == present)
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
	// InChain is set if restoring maintd's backups may need these: they are
	// full or log backups, and not copy-only.
	InChain bool `json:"in_chain"`
	// InPlace is set if they lie in one of the places given, where the other
	// tool's clean-up may delete maintd's files.
	InPlace bool `json:"in_place"`
}

// ForeignBackups lists those of the last eight days that are in the database's
// chain or in one of the places.
func ForeignBackups(ctx context.Context, pool *mssql.Pool, database string, places []Place) ([]Foreign, error) {
	listed, err := onPool(ctx, pool, func(s *mssql.Session) ([]backup, error) {
		return readBackups(ctx, s, "s.database_name = @p1 AND s.backup_finish_date > DATEADD(day, -8, GETDATE())", database)
	})
	var found []Foreign
	for _, b := range listed {
		device := b.Copies[0][0]
		inChain := !b.CopyOnly && b.Type != chain.Diff
		inPlace := slices.ContainsFunc(places, func(p Place) bool {
			return strings.HasPrefix(strings.ToLower(device), strings.ToLower(trimSeparator(p.Path)+separator(p.Path)))
		})
		if tagged.MatchString(device) || !inChain && !inPlace {
			continue
		}
		i := slices.IndexFunc(found, func(f Foreign) bool { return f.Type == b.Type })
		if i < 0 {
			i, found = len(found), append(found, Foreign{})
		}
		found[i] = Foreign{database, b.Type, found[i].Count + 1, b.Finished, device, found[i].InChain || inChain, found[i].InPlace || inPlace}
	}
	return found, err
}
