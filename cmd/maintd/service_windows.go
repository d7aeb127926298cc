package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kardianos/service"
	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/state"
)

func (a *app) service(ctx context.Context, action string, f serviceFlags) (err error) {
	settings := &service.Config{
		Name: f.name, DisplayName: f.name, Description: "SQL Server maintenance",
		UserName: cmp.Or(f.account, `NT SERVICE\`+f.name),
		Option: service.KeyValue{
			"Password": os.Getenv(servicePassword), service.OnFailure: service.OnFailureRestart, service.OnFailureDelayDuration: "1m",
		},
	}
	if action == "install" {
		if settings.Arguments, err = a.serviceArguments(f.name); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s, err := service.New(&daemonService{a, ctx, stop, make(chan struct{})}, settings)
	switch {
	case err != nil:
		return err
	case action == "run":
		return s.Run()
	}
	if err := service.Control(s, action); err != nil {
		return fmt.Errorf("%w; `maintd service` needs an administrator's prompt", err)
	}
	if action != "install" {
		return nil
	}
	if err := a.grantState(settings.UserName); err != nil { // a virtual account exists only once its service does
		return err
	}
	a.line("Installed. Let %s read the config, then run `maintd service start --name %s`.", settings.UserName, f.name)
	return nil
}

func (a *app) grantState(account string) error {
	dir, err := a.workspace.StateDir()
	if err != nil {
		return err
	}
	if err := state.Grant(dir, account); err != nil {
		return fmt.Errorf("the service is installed, but cannot use its state yet: %w; run %s", err, state.GrantCommand(dir, account))
	}
	return nil
}

// serviceArguments is the service's command line. It runs as another user and in
// another directory, so nothing may depend on either.
func (a *app) serviceArguments(name string) ([]string, error) {
	c, err := a.workspace.Config()
	if err != nil {
		return nil, err
	}
	args := []string{"service", "run", "--name", name, "-c", c.Source.Path}
	if a.workspace.StateFlag != "" {
		dir, err := filepath.Abs(a.workspace.StateFlag)
		return append(args, "--state", dir), err
	}
	if c.State == "" {
		return nil, usagef(`the service and your commands must share a state directory; add state: 'C:\ProgramData\maintd' to the config`)
	}
	return args, nil
}

// daemonService is the daemon as the service manager sees it.
type daemonService struct {
	app     *app
	ctx     context.Context
	stop    context.CancelFunc
	stopped chan struct{}
}

func (d *daemonService) Start(s service.Service) error {
	events, err := s.SystemLogger(nil)
	if err != nil {
		return err
	}
	// A service that fails to start is not restarted, and no restart would mend the config.
	c, err := d.app.workspace.Config()
	if err != nil {
		_ = events.Error("maintd: ", err)
		return err
	}
	go func() {
		if err := d.run(c, eventLog{events}); err != nil {
			_ = events.Error("maintd: ", err)
			os.Exit(int(exitFailed)) // the service manager restarts only a service that dies
		}
		close(d.stopped)
	}()
	return nil
}

// run logs to the state directory unless the config names a file: a service has no standard error.
func (d *daemonService) run(c *config.Config, events eventLog) error {
	dir, err := d.app.workspace.StateDir()
	if err != nil {
		return err
	}
	settings := c.Log
	settings.File = cmp.Or(settings.File, filepath.Join(dir, "maintd.daemon.log"))
	return d.app.daemon(d.ctx, c, settings, nil, events)
}

func (d *daemonService) Stop(service.Service) error {
	d.stop()
	<-d.stopped
	return nil
}

// eventLog copies warnings and errors to the Application event log.
type eventLog struct{ service.Logger }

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
