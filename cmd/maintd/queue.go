package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/terminal"
)

func (a *app) queueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Show the broker's queues, or turn them on and off",
		Example: "  maintd queue",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.printQueues(inspect.Queues(a.workspace)) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "enable [QUEUE...]",
		Short:   "Let queues, or all, start work again",
		Example: "  maintd queue enable DB1/maintenance",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.switchQueues(cmd.Context(), args, true) },
	}, &cobra.Command{
		Use:     "disable QUEUE...",
		Short:   "Hold the messages of queues, across restarts",
		Long:    "Hold the messages of queues. A QUEUE is SERVER/KIND as `maintd queue` lists it, or only KIND for every server's.",
		Example: "  maintd queue disable DB1/maintenance\n  maintd queue disable backup",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.switchQueues(cmd.Context(), args, false) },
	})
	return cmd
}

func (a *app) switchQueues(ctx context.Context, names []string, enable bool) error {
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		return a.printQueues(o.SwitchQueues(names, enable))
	})
}

func (a *app) printQueues(queues []broker.QueueStatus, err error) error {
	if err != nil {
		return err
	}
	return a.print(struct {
		Queues []broker.QueueStatus `json:"queues"`
	}{append([]broker.QueueStatus{}, queues...)}, func() {
		table := terminal.NewTable("QUEUE", "STATE", "READERS", "DEPTH", "QUARANTINED", "HELD")
		for _, q := range queues {
			state := "enabled"
			if !q.Enabled {
				state = "disabled (" + q.DisabledReason + ")"
			}
			var held []string
			for _, h := range q.Held {
				held = append(held, fmt.Sprintf("%d: %s", h.Messages, h.Reason))
			}
			readers := fmt.Sprintf("%d/%s", q.Readers, terminal.OrDash(q.MaxReaders))
			table.Add(q.Name, state, readers, q.Depth, q.Quarantined, strings.Join(held, "; "))
		}
		table.Print(a.out, "There are no queues yet: a server gets them with its first run.")
	})
}
