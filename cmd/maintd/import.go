package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/ola"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/value"
)

func (a *app) importCommand() *cobra.Command {
	var timezone string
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
			return a.importOla(cmd.Context(), firstOr(args, ""), cmd.InOrStdin(), timezone)
		},
	}
	cmd.Flags().StringVar(&timezone, "timezone", "", "the server's time `ZONE`, such as Europe/Berlin (default: ask the server)")
	return group("import", "Turn other tools' jobs into a config", cmd)
}

func (a *app) importOla(ctx context.Context, file string, stdin io.Reader, timezone string) (err error) {
	if file == "" && a.workspace.DSN == "" {
		return usagef("give --dsn DSN to read a server's Agent jobs, or a FILE of commands (- for standard input)")
	}
	if _, err := time.LoadLocation(timezone); err != nil {
		return usagef("--timezone: %q is not a time zone; write it like Europe/Berlin or UTC", timezone)
	}
	var commands ola.Commands
	if file != "" {
		if commands, err = readCommands(file, stdin); err != nil {
			return control.Usage(err)
		}
	}
	options := ola.Options{Timezone: timezone, Now: time.Now(), Tasks: allTasks}
	if a.workspace.DSN != "" {
		if options.Server, err = a.askServer(ctx, &commands, file == ""); err != nil {
			return err
		}
	}
	result, err := ola.Import(commands, options)
	switch {
	case err != nil && file != "":
		return usagef("%s: %w", inputName(file), err)
	case errors.Is(err, ola.ErrNoCalls):
		return fmt.Errorf("%w in the Agent jobs of %s; if something else starts them, save the commands in a file and import that", err, options.Server.Name)
	case err != nil:
		return err
	}
	return a.printImport(result)
}

func inputName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}

func readCommands(file string, stdin io.Reader) (_ ola.Commands, err error) {
	var text string
	if file == "-" {
		text, err = value.ReadTextFrom(stdin, inputName(file), ola.MaxBytes)
	} else {
		text, err = value.ReadText(file, ola.MaxBytes)
	}
	if err != nil {
		return ola.Commands{}, err
	}
	commands, err := ola.ReadFile(text)
	if err != nil {
		err = fmt.Errorf("%s: %w", inputName(file), err)
	}
	return commands, err
}

// askServer reads the facts of the server that --dsn names and, if wanted, its Agent jobs.
func (a *app) askServer(ctx context.Context, commands *ola.Commands, agentJobs bool) (*ola.Server, error) {
	c, err := fleet.ReachDSN(ctx, a.workspace)
	if err != nil {
		return nil, err
	}
	defer c.Pool.Close()
	if agentJobs {
		if *commands, err = ola.ReadAgent(ctx, c.Pool); err != nil {
			return nil, err
		}
	}
	dsn, err := c.Connect()
	if err != nil {
		return nil, err
	}
	return ola.ReadServer(ctx, c.Pool, dsn)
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
	if result.Problems() > 0 {
		return exitFailed
	}
	return nil
}
