// Command maintd runs SQL Server maintenance in parallel.
//
// The next line repeats the one in go.mod, which `go install PATH@VERSION` ignores.
//
//go:debug x509negativeserial=1
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/sqltask"
	"github.com/maintd/maintd/tasks/updatestats"
)

// allTasks has a line for each task.
var allTasks = []tasks.Definition{
	updatestats.Definition,
	reindex.Definition,
	backup.Definition,
	checkdb.Definition,
	sqltask.Definition,
}

// exitCode ends the program, after a command has said why.
type exitCode int

const (
	exitFailed     exitCode = 1
	exitUsage      exitCode = 2
	exitAborted    exitCode = 3
	exitIncomplete exitCode = 4
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// exitFor is the exit code of runs that ended so, or nil for success.
func exitFor(outcome history.RunOutcome) error {
	switch outcome {
	case history.RunAborted:
		return exitAborted
	case history.RunFailed:
		return exitFailed
	case history.Incomplete:
		return exitIncomplete
	}
	return nil
}

// failIf is for a command that has printed its result. It returns the error of printing, or exitFailed for a bad result.
func failIf(bad bool, printErr error) error {
	if printErr == nil && bad {
		return exitFailed
	}
	return printErr
}

func main() {
	abortOnCrash()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// Without this, `maintd run | head` would die with statements running.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs a command line and returns its exit code.
func execute(ctx context.Context, args []string, out, errOut io.Writer) int {
	a := newApp(out, errOut)
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	code := exitFailed
	_, isUsage := errors.AsType[control.UsageError](err)
	switch {
	case isUsage:
		code = exitUsage
	case !parsed:
		a.json = slices.Contains(args, "--json") // parsing may have stopped before it
		code = exitUsage
		err = fmt.Errorf("%w\nsee `%s --help`", err, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		code = exitAborted
		err = errors.New("interrupted")
	}
	a.complain(err.Error())
	if a.json {
		_ = a.printJSON(struct {
			Error string   `json:"error"`
			Code  exitCode `json:"exit_code"`
		}{err.Error(), code})
	}
	return int(code)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "maintd",
		Short: "Parallel maintenance for SQL Server",
		Long: `maintd updates statistics, rebuilds indexes, takes backups and checks integrity, in parallel.

Exit codes: 0 success, 1 some work failed or the job is already running,
2 wrong usage or config, 3 aborted, 4 incomplete (work was deferred).`,
		Example: `  maintd demo
  maintd run --dsn sqlserver://maintd@db1 --task update-stats
  maintd daemon -c /etc/maintd/maintd.yaml`,
		SilenceUsage: true, SilenceErrors: true,
	}
	w := a.workspace
	flags := root.PersistentFlags()
	flags.StringVarP(&w.ConfigFlag, "config", "c", "", "the config `FILE` (default "+workspace.DefaultConfig+")")
	flags.StringVar(&w.StateFlag, "state", "", "the state `DIR` (default: the config's, else the user's state directory)")
	flags.StringVar(&w.DSN, "dsn", "", "a server's `DSN`, in place of a configured one; its password may be in MAINTD_PASSWORD")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	root.AddCommand(
		a.initCommand(),
		a.doctorCommand(),
		a.selftestCommand(),
		a.runCommand(),
		a.planCommand(),
		a.daemonCommand(),
		a.reloadCommand(),
		a.scheduleCommand(),
		a.serviceCommand(),
		a.statusCommand(),
		a.historyCommand(),
		a.reportCommand(),
		a.pauseCommand(),
		a.resumeCommand(),
		a.queueCommand(),
		a.conversationsCommand(),
		a.restoreScriptCommand(),
		a.importCommand(),
		a.configCommand(),
		a.demoCommand(),
		a.simulatorCommand(),
		a.versionCommand(),
	)
	return root
}
