package main

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/doctor"
	"github.com/maintd/maintd/internal/starter"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/sqlserver"
)

func (a *app) doctorCommand() *cobra.Command {
	var server string
	var notify bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what would go wrong, and say how to fix it",
		Long: `Check the config, the state directory and each server: connection, permissions, backups,
windows and what earlier runs left. Nothing is changed. The exit code is 1 for a problem, and 0
for warnings. A --dsn that is not in the config is checked for the jobs that init would write.`,
		Example: `  maintd doctor
  maintd doctor --server prod --json
  maintd doctor --notify
  maintd doctor --dsn sqlserver://maintd@db1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), server, notify) },
	}
	cmd.Flags().StringVar(&server, "server", "", "only the server or group of this `NAME`")
	cmd.Flags().BoolVar(&notify, "notify", false, "also send a test message to each webhook and e-mail address")
	return cmd
}

type doctorResult struct {
	Problems int              `json:"problems"`
	Warnings int              `json:"warnings"`
	Findings []doctor.Finding `json:"findings"`
}

func (a *app) doctor(ctx context.Context, server string, notify bool) error {
	options, err := a.doctorOptions(server)
	if err != nil {
		return err
	}
	options.Notify = notify
	result := doctorResult{Findings: doctor.Examine(ctx, options, a.showFindings)}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, f := range result.Findings {
		switch f.Severity {
		case doctor.Problem:
			result.Problems++
		case doctor.Warning:
			result.Warnings++
		}
	}
	err = a.print(result, func() {
		a.line("%s, %s.", terminal.Count(result.Problems, "problem"), terminal.Count(result.Warnings, "warning"))
	})
	if err == nil && result.Problems > 0 {
		return exitFailed
	}
	return err
}

func (a *app) doctorOptions(name string) (o doctor.Options, err error) {
	switch c, err := a.workspace.Config(); {
	case err == nil:
		o.Config = c
	case !errors.Is(err, fs.ErrNotExist):
		o.ConfigError = err
	case a.workspace.DSN == "" || a.workspace.ConfigFlag != "" || name != "":
		return o, err
	}
	if o.StateDir, err = a.workspace.StateDir(); err != nil && o.ConfigError == nil {
		return o, err
	}
	if a.workspace.DSN == "" && o.Config == nil {
		return o, nil
	}
	if o.Servers, err = a.workspace.Servers(name); err != nil {
		return o, err
	}
	if a.workspace.DSN == "" {
		o.JobsOn = func(_ context.Context, server config.Server, _ *sqlserver.Pool) ([]config.Job, error) {
			return slices.DeleteFunc(slices.Clone(o.Config.Jobs), func(j config.Job) bool { return j.Server.Name != server.Name }), nil
		}
		return o, nil
	}
	return o, a.doctorByDSN(&o, name)
}

// doctorByDSN finds the jobs for --dsn: those of the server that it stands for, or else init's.
func (a *app) doctorByDSN(o *doctor.Options, name string) error {
	target := &o.Servers[0]
	if o.Config != nil {
		at := slices.IndexFunc(o.Config.Servers, func(s config.Server) bool {
			return s.Name == name || name == "" && strings.EqualFold(s.DSN.Address(), target.DSN.Address())
		})
		if at < 0 && name != "" {
			return usagef("--dsn stands for one server, and the config has none named %q", name)
		}
		if at >= 0 {
			target.MaxAge = o.Config.Servers[at].MaxAge
			jobs, err := a.redirectedJobs(o.Config, o.Config.Servers[at].Name)
			o.JobsOn = func(context.Context, config.Server, *sqlserver.Pool) ([]config.Job, error) { return jobs, nil }
			return control.Usage(err)
		}
	}
	a.note("No config has this server, so it is checked for the jobs that `maintd init` would write.")
	o.JobsOn = func(ctx context.Context, server config.Server, pool *sqlserver.Pool) ([]config.Job, error) {
		proposal, err := starter.Propose(ctx, pool, server)
		if err != nil {
			return nil, err
		}
		c, err := config.Parse(config.Source{Path: workspace.DefaultConfig, Text: []byte(proposal.Text)}, allTasks)
		if err != nil {
			return nil, err
		}
		return a.redirectedJobs(c, c.Servers[0].Name)
	}
	return nil
}

// redirectedJobs are a configured server's jobs, with --dsn in its place.
func (a *app) redirectedJobs(c *config.Config, server string) ([]config.Job, error) {
	request := config.Request{Source: c.Source, Server: server, DSN: a.workspace.DSN}
	for _, job := range c.Jobs {
		if job.Server.Name == server && job.Part == "" {
			request.Names = append(request.Names, job.Name)
		}
	}
	if request.Names == nil {
		return nil, nil
	}
	return request.Jobs(allTasks)
}

// showFindings prints those of this machine, or of one server.
func (a *app) showFindings(findings []doctor.Finding) {
	const indent, mostDetails = "           ", 10
	if a.json || len(findings) == 0 {
		return
	}
	if server := findings[0].Server; server != "" {
		a.line("Server %s", server)
	} else {
		a.line("This machine")
	}
	for _, f := range findings {
		a.line("  %-8s %s: %s", f.Severity, f.Check, f.Text)
		for _, detail := range f.Details[:min(len(f.Details), mostDetails)] {
			a.line("%s- %s", indent, detail)
		}
		if more := len(f.Details) - mostDetails; more > 0 {
			a.line("%s- and %d more, which --json lists", indent, more)
		}
		if f.Fix != "" {
			a.line("%sfix: %s", indent, f.Fix)
		}
		for _, statement := range f.SQL {
			a.line("%s  %s", indent, statement)
		}
	}
	a.line("")
}
