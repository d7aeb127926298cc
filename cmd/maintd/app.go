package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
)

const defaultConfig = "maintd.yaml"

// app is what all commands share: where to print, and the global flags.
type app struct {
	out, errOut io.Writer

	configPath, stateFlag, dsn string
	json                       bool

	loaded       *config.Config
	warnOfConfig sync.Once
}

func usagef(format string, args ...any) error { return control.Usage(fmt.Errorf(format, args...)) }

// config loads the config, which must exist.
func (a *app) config() (_ *config.Config, err error) {
	if a.loaded == nil {
		var source config.Source
		if source, err = config.Read(cmp.Or(a.configPath, defaultConfig)); err == nil {
			a.loaded, err = config.Parse(source, allTasks)
		}
	}
	return a.loaded, control.Usage(err)
}

// optionalConfig is config, but empty where none was named and none is at hand.
func (a *app) optionalConfig() (*config.Config, error) {
	c, err := a.config()
	if a.configPath == "" && errors.Is(err, fs.ErrNotExist) {
		return &config.Config{}, nil
	}
	return c, err
}

// servers are the one that --dsn names, or else the config's: all, one or a group.
func (a *app) servers(name string) ([]config.Server, error) {
	if a.dsn != "" {
		server, err := config.ServerAt(a.dsn)
		return []config.Server{server}, control.Usage(err)
	}
	c, err := a.config()
	if err != nil {
		return nil, err
	}
	servers, err := c.SelectServers(name)
	return servers, control.Usage(err)
}

// parseID reads the number of a run or a conversation.
func parseID(text, of string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, usagef("%q is not the number of a %s", text, of)
	}
	return id, nil
}

func firstOr(args []string, otherwise string) string {
	if len(args) == 0 {
		return otherwise
	}
	return args[0]
}

// group is a command that only holds others. A misspelt one is an error, where cobra would print help and succeed.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: commands[0].Example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usagef("`%s` needs a subcommand, such as %s; see `%[1]s --help`", cmd.CommandPath(), commands[0].Name())
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}
