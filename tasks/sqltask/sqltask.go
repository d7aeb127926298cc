// Package sqltask is the sql task: it runs the user's own T-SQL in each
// database, or for each table.
package sqltask

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/value"
)

// Definition introduces the task.
var Definition = tasks.Definition{
	Name: "sql",
	Help: "Run your own T-SQL once in each database, or once for each table.",
	New: func() tasks.Task {
		return &Task{Writes: true, LockTimeout: value.Duration(sqlserver.LockTimeout)}
	},
}

const maxScript = 16 << 20

// Task holds the options.
type Task struct {
	Text        string         `yaml:"statement" help:"The T-SQL to run. GO lines separate batches. With {table} in it, it runs once for each table."`
	File        string         `yaml:"file" help:"A file that holds the T-SQL, in place of statement. It is read when the config is."`
	Tables      value.List     `yaml:"tables" help:"The tables that {table} stands for, as [[database.]schema.]table with % patterns; a leading minus excludes. Default: all user tables."`
	Repeatable  bool           `yaml:"repeatable" help:"Running the script twice does no harm, so it may be sent again after a deadlock, a lost connection or a crash."`
	Writes      bool           `yaml:"writes" help:"The script changes the database. Set it to false to run in read-only databases and on secondaries too, and without the log and replica guards."`
	LockTimeout value.Duration `yaml:"lock_timeout" help:"How long a statement waits for a lock."`

	script script
	digest string
	tables tasks.Objects
}

// Validate reads the script and checks the options.
func (t *Task) Validate(dir string) error {
	return tasks.Check(func(p tasks.Problems) {
		var err error
		t.tables, err = tasks.ParseTables(tasks.Split(t.Tables...))
		if err != nil {
			p.Addf("tables", "%v", err)
		}
		t.limits().CheckTable(p)
		source := "statement"
		switch {
		case (t.Text == "") == (t.File == ""):
			err = errors.New("give either statement or file")
		case t.File == "":
			err = t.load(t.Text)
		default:
			source = "file"
			err = t.loadFile(dir)
		}
		if err != nil {
			p.Addf(source, "%v", err)
		} else if len(t.Tables) > 0 && !t.script.perTable {
			p.Addf("tables", "has no effect, since the script holds no %s", placeholder)
		}
	})
}

func (t *Task) limits() *option.Table { return &option.Table{LockTimeout: t.LockTimeout} }

func (t *Task) loadFile(dir string) error {
	path := value.Path(dir, t.File)
	text, err := value.ReadText(path, maxScript)
	if err != nil {
		return err
	}
	if err := t.load(text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (t *Task) load(text string) (err error) {
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return errors.New("the script is not readable text; save it as UTF-8")
	}
	t.digest = fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
	t.script, err = parse(text)
	return err
}

// Profile describes the task to the dispatcher.
func (t *Task) Profile() tasks.Profile {
	return tasks.Profile{Queue: tasks.Maintenance, Databases: "user", Writes: t.Writes, MustMatch: t.tables.Wanted()}
}

// Plan gives the database, or each of its tables, one step for the whole script.
func (t *Task) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	if t.Writes {
		db, err := catalog.WithRole(ctx, in)
		if err != nil {
			return tasks.Plan{}, err
		}
		in.Database = db
	}
	reason := in.Database.Closed()
	if unwritable := in.Database.Unwritable(); t.Writes && reason == "" && unwritable != "" {
		reason = unwritable + "; if the script changes nothing, set writes: false"
	}
	if reason != "" {
		return tasks.Plan{Skips: []tasks.Skip{{Reason: reason, Fails: in.Database.Damaged()}}}, nil
	}
	if !t.script.perTable {
		return tasks.Plan{Work: []tasks.Work{t.work(catalog.Table{})}}, nil
	}
	return catalog.Read(ctx, in, func(_ *sqlserver.Session, db *catalog.Database) (tasks.Plan, error) {
		return t.eachTable(in.Database, db.Tables), nil
	})
}

func (t *Task) eachTable(db tasks.Database, tables []catalog.Table) (plan tasks.Plan) {
	for _, table := range tables {
		switch {
		case table.View, table.MSShipped, !t.tables.Includes(&plan, db, table.Schema, table.Name):
		case t.script.nested && strings.Contains(table.Schema+table.Name, "'"):
			plan.Skips = append(plan.Skips, tasks.Skip{Schema: table.Schema, Table: table.Name, Fails: true,
				Reason: "its name holds a quote, and " + placeholder + " may be in a string within a string; " +
					"put '" + placeholder + "' in a variable and use that"})
		default:
			plan.Work = append(plan.Work, t.work(table))
		}
	}
	return plan
}

func (t *Task) work(table catalog.Table) tasks.Work {
	planned := intent{Digest: t.digest}
	if t.script.perTable {
		planned.Table = table.Ref()
	}
	step := tasks.Step{Kind: "sql", Target: t.File, Pages: table.Partitions.Total().Used,
		Once: !t.Repeatable, Intent: tasks.Encode(planned)}
	return tasks.Work{Schema: table.Schema, Table: table.Name, Steps: []tasks.Step{step}}
}

// intent leaves the script out, which would be stored once for every table.
type intent struct {
	Digest string      `json:"digest"`
	Table  catalog.Ref `json:"table,omitzero"`
}

// Statement renders the whole script.
func (t *Task) Statement(_ tasks.Input, step tasks.Step, _ tasks.Grant) string {
	planned, _ := tasks.Decode[intent](step.Intent)
	return t.script.render(planned.Table.Name)
}

// Permissions lists what maintd's own queries need. What the script needs is not known.
func (t *Task) Permissions(_ sqlserver.Server, db tasks.Database) []tasks.Permission {
	switch {
	case t.Writes && db.Unwritable() != "":
		return nil
	case t.script.perTable:
		return catalog.ToRead(db)
	}
	return []tasks.Permission{{Name: "CONNECT", Database: db.Name, Why: "to run the script"}}
}
