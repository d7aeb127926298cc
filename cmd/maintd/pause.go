package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
)

func (a *app) pauseCommand() *cobra.Command {
	var server, until string
	cmd := &cobra.Command{
		Use:   "pause [JOB]",
		Short: "Hold new steps back, across restarts",
		Long: `Start no new step of a job, on a server, or at all. Running statements go on.
Log backups are paused only when their job is named.`,
		Example:           "  maintd pause --server prod --until 06:00\n  maintd pause indexes",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			end, err := parseTime("--until", until, future)
			if err != nil {
				return err
			}
			if until != "" && !end.After(time.Now()) {
				return usagef("--until %s has passed", terminal.Time(end))
			}
			job := firstOr(args, "")
			return a.changePauses(cmd.Context(), job, server, func(owner *control.Client, server string) error {
				return owner.Pause(dispatcher.Pause{Job: job, Server: server, Until: end})
			})
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "only on the server or group with this `NAME`")
	cmd.Flags().StringVar(&until, "until", "", "resume at this `TIME`: 2h, 06:00 or \"2027-01-31 22:00\"")
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	var server string
	cmd := &cobra.Command{
		Use:               "resume [JOB]",
		Short:             "Lift pauses",
		Example:           "  maintd resume\n  maintd resume indexes --server prod",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			job := firstOr(args, "")
			return a.changePauses(cmd.Context(), job, server, func(owner *control.Client, server string) error {
				return owner.Resume(job, server)
			})
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "only on the server or group with this `NAME`")
	return cmd
}

// changePauses calls change for each server meant, and prints the pauses then in force.
func (a *app) changePauses(ctx context.Context, job, server string, change func(*control.Client, string) error) error {
	servers, err := a.serverNames(server)
	if err != nil {
		return err
	}
	if c, err := a.workspace.Config(); err == nil && job != "" && a.workspace.DSN == "" {
		if _, err := c.Select([]string{job}, ""); err != nil {
			return control.Usage(err)
		}
	}
	return a.withOwner(ctx, func(owner *control.Client) error {
		for _, name := range servers {
			if err := change(owner, name); err != nil {
				return err
			}
		}
		status, err := owner.Status()
		if err != nil {
			return err
		}
		return a.print(struct {
			Pauses []dispatcher.Pause `json:"pauses"`
		}{status.Pauses}, func() {
			if len(status.Pauses) == 0 {
				a.line("Nothing is paused.")
			}
			for _, p := range status.Pauses {
				a.line("Paused: %s.", terminal.Pause(p))
			}
		})
	})
}

// serverNames resolves --server or --dsn. One empty name stands for every server.
func (a *app) serverNames(name string) ([]string, error) {
	if _, err := a.workspace.Config(); a.workspace.DSN == "" && (name == "" || err != nil) {
		return []string{name}, nil
	}
	servers, err := a.workspace.Servers(name)
	names := make([]string, len(servers))
	for i, server := range servers {
		names[i] = server.Name
	}
	return names, err
}
