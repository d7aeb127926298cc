package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/selftest"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/recovery/media"
)

func (a *app) selftestCommand() *cobra.Command {
	var options selftest.Options
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Try every task on a server, in scratch databases",
		Long: `Run each task in scratch databases on the server that --dsn names, check its effect, and try
what maintd assumes of a server. It removes what it creates, and uses no config and no state.
The report names no server, database, path or login of yours, so it can go into a bug report.`,
		Example: `  maintd selftest --dsn sqlserver://admin@db1
  maintd selftest --dsn sqlserver://admin@db1 --only backup,restore-to-time --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.selftest(cmd.Context(), options) },
	}
	cmd.Flags().StringSliceVar(&options.Only, "only", nil, "try only the scenarios and assumptions with these `NAMES`")
	cmd.Flags().StringVar(&options.BackupDirectory, "backup-dir", "",
		"write backups under this `DIRECTORY` on the server, and not under its default")
	return cmd
}

func (a *app) selftest(ctx context.Context, options selftest.Options) error {
	if a.workspace.DSN == "" {
		return usagef("name the server to test with --dsn")
	}
	if options.BackupDirectory != "" && !media.IsAbsolute(options.BackupDirectory) {
		return usagef(`--backup-dir must be a full path on the server, such as E:\Backup, \\nas\sql or /var/backup`)
	}
	server, err := a.workspace.ServerAtDSN()
	if err != nil {
		return err
	}
	options.DSN, err = server.Connect()
	if err != nil {
		return control.Usage(err)
	}
	options.Tasks = allTasks
	options.Say = func(text string) { terminal.Block(a.errOut, "", text) }
	if terminal.Is(a.errOut) {
		options.Ended = func(r selftest.Result) { a.note("%s: %s", r.Name, r.Outcome) }
	}
	report, err := selftest.Run(ctx, options)
	if err != nil {
		return control.Usage(err)
	}
	err = a.print(struct {
		Maintd string `json:"maintd"`
		selftest.Report
	}{currentVersion(), report}, func() { a.printSelftest(report) })
	if err == nil && report.Interrupted {
		return exitAborted
	}
	return failIf(report.Failed > 0, err)
}

func (a *app) printSelftest(report selftest.Report) {
	a.line("maintd %s", currentVersion())
	if s := report.Server; s.Product != "" {
		a.line("%s, version %s, %s", s.Product, s.Version, s.Edition)
	}
	a.printSelftestResults(report, selftest.Scenario, "SCENARIO")
	a.printSelftestResults(report, selftest.Assumption, "ASSUMPTION")
	a.printSelftestResults(report, selftest.Housekeeping, "HOUSEKEEPING")
	a.line("")
	a.line("%d held, %d failed, %d not tried.", report.Held, report.Failed, report.NotTried)
	if report.TriedNothing() {
		a.line("Nothing was tried, so this shows nothing about the server.")
	}
}

func (a *app) printSelftestResults(report selftest.Report, kind selftest.Kind, heading string) {
	table := terminal.NewTable(heading, "OUTCOME", "DETAIL")
	rows := 0
	for _, r := range report.Results {
		if r.Kind == kind {
			table.Add(r.Name, r.Outcome, r.Detail)
			rows++
		}
	}
	if rows > 0 {
		a.line("")
		table.Print(a.out, "")
	}
}
