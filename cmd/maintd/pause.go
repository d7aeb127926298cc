package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/operate"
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
			return a.pause(cmd.Context(), firstOr(args, ""), server, until)
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "only on the server or group with this `NAME`")
	cmd.Flags().StringVar(&until, "until", "", "resume at this `TIME`: 2h, 06:00 or \"2027-01-31 22:00\"")
	return cmd
}

func (a *app) pause(ctx context.Context, job, server, until string) error {
	end, err := parseTime("--until", until, future)
	if err != nil {
		return err
	}
	if until != "" && !end.After(time.Now()) {
		return usagef("--until %s has passed", terminal.Time(end))
	}
	scope, err := operate.ScopeOf(a.workspace, job, server)
	if err != nil {
		return err
	}
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		return a.printPausesInForce(o.Pause(scope, end))
	})
}

func (a *app) printPausesInForce(pauses []dispatcher.Pause, err error) error {
	if err != nil {
		return err
	}
	return a.print(struct {
		Pauses []dispatcher.Pause `json:"pauses"`
	}{pauses}, func() {
		if len(pauses) == 0 {
			a.line("Nothing is paused.")
		}
		a.printPauses(pauses)
	})
}

func (a *app) printPauses(pauses []dispatcher.Pause) {
	for _, p := range pauses {
		a.line("Paused: %s.", terminal.Pause(p))
	}
}
