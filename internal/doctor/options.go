package doctor

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/starter"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/sqlserver"
)

// OptionsFor examines the workspace, and its servers: all, the named server or group, or the one at --dsn.
func OptionsFor(w *workspace.Workspace, server string) (Options, error) {
	var o Options
	c, err := w.Config()
	needsConfig := w.DSN == "" || w.ConfigFlag != "" || server != ""
	switch {
	case err == nil:
		o.Config = c
	case !errors.Is(err, fs.ErrNotExist):
		o.ConfigError = err
	case needsConfig:
		return o, err
	}
	o.StateDir, err = w.StateDir()
	if err != nil && o.ConfigError == nil {
		return o, err
	}
	switch {
	case w.DSN != "":
		err = o.addServerAtDSN(w, server)
	case o.Config != nil:
		o.Servers, err = w.Servers(server)
		o.JobsOn = func(_ context.Context, server config.Server, _ *sqlserver.Pool) ([]config.Job, error) {
			elsewhere := func(job config.Job) bool { return job.Server.Name != server.Name }
			return slices.DeleteFunc(slices.Clone(c.Jobs), elsewhere), nil
		}
	default:
		return o, nil // the config's mistakes are all that there is to report
	}
	return o, err
}

// addServerAtDSN checks it for the jobs of the configured server that it stands for, or else for init's.
func (o *Options) addServerAtDSN(w *workspace.Workspace, name string) error {
	target, err := w.ServerAtDSN()
	if err != nil {
		return err
	}
	configured, found := standsFor(o.Config, target, name)
	switch {
	case found:
		target.MaxAge = configured.MaxAge
		jobs, err := redirectedJobs(w, o.Config, configured.Name)
		if err != nil {
			return control.Usage(err)
		}
		o.JobsOn = func(context.Context, config.Server, *sqlserver.Pool) ([]config.Job, error) { return jobs, nil }
	case o.Config != nil && name != "":
		return control.Usagef("--dsn stands for one server, and the config has none named %q", name)
	default:
		w.Note("No config has this server, so it is checked for the jobs that `maintd init` would write.")
		o.JobsOn = func(ctx context.Context, server config.Server, pool *sqlserver.Pool) ([]config.Job, error) {
			return proposedJobs(ctx, w, server, pool)
		}
	}
	o.Servers = []config.Server{target}
	return nil
}

// standsFor finds the configured server of that name or, with no name, the one at the target's address.
func standsFor(c *config.Config, target config.Server, name string) (config.Server, bool) {
	if c == nil {
		return config.Server{}, false
	}
	for _, s := range c.Servers {
		sameAddress := strings.EqualFold(s.DSN.Address(), target.DSN.Address())
		if s.Name == name || name == "" && sameAddress {
			return s, true
		}
	}
	return config.Server{}, false
}

func proposedJobs(ctx context.Context, w *workspace.Workspace, server config.Server, pool *sqlserver.Pool) ([]config.Job, error) {
	proposal, err := starter.Propose(ctx, pool, server)
	if err != nil {
		return nil, err
	}
	c, err := config.Parse(config.Source{Path: workspace.DefaultConfig, Text: []byte(proposal.Text)}, w.Tasks)
	if err != nil {
		return nil, err
	}
	return redirectedJobs(w, c, c.Servers[0].Name)
}

// redirectedJobs are a configured server's jobs, with --dsn in its place.
func redirectedJobs(w *workspace.Workspace, c *config.Config, server string) ([]config.Job, error) {
	request := config.Request{Source: c.Source, Server: server, DSN: w.DSN}
	for _, job := range c.Jobs {
		if job.Server.Name == server && job.Part == "" {
			request.Names = append(request.Names, job.Name)
		}
	}
	if request.Names == nil {
		return nil, nil
	}
	return request.Jobs(w.Tasks)
}
