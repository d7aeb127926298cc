package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/operate"
)

func (a *app) resumeCommand() *cobra.Command {
	var server string
	cmd := &cobra.Command{
		Use:               "resume [JOB]",
		Short:             "Lift pauses",
		Example:           "  maintd resume\n  maintd resume indexes --server prod",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.resume(cmd.Context(), firstOr(args, ""), server)
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "only on the server or group with this `NAME`")
	return cmd
}

func (a *app) resume(ctx context.Context, job, server string) error {
	scope, err := operate.ScopeOf(a.workspace, job, server)
	if err != nil {
		return err
	}
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		return a.printPausesInForce(o.Resume(scope))
	})
}
