package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/metrics"
)

func (a *app) daemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "daemon",
		Short: "Run the config's schedules",
		Long: `Start the config's jobs by their schedules and chains, until stopped.
SIGHUP reloads the config. SIGTERM or Ctrl-C cancels the running statements, waits
until the servers are free, and keeps the remaining work for the next start.`,
		Example: "  maintd daemon -c /etc/maintd/maintd.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.workspace.DSN != "" {
				return usagef("the daemon takes its servers from the config; leave out --dsn")
			}
			// First of all, since SIGHUP would end the process in a way that systemd takes for a clean stop.
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			defer signal.Stop(hangups)
			c, err := a.workspace.Config()
			if err != nil {
				return err
			}
			return a.daemon(cmd.Context(), c, c.Log, hangups)
		},
	}
}

// daemon reloads at each of the hangups, and also sends its log to the extra writers.
func (a *app) daemon(ctx context.Context, c *config.Config, logging config.Log, hangups <-chan os.Signal, extra ...io.Writer) error {
	log, closeLog, err := a.openLog(logging, extra)
	if err != nil {
		return err
	}
	defer closeLog()

	d := daemon.New(c, allTasks, log)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for {
			select {
			case <-hangups:
				_, _ = d.Reload() // it logs a refusal
			case <-ctx.Done():
				return
			}
		}
	}()
	if err := a.serve(ctx, d, log); err != nil && !errors.Is(err, context.Canceled) {
		log.Error().Err(err).Msg("daemon failed")
		return err
	}
	log.Info().Msg("daemon stopped")
	return nil
}

// serve owns the state directory for as long as the daemon runs, once no command does.
func (a *app) serve(ctx context.Context, d *daemon.Daemon, log zerolog.Logger) error {
	dir, err := a.workspace.StateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: allTasks, Log: log, Receivers: d.Config().Receivers(), Daemon: d}
	counted, listens := metrics.New(), d.Config().Listen != ""
	if listens {
		options.StepEnded = counted.StepEnded
	}
	owner, err := control.Await(ctx, options)
	if err != nil {
		return err
	}
	if listens {
		dashboard, err := startDashboard(d, owner, counted, log)
		if err != nil {
			return errors.Join(err, owner.Close())
		}
		defer dashboard.Close() // last, or a liveness probe would cut a long rollback short
	}
	log.Info().Int("pid", os.Getpid()).Str("state", owner.Store.Dir()).Msg("daemon started")
	err = d.Run(ctx, owner)
	log.Info().Msg("daemon stopping; waiting until the servers are free")
	if closing := owner.Close(); err == nil {
		return closing
	}
	return err
}

// openLog returns a logger of JSON lines, to standard error or a rotating file.
func (a *app) openLog(settings config.Log, extra []io.Writer) (_ zerolog.Logger, closeLog func(), err error) {
	out, closeLog := zerolog.SyncWriter(a.errOut), func() {}
	if settings.File != "" {
		file := &lumberjack.Logger{Filename: settings.File, MaxSize: settings.MaxSizeMB, MaxBackups: settings.MaxFiles}
		if _, err := file.Write(nil); err != nil { // opens it now, while someone is looking
			return zerolog.Nop(), nil, usagef("cannot write the log: %w; check log.file in the config", err)
		}
		out, closeLog = file, func() { file.Close() }
	}
	level, err := zerolog.ParseLevel(settings.Level)
	stamp := zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str("time", time.Now().Format("2006-01-02T15:04:05.000Z07:00"))
	})
	return zerolog.New(zerolog.MultiLevelWriter(append(extra, out)...)).Level(level).Hook(stamp), closeLog, err
}

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have the daemon read its config again",
		Long: `Have the daemon read again the file that it was started with. If that has a mistake,
it is refused and the old config stays. Runs that have begun keep their settings.`,
		Example: "  maintd reload -c /etc/maintd/maintd.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.reload() },
	}
}

func (a *app) reload() error {
	dir, err := a.workspace.StateDir()
	if err != nil {
		return err
	}
	owner, err := control.Dial(dir)
	if errors.Is(err, control.ErrNoOwner) {
		return fmt.Errorf("%s: %w", dir, control.ErrNoDaemon)
	} else if err != nil {
		return err
	}
	defer owner.Close(nil)
	result, err := owner.Reload()
	if err != nil {
		return err
	}
	return a.print(result, func() {
		a.warn(result.Warnings)
		a.line("The daemon has reloaded %s.", result.File)
		if len(result.NeedRestart) > 0 {
			a.line("Restart it for these changes: %s.", strings.Join(result.NeedRestart, ", "))
		}
	})
}
