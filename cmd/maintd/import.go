package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/ola"
	"github.com/maintd/maintd/internal/terminal"
)

func (a *app) importCommand() *cobra.Command {
	var in ola.Input
	cmd := &cobra.Command{
		Use:   "ola [FILE]",
		Short: "Print a config that does the work of Ola Hallengren's scripts",
		Long: `Turns calls of IndexOptimize, DatabaseBackup and DatabaseIntegrityCheck into a config.

With --dsn it reads the server's Agent jobs and their schedules. FILE holds pasted commands or
scripted Agent jobs; - is standard input. With both, the server supplies only its settings.

The config goes to standard output, and ends with the statements that disable the replaced Agent
jobs. Nothing is changed on the server. Whatever is not carried over is named, and the exit code is 1.`,
		Example: `  maintd import ola --dsn sqlserver://dba@db1 > maintd.yaml
  maintd import ola jobs.sql > maintd.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in.File = firstOr(args, "")
			in.Stdin = cmd.InOrStdin()
			return a.importOla(cmd.Context(), in)
		},
	}
	cmd.Flags().StringVar(&in.Timezone, "timezone", "",
		"the server's time `ZONE`, such as Europe/Berlin (default: ask the server)")
	return group("import", "Turn other tools' jobs into a config", cmd)
}

func (a *app) importOla(ctx context.Context, in ola.Input) error {
	if in.File == "" && a.workspace.DSN == "" {
		return usagef("give --dsn DSN to read a server's Agent jobs, or a FILE of commands (- for standard input)")
	}
	if _, err := time.LoadLocation(in.Timezone); err != nil {
		return usagef("--timezone: %q is not a time zone; write it like Europe/Berlin or UTC", in.Timezone)
	}
	result, err := ola.ImportFrom(ctx, a.workspace, in)
	if err != nil {
		return err
	}
	return failIf(result.Problems() > 0, a.printImport(result))
}

func (a *app) printImport(result ola.Result) error {
	var err error
	if a.json {
		err = a.printJSON(result)
	} else {
		_, err = io.WriteString(a.out, result.Config)
	}
	if err != nil {
		return err
	}
	for _, finding := range result.Findings {
		a.note("%s", finding)
	}
	if len(result.Disable) > 0 {
		a.note("Once `maintd daemon` runs, disable the replaced Agent jobs. These statements were not run:")
	}
	for _, statement := range result.Disable {
		a.note("  %s", statement)
	}
	a.note("Imported %s, with %s.", terminal.Count(len(result.Jobs), "job"), terminal.Count(result.Problems(), "problem"))
	return nil
}
