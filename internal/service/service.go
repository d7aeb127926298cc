// Package service puts a daemon together: its schedules, its log, its dashboard
// and its hold on the state directory. It also runs one as a Windows service.
package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/metrics"
	"github.com/maintd/maintd/internal/workspace"
)

// Run is the daemon of the workspace's config, until ctx ends. It reloads the config at each of the hangups.
func Run(ctx context.Context, w *workspace.Workspace, stderr io.Writer, hangups <-chan os.Signal) error {
	c, err := w.Config()
	if err != nil {
		return err
	}
	log, err := openLog(c.Log, stderr)
	if err != nil {
		return err
	}
	defer log.close()

	d := daemon.New(c, w.Tasks, log.Logger)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go reloadAt(ctx, hangups, d)
	return serve(ctx, w, d, log.Logger)
}

func reloadAt(ctx context.Context, hangups <-chan os.Signal, d *daemon.Daemon) {
	for {
		select {
		case <-hangups:
			_, _ = d.Reload() // it logs a refusal
		case <-ctx.Done():
			return
		}
	}
}

// serve runs the daemon, and logs how it ended.
func serve(ctx context.Context, w *workspace.Workspace, d *daemon.Daemon, log zerolog.Logger) error {
	err := ownAndRun(ctx, w, d, log)
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Error().Err(err).Msg("daemon failed")
		return err
	}
	log.Info().Msg("daemon stopped")
	return nil
}

// ownAndRun owns the state directory for as long as the daemon runs, once no command does.
func ownAndRun(ctx context.Context, w *workspace.Workspace, d *daemon.Daemon, log zerolog.Logger) error {
	dir, err := w.StateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: w.Tasks, Log: log, Receivers: d.Config().Receivers(), Daemon: d}
	counters := metrics.New()
	listens := d.Config().Listen != ""
	if listens {
		options.StepEnded = counters.StepEnded
	}
	owner, err := control.Await(ctx, options)
	if err != nil {
		return err
	}
	if listens {
		dashboard, err := startDashboard(d, owner, counters, log)
		if err != nil {
			return errors.Join(err, owner.Close())
		}
		defer dashboard.Close() // last, or a liveness probe would cut a long rollback short
	}
	log.Info().Int("pid", os.Getpid()).Str("state", owner.Store.Dir()).Msg("daemon started")
	err = d.Run(ctx, owner)
	log.Info().Msg("daemon stopping; waiting until the servers are free")
	return cmp.Or(err, owner.Close())
}
