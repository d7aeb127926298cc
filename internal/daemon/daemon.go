// Package daemon starts a config's jobs unattended: by their schedules, after
// each other, and again after a restart. What a run then does is the dispatcher's.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

const (
	// choreInterval is also the time that runs made up at the start have, before backups count as overdue.
	choreInterval = 15 * time.Minute
	day           = 24 * time.Hour
)

// Daemon runs the jobs of one config file.
type Daemon struct {
	definitions []tasks.Definition
	log         zerolog.Logger

	config    atomic.Pointer[config.Config]
	reloading sync.Mutex
	reloaded  chan struct{}
}

// New returns a daemon that does nothing until it is Run.
func New(c *config.Config, definitions []tasks.Definition, log zerolog.Logger) *Daemon {
	d := &Daemon{definitions: definitions, log: log, reloaded: make(chan struct{}, 1)}
	d.config.Store(c)
	return d
}

// Config returns the config in force.
func (d *Daemon) Config() *config.Config { return d.config.Load() }

// Reload reads the config file again. If it is wrong, the old one stays in force.
func (d *Daemon) Reload() (control.Reloaded, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	old := d.Config()
	c, err := config.Load(old.Source.Path, d.definitions)
	if err != nil {
		d.log.Error().Err(err).Msg("config refused; the old one stays in force")
		return control.Reloaded{}, fmt.Errorf("%w\nthe daemon keeps its old config", err)
	}
	result := control.Reloaded{File: c.Source.Path, Warnings: c.Warnings}
	keep(&result, "state", &c.State, old.State)
	keep(&result, "listen", &c.Listen, old.Listen)
	keep(&result, "token_env or token_file", &c.Token, old.Token)
	keep(&result, "log", &c.Log, old.Log)
	if result.NeedRestart != nil {
		d.log.Warn().Strs("keys", result.NeedRestart).Msg("these changes take effect at the next restart")
	}
	d.Replace(c)
	return result, nil
}

// Replace puts another config in force.
func (d *Daemon) Replace(c *config.Config) {
	d.config.Store(c)
	select {
	case d.reloaded <- struct{}{}:
	default:
	}
}

// keep undoes the change of a setting that is read at the start only.
func keep[T comparable](result *control.Reloaded, key string, setting *T, old T) {
	if *setting != old {
		*setting = old
		result.NeedRestart = append(result.NeedRestart, key)
	}
}

// Run starts jobs until ctx ends or the store fails. It then stops the owner's
// runs, whose remaining work is kept for the next start.
func (d *Daemon) Run(ctx context.Context, owner *control.Owner) error {
	return d.run(ctx, owner, owner.Dispatcher.Close)
}

// StandIn is Run in the process of a command that owns the state. It leaves the runs going.
func (d *Daemon) StandIn(ctx context.Context, owner *control.Owner) error {
	return d.run(ctx, owner, func() {})
}

func (d *Daemon) run(ctx context.Context, owner *control.Owner, stopRuns func()) error {
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stopRuns() // at once, however long a sweep takes
	defer stop()
	helpers.Go(func() {
		select {
		case <-owner.Store.Failed():
			stop()
		case <-ctx.Done():
		}
	})

	h := ownerHost{history.New(owner.Store), owner}
	orphans, err := h.Unswept()
	if err != nil {
		return err
	}
	for _, run := range orphans {
		helpers.Go(func() { d.sweep(ctx, owner.Dispatcher, run) })
	}
	helpers.Go(func() { d.doChores(ctx, h) })

	s, err := newScheduler(h, d.log)
	for err == nil && ctx.Err() == nil {
		c := d.Config()
		owner.Notifier.SetOwn(c.Receivers())
		err = d.serve(ctx, s, c)
	}
	if failure := owner.Store.Err(); failure != nil {
		return failure
	}
	return err
}

// serve keeps one config in force until it is replaced.
func (d *Daemon) serve(ctx context.Context, s *scheduler, c *config.Config) error {
	for _, warning := range c.Warnings {
		d.log.Warn().Msg(warning)
	}
	if err := s.configure(ctx, c.Jobs); err != nil {
		return err
	}
	d.log.Info().Str("file", c.Source.Path).Int("jobs", len(s.entries)).Msg("config in force")
	if c.Heartbeat != nil {
		beating, stop := context.WithCancel(ctx)
		var heartbeat sync.WaitGroup
		heartbeat.Go(func() { c.Heartbeat.Run(beating, c.Receivers(), d.log) })
		defer heartbeat.Wait()
		defer stop()
	}
	return s.loop(ctx, d.reloaded)
}

// sweep ends the sessions that a dead owner's run left. It tries once, so that a
// server which is gone is left in peace: its next run sweeps too.
func (d *Daemon) sweep(ctx context.Context, runs *dispatcher.Dispatcher, run history.Run) {
	log := d.log.With().Int64("run", run.ID).Str("job", run.Job).Str("server", run.Server).Logger()
	job, err := d.jobOf(run)
	if err == nil {
		told := false
		err = runs.Sweep(ctx, job, run, func(left []sqlserver.Lingering) {
			if len(left) > 0 && !told {
				told = true
				log.Warn().Int("sessions", len(left)).Msg("ending the sessions that the run left")
			}
		})
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Warn().Err(err).Msg("the run may have left a session on the server; the next run there, or `maintd run --abort`, ends it")
	}
}

// jobOf spares a fleet the reading of its config once for each run.
func (d *Daemon) jobOf(run history.Run) (config.Job, error) {
	for _, job := range d.Config().Jobs {
		if unattended(run) && keyOf(job) == keyOfRun(run) {
			return job, nil
		}
	}
	return dispatcher.JobOf(run, "", d.definitions)
}

// doChores looks for overdue backups, and once a day prunes the history.
func (d *Daemon) doChores(ctx context.Context, h ownerHost) {
	var pruned time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(choreInterval):
		}
		c := d.Config()
		if err := RenewEvidence(ctx, h, c.Jobs, nil); err != nil {
			d.log.Warn().Err(err).Msg("a secondary could not be asked for its group's backups")
		}
		if err := tellOverdue(h, c.Jobs, d.log); err != nil {
			d.log.Error().Err(err).Msg("the ages of backups could not be checked")
		}
		if time.Since(pruned) >= day {
			pruned = time.Now()
			if err := h.owner.Dispatcher.Prune(ctx, c.History); err != nil {
				d.log.Error().Err(err).Msg("history could not be pruned")
			}
		}
	}
}
