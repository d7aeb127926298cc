package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/fleet"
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

type initResult struct {
	File        string   `json:"file"`
	PasswordEnv string   `json:"password_env,omitempty"`
	Notes       []string `json:"notes,omitempty"`
}

func (a *app) initConfig(ctx context.Context) error {
	if a.workspace.DSN == "" {
		return usagef("give the server, as in `maintd init --dsn sqlserver://user@host`, with the password in MAINTD_PASSWORD")
	}
	c, err := fleet.ReachDSN(ctx, a.workspace)
	if err != nil {
		return err
	}
	defer c.Pool.Close()
	proposal, err := starter.Propose(ctx, c.Pool, c.Server)
	if err != nil {
		return err
	}
	result := initResult{a.workspace.ConfigPath(), proposal.PasswordEnv, proposal.Notes}
	if err := createFile(result.File, proposal.Text); errors.Is(err, fs.ErrExist) {
		return usagef("%s exists, and is left as it is; name another file with -c", result.File)
	} else if err != nil {
		return fmt.Errorf("cannot write the config: %w; name another file with -c", err)
	}
	return a.print(result, func() { a.printNextSteps(result, c.DSN.HasPassword()) })
}

func createFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path) // half a config could still be a valid one
	}
	return err
}

func (a *app) printNextSteps(result initResult, passwordWasInDSN bool) {
	a.line("Wrote %s.", result.File)
	for _, note := range result.Notes {
		a.line("%s", note)
	}
	switch {
	case passwordWasInDSN && runtime.GOOS == "windows":
		a.line("The password is not stored. Set it first:  $env:%s = 'the password'", result.PasswordEnv)
	case passwordWasInDSN:
		a.line("The password is not stored. Set it first:  export %s='the password'", result.PasswordEnv)
	case result.PasswordEnv != "":
		a.line("The password is not stored: each command reads it from %s, as this one did.", result.PasswordEnv)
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
