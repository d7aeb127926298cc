package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// Source is where the backups for a restore script are looked for.
type Source string

// The sources. AnySource is msdb, or else the record.
const (
	AnySource Source = ""
	Msdb      Source = "msdb"
	Record    Source = "record"
)

// ScriptRequest asks for the restore script of a database.
type ScriptRequest struct {
	restore.Request
	// Server may be empty where there is only one. For the record it may also be an instance.
	Server string
	From   Source
}

// RestoreScript turns to the record when the server is gone or was set up afresh. The warning then says why.
func RestoreScript(ctx context.Context, w *workspace.Workspace, r ScriptRequest) (script restore.Script, warning string, err error) {
	if r.From == Record {
		script, err = scriptFromRecord(w, r.Server, r.Request)
		return script, "", err
	}
	server, all, err := reachOne(ctx, w, r.Server)
	if err != nil {
		return script, "", err
	}
	defer all.Close()
	err = server.Err
	if err == nil {
		script, err = all.scriptFromMsdb(ctx, w, server, r.Request)
		if !errors.Is(err, chain.ErrNoBackup) {
			return script, "", err
		}
	}
	if r.From == Msdb || ctx.Err() != nil {
		return script, "", err
	}
	script, recordErr := scriptFromRecord(w, server.Name, r.Request)
	if recordErr != nil {
		return script, "", fmt.Errorf("from msdb: %w\nfrom maintd's own record: %w", err, recordErr)
	}
	return script, err.Error() + "\nThe script comes from maintd's own record.", nil
}

// reachOne is Reach for a name that must select one server.
func reachOne(ctx context.Context, w *workspace.Workspace, name string) (Contact, Fleet, error) {
	servers, err := w.Servers(name)
	if err != nil {
		return Contact{}, nil, err
	}
	if len(servers) != 1 {
		return Contact{}, nil, control.Usagef("choose the database's server with --server")
	}
	selected, all, err := Reach(ctx, w, name)
	if err != nil {
		return Contact{}, nil, err
	}
	return selected[0], all, nil
}

// scriptFromMsdb consults the state directory and the config, and needs neither.
func (f Fleet) scriptFromMsdb(ctx context.Context, w *workspace.Workspace, server Contact, r restore.Request) (restore.Script, error) {
	own := restore.Own{Destinations: backup.Destinations(tasksFor(ctx, w, server, r.Database))}
	var script restore.Script
	var scriptErr error
	unopened := w.WithHistory(func(log history.Log) error {
		directory, err := identity.Load(log)
		if err != nil {
			return err
		}
		own.Catalog = recovery.NewCatalog(log.Store())
		own.Directory = directory
		script, scriptErr = restore.FromServer(ctx, server.Pool, f.PeersOf(ctx, server), own, r)
		return nil
	})
	if unopened == nil {
		return script, scriptErr
	}
	own.Unread = workspace.UnlessEmpty(unopened)
	return restore.FromServer(ctx, server.Pool, f.PeersOf(ctx, server), own, r)
}

// tasksFor lists the tasks of the config's jobs with a database's overrides, those of its own server first.
func tasksFor(ctx context.Context, w *workspace.Workspace, server Contact, database string) []tasks.Task {
	c, err := w.OptionalConfig()
	if err != nil {
		return nil // --dsn works beside a config that has mistakes
	}
	properties, _ := server.Pool.Server(ctx)
	db, err := inventory.ReadDatabase(ctx, server.Pool, database)
	if err != nil {
		db = tasks.Database{Name: database}
	}
	var likely, others []tasks.Task
	for _, job := range c.Jobs {
		task := job.TaskFor(properties, db)
		if job.Server.Name == server.Name && job.Databases.Includes(properties, db) {
			likely = append(likely, task)
		} else {
			others = append(others, task)
		}
	}
	return append(likely, others...)
}

// scriptFromRecord takes a server's name in the config, or its instance.
func scriptFromRecord(w *workspace.Workspace, server string, r restore.Request) (script restore.Script, err error) {
	err = w.WithHistory(func(log history.Log) error {
		if server != "" {
			instance, err := InstanceOf(log, server)
			if err != nil && !errors.Is(err, ErrNeverReached) {
				return err
			}
			server = cmp.Or(instance, server)
		}
		script, err = restore.FromRecord(recovery.NewCatalog(log.Store()), server, r)
		return err
	})
	return script, err
}
