package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/starter"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init --dsn DSN",
		Short: "Look at a server, and write a first config for it",
		Long: `Write a short config with jobs that suit the server's edition and recovery models.
It never overwrites a file, stores no password, and changes nothing on the server.`,
		Example: `  maintd init --dsn sqlserver://maintd@db1
  maintd init --dsn sqlserver://maintd@db2 -c db2.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.initConfig(cmd.Context()) },
	}
}

func (a *app) initConfig(ctx context.Context) error {
	if a.workspace.DSN == "" {
		return usagef("give the server, as in `maintd init --dsn sqlserver://user@host`, with the password in MAINTD_PASSWORD")
	}
	written, err := starter.Write(ctx, a.workspace)
	if err != nil {
		return err
	}
	return a.print(written, func() { a.printNextSteps(written) })
}

func (a *app) printNextSteps(written starter.Written) {
	a.line("Wrote %s.", written.File)
	for _, note := range written.Notes {
		a.line("%s", note)
	}
	switch {
	case written.PasswordWasInDSN && runtime.GOOS == "windows":
		a.line("The password is not stored. Set it first:  $env:%s = 'the password'", written.PasswordEnv)
	case written.PasswordWasInDSN:
		a.line("The password is not stored. Set it first:  export %s='the password'", written.PasswordEnv)
	case written.PasswordEnv != "":
		a.line("The password is not stored: each command reads it from %s, as this one did.", written.PasswordEnv)
	}
	a.line("")
	if a.workspace.ConfigFlag != "" {
		a.line("Next, each with -c %s:", a.workspace.ConfigFlag)
	} else {
		a.line("Next:")
	}
	a.line("  maintd doctor                       # what would go wrong, and how to fix it")
	a.line("  maintd plan stats                   # what a job would do")
	a.line("  maintd run stats --ignore-window    # run it now, rather than tonight")
	a.line("  maintd report                       # what it did")
	a.line("  maintd daemon                       # run every job on its schedule")
}
