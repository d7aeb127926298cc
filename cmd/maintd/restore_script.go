package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/recovery/restore"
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
	request, err := f.request(database)
	if err != nil {
		return err
	}
	script, warning, err := fleet.RestoreScript(ctx, a.workspace, request)
	if err != nil {
		return err
	}
	if warning != "" {
		a.complain(warning)
	}
	return a.print(script, func() { a.printSQL(script.SQL) })
}

func (f restoreFlags) request(database string) (fleet.ScriptRequest, error) {
	to, err := parseTime("--to", f.to, past)
	from := fleet.Source(strings.ToLower(f.from))
	switch {
	case err != nil:
	case !slices.Contains([]fleet.Source{fleet.AnySource, fleet.Msdb, fleet.Record}, from):
		err = usagef("--from is msdb or record, not %q", from)
	case database == "":
		err = usagef("name the database to restore")
	case strings.EqualFold(f.as, database):
		err = usagef("--as names the database itself; leave it out to restore over the original")
	}
	return fleet.ScriptRequest{Request: restore.Request{Database: database, To: to, As: f.as}, Server: f.server, From: from}, err
}
