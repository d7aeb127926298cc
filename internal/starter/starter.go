// Package starter writes a first config for a server.
package starter

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/value"
)

//go:embed maintd.yaml.tmpl
var layoutText string

var layout = template.Must(template.New("").Funcs(template.FuncMap{
	"plain": value.Plain,
	"quote": func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" },
}).Parse(layoutText))

// Proposal is a config, and what its reader must know.
type Proposal struct {
	Text string
	// PasswordEnv is empty for a login without a password.
	PasswordEnv string
	Notes       []string
}

// survey is what the config depends on.
type survey struct {
	sqlserver.Server
	Key, DSN, PasswordEnv string
	Express, Groups       bool
	Sysadmin, NeedsLogs   bool
	// Directory is the server's default for backups, if it could be read.
	Directory string
	// Caution says why the backup jobs are disabled, or is empty.
	Caution string
}

// Propose looks at the server, and changes nothing. The DSN's password is left out.
func Propose(ctx context.Context, pool *sqlserver.Pool, target config.Server) (Proposal, error) {
	dsn, err := target.Connect()
	if err == nil {
		dsn, err = dsn.Anchored() // the daemon may start in another directory
	}
	if err != nil {
		return Proposal{}, err
	}
	server, err := pool.Server(ctx)
	if err != nil {
		return Proposal{}, err
	}
	s := survey{Server: server, Key: keyOf(server.Name), DSN: dsn.String(), Express: server.Edition == sqlserver.Express}
	if dsn.HasPassword() {
		s.PasswordEnv = config.PasswordVariable
	}
	if s.Provider() == "" {
		if err := s.readBackups(ctx, pool); err != nil {
			return Proposal{}, err
		}
	}
	var text strings.Builder
	err = layout.Execute(&text, s)
	return Proposal{text.String(), s.PasswordEnv, s.notes()}, err
}

var notInKey = regexp.MustCompile(`[^a-z0-9]+`)

// keyOf makes a name that needs no quotes in YAML or a shell. Configs that
// share a state directory tell their servers apart by it.
func keyOf(server string) string {
	key := strings.Trim(notInKey.ReplaceAllString(strings.ToLower(server), "-"), "-")
	if key < "a" || key == "all" || key == "null" {
		return strings.TrimSuffix("sql-"+key, "-")
	}
	return key
}

func (s *survey) readBackups(ctx context.Context, pool *sqlserver.Pool) error {
	databases, err := inventory.ReadDatabases(ctx, pool)
	if err != nil {
		return err
	}
	s.NeedsLogs = s.HidesDatabases
	for _, db := range databases {
		s.Groups = s.Groups || db.Replicated
		s.NeedsLogs = s.NeedsLogs || backup.NeedsLogBackups(db)
	}
	s.Sysadmin, err = pool.Sysadmin(ctx)
	if err != nil {
		return err
	}
	// Where this fails, doctor asks for a directory.
	if places, err := backup.Definition.New().(*backup.Task).Places(ctx, pool); err == nil {
		s.Directory = places[0].Path
	}
	s.Caution = s.otherTool(ctx, pool, databases)
	return ctx.Err()
}

// otherTool says why another tool may be taking the backups, or is empty.
func (s *survey) otherTool(ctx context.Context, pool *sqlserver.Pool, databases []tasks.Database) string {
	for _, db := range databases {
		foreign, err := backup.ForeignBackups(ctx, pool, db.Name, nil)
		if err != nil {
			return "msdb cannot be read, so another tool may be taking backups"
		}
		if len(foreign) > 0 {
			return fmt.Sprintf("another tool took a %s backup of %s on %s", foreign[0].Type, sqlserver.Name(db.Name), foreign[0].Last.Format("2006-01-02"))
		}
	}
	if reason := s.hiddenTool(ctx, pool, databases); reason != "" {
		return reason
	}
	if s.HidesDatabases {
		return "the login lacks VIEW ANY DATABASE, so another tool may be backing up databases that it cannot see"
	}
	if s.Groups {
		return "another tool may be taking backups on another replica, whose msdb was not read"
	}
	return ""
}

// hiddenTool is otherTool for backups that msdb may hide from the login.
func (s *survey) hiddenTool(ctx context.Context, pool *sqlserver.Pool, databases []tasks.Database) string {
	if s.Sysadmin {
		return ""
	}
	for _, db := range databases {
		kind, err := backup.UnlistedBackup(ctx, pool, db)
		if err != nil {
			return "another tool may be taking backups that msdb does not show: " + err.Error()
		}
		if kind != "" {
			return fmt.Sprintf("%s has had a %s backup that msdb does not show, so another tool may be taking them", sqlserver.Name(db.Name), kind)
		}
	}
	return ""
}

func (s *survey) notes() (notes []string) {
	notes = []string{"Its times are on this machine's clock, which says " + time.Now().Format("15:04 MST") + "; set timezone if the users keep other hours."}
	switch {
	case s.Provider() != "":
		return append(notes, "There are no backup jobs: "+s.Provider()+" takes this server's backups.")
	case s.Caution != "":
		notes = append(notes, "The backup jobs are disabled: "+s.Caution+". The file says when to enable them.")
	default:
		notes = append(notes, "Choose the backup directory in the file, and take the first full backups with `maintd run full` before you start the daemon.")
	}
	if !s.Sysadmin {
		notes = append(notes, "Old backups will not be deleted: that takes a sysadmin's login.")
	}
	if s.Groups {
		notes = append(notes, "Add the other replicas of the availability groups, or maintenance stops at a failover.")
	}
	return notes
}
