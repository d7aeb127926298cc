package main

import (
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
)

// app is what all commands share: where to print, and the global flags.
type app struct {
	out, errOut io.Writer
	json        bool
	workspace   *workspace.Workspace
}

func newApp(out, errOut io.Writer) *app {
	a := &app{out: out, errOut: errOut}
	a.workspace = &workspace.Workspace{Tasks: allTasks, Note: a.note}
	return a
}

func usagef(format string, args ...any) error { return control.Usagef(format, args...) }

// parseID reads the number of a run or a conversation.
func parseID(text, of string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, usagef("%q is not the number of a %s", text, of)
	}
	return id, nil
}

// parseRun reads the optional argument RUN. Without one it returns 0.
func parseRun(args []string) (int64, error) {
	if len(args) == 0 {
		return 0, nil
	}
	return parseID(args[0], "run")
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
