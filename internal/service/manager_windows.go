package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	manager "github.com/kardianos/service"
	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state"
)

// Install registers the service, and lets its account use the state directory.
func (s Windows) Install(w *workspace.Workspace) error {
	arguments, err := s.arguments(w)
	if err != nil {
		return err
	}
	settings := s.settings()
	settings.Arguments = arguments
	if err := askManager(settings, "install"); err != nil {
		return err
	}
	return s.grantState(w) // a virtual account exists only once its service does
}

// Control has the service manager start, stop, restart or uninstall the service.
func (s Windows) Control(action string) error { return askManager(s.settings(), action) }

// Run is the service's own process.
func (s Windows) Run(ctx context.Context, w *workspace.Workspace) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &program{workspace: w, ctx: ctx, stop: stop, stopped: make(chan struct{})}
	service, err := manager.New(p, s.settings())
	if err != nil {
		return err
	}
	return service.Run()
}

func (s Windows) settings() *manager.Config {
	return &manager.Config{
		Name:        s.Name,
		DisplayName: s.Name,
		Description: "SQL Server maintenance",
		UserName:    s.RunsAs(),
		Option: manager.KeyValue{
			"Password":                     os.Getenv(PasswordVariable),
			manager.OnFailure:              manager.OnFailureRestart,
			manager.OnFailureDelayDuration: "1m",
		},
	}
}

func askManager(settings *manager.Config, action string) error {
	service, err := manager.New(nil, settings) // only Run needs a program
	if err != nil {
		return err
	}
	if err := manager.Control(service, action); err != nil {
		return fmt.Errorf("%w; `maintd service` needs an administrator's prompt", err)
	}
	return nil
}

func (s Windows) grantState(w *workspace.Workspace) error {
	dir, err := w.StateDir()
	if err != nil {
		return err
	}
	if err := state.Grant(dir, s.RunsAs()); err != nil {
		command := state.GrantCommand(dir, s.RunsAs())
		return fmt.Errorf("the service is installed, but cannot use its state yet: %w; run %s", err, command)
	}
	return nil
}

// arguments is the service's command line. It runs as another user and in
// another directory, so nothing may depend on either.
func (s Windows) arguments(w *workspace.Workspace) ([]string, error) {
	c, err := w.Config()
	if err != nil {
		return nil, err
	}
	args := []string{"service", "run", "--name", s.Name, "-c", c.Source.Path}
	if w.StateFlag != "" {
		dir, err := filepath.Abs(w.StateFlag)
		return append(args, "--state", dir), err
	}
	if c.State == "" {
		return nil, control.Usagef(`the service and your commands must share a state directory; ` +
			`add state: 'C:\ProgramData\maintd' to the config`)
	}
	return args, nil
}

// program is the daemon as the service manager sees it.
type program struct {
	workspace *workspace.Workspace
	ctx       context.Context
	stop      context.CancelFunc
	stopped   chan struct{}
}

func (p *program) Start(s manager.Service) error {
	events, err := s.SystemLogger(nil)
	if err != nil {
		return err
	}
	// A service that fails to start is not restarted, and no restart would mend the config.
	c, err := p.workspace.Config()
	if err != nil {
		_ = events.Error("maintd: ", err)
		return err
	}
	go func() {
		if err := p.run(c, eventLog{events}); err != nil {
			_ = events.Error("maintd: ", err)
			os.Exit(1) // the service manager restarts only a service that dies
		}
		close(p.stopped)
	}()
	return nil
}

// run logs to the state directory unless the config names a file: a service has no standard error.
func (p *program) run(c *config.Config, events eventLog) error {
	dir, err := p.workspace.StateDir()
	if err != nil {
		return err
	}
	settings := c.Log
	settings.File = cmp.Or(settings.File, filepath.Join(dir, "maintd.daemon.log"))
	log, err := openLog(settings, io.Discard, events)
	if err != nil {
		return err
	}
	defer log.close()
	return serve(p.ctx, p.workspace, daemon.New(c, p.workspace.Tasks, log.Logger), log.Logger)
}

func (p *program) Stop(manager.Service) error {
	p.stop()
	<-p.stopped
	return nil
}

// eventLog copies warnings and errors to the Application event log.
type eventLog struct{ manager.Logger }

func (eventLog) Write(line []byte) (int, error) { return len(line), nil }

func (l eventLog) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	switch {
	case level == zerolog.WarnLevel:
		return len(line), l.Warning(string(line))
	case level >= zerolog.ErrorLevel:
		return len(line), l.Error(string(line))
	}
	return len(line), nil
}
