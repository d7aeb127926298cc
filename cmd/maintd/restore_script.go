package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

type restoreFlags struct{ to, as, server, from string }

func (a *app) restoreScriptCommand() *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore-script DATABASE",
		Short: "Print the statements that restore a database",
		Long: `Print the RESTORE sequence for a database, or name the gap in its backups. Nothing is run.
It reads the server's msdb or, when the server is gone, maintd's own record.`,
		Example: `  maintd restore-script Sales --server prod
  maintd restore-script Sales --to "2027-01-31 14:05" --as Sales_before > restore.sql
  maintd restore-script Sales --from record --state /var/lib/maintd`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.restoreScript(cmd.Context(), f, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "stop at this `TIME`, in this machine's zone unless it names one (default: the latest)")
	flags.StringVar(&f.as, "as", "", "restore to a new database of this `NAME`, beside the original")
	flags.StringVar(&f.server, "server", "", "the `NAME` of the database's server, where there are several")
	flags.StringVar(&f.from, "from", "", "use only this `SOURCE`: msdb or record")
	return cmd
}

func (a *app) restoreScript(ctx context.Context, f restoreFlags, database string) error {
	to, err := parseTime("--to", f.to, past)
	request := backup.Restore{Database: database, To: to, As: f.as}
	switch f.from = strings.ToLower(f.from); {
	case err != nil:
		return err
	case !slices.Contains([]string{"", "msdb", "record"}, f.from):
		return usagef("--from is msdb or record, not %q", f.from)
	case database == "":
		return usagef("name the database to restore")
	case strings.EqualFold(f.as, database):
		return usagef("--as names the database itself; leave it out to restore over the original")
	}
	var script backup.Script
	if f.from == "record" {
		script, err = a.scriptFromRecord(f.server, request)
	} else {
		script, err = a.scriptFromServer(ctx, f, request)
	}
	if err != nil {
		return err
	}
	return a.print(script, func() { a.printSQL(script.SQL) })
}

// scriptFromServer turns to the record when the server is gone, or was set up afresh.
func (a *app) scriptFromServer(ctx context.Context, f restoreFlags, request backup.Restore) (script backup.Script, err error) {
	if servers, err := a.workspace.Servers(f.server); err != nil {
		return script, err
	} else if len(servers) != 1 {
		return script, usagef("choose the database's server with --server")
	}
	selected, all, err := fleet.Reach(ctx, a.workspace, f.server)
	if err != nil {
		return script, err
	}
	defer all.Close()
	server := selected[0]
	err = server.Err
	if err == nil {
		script, err = a.scriptFromMsdb(ctx, server, all, request)
		if !errors.Is(err, chain.ErrNoBackup) {
			return script, err
		}
	}
	if f.from == "msdb" || ctx.Err() != nil {
		return script, err
	}
	script, recordErr := a.scriptFromRecord(server.Name, request)
	if recordErr != nil {
		return script, fmt.Errorf("from msdb: %w\nfrom maintd's own record: %w", err, recordErr)
	}
	a.complain(err.Error() + "\nThe script comes from maintd's own record.")
	return script, nil
}

// scriptFromMsdb consults the state directory and the config, and needs neither.
func (a *app) scriptFromMsdb(ctx context.Context, server fleet.Contact, all fleet.Fleet, request backup.Restore) (script backup.Script, err error) {
	own := backup.Own{Jobs: a.tasksFor(ctx, server, request.Database)}
	write := func() {
		script, err = backup.ScriptFromServer(ctx, server.Pool, all.PeersOf(ctx, server), own, request)
	}
	unopened := a.workspace.WithHistory(func(log history.Log) error {
		directory, err := identity.Load(log)
		if err != nil {
			return err
		}
		own.Memory, own.Directory = log, directory
		write()
		return nil
	})
	if unopened != nil {
		own.Unread = workspace.UnlessEmpty(unopened)
		write()
	}
	return script, err
}

// tasksFor lists the tasks of the config's jobs with a database's overrides, those of its own server first.
func (a *app) tasksFor(ctx context.Context, server fleet.Contact, database string) []tasks.Task {
	c, err := a.workspace.OptionalConfig()
	if err != nil {
		return nil // --dsn works beside a config that has mistakes
	}
	properties, _ := server.Pool.Server(ctx)
	db, err := tasks.ReadDatabase(ctx, server.Pool, database)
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
func (a *app) scriptFromRecord(server string, request backup.Restore) (script backup.Script, err error) {
	err = a.workspace.WithHistory(func(log history.Log) error {
		if server != "" {
			if instance, err := fleet.InstanceOf(log, server); err == nil {
				server = instance
			} else if !errors.Is(err, fleet.ErrNeverReached) {
				return err
			}
		}
		script, err = backup.ScriptFromRecord(log, server, request)
		return err
	})
	return script, err
}
