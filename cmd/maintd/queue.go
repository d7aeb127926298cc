package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

func (a *app) queueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Show the broker's queues, or turn them on and off",
		Example: "  maintd queue",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var queues []broker.QueueStatus
			err := a.workspace.WithQueues(func(view broker.View, log history.Log) (err error) {
				queues, err = control.KnownQueues(view, log)
				return err
			})
			if err = workspace.UnlessEmpty(err); err != nil {
				return err
			}
			return a.printQueues(queues)
		},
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
	return a.withOwner(ctx, func(owner *control.Client) error {
		return a.workspace.WithHistory(func(log history.Log) error {
			queues, err := control.KnownQueues(owner, log)
			if err != nil {
				return err
			}
			for _, name := range names {
				if !slices.ContainsFunc(queues, func(q broker.QueueStatus) bool { return meansQueue(name, q) }) {
					return usagef("there is no queue %q; `maintd queue` lists them", name)
				}
			}
			for _, q := range queues {
				if q.Enabled != enable && (len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return meansQueue(name, q) })) {
					if err := owner.SwitchQueue(q.Name, enable); err != nil {
						return err
					}
				}
			}
			if queues, err = control.KnownQueues(owner, log); err != nil {
				return err
			}
			return a.printQueues(queues)
		})
	})
}

func meansQueue(name string, q broker.QueueStatus) bool {
	return strings.EqualFold(name, q.Name) || strings.HasSuffix(q.Name, "/"+name)
}

func (a *app) printQueues(queues []broker.QueueStatus) error {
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
			table.Add(q.Name, state, fmt.Sprintf("%d/%s", q.Readers, terminal.OrDash(q.MaxReaders)), q.Depth, q.Quarantined, strings.Join(held, "; "))
		}
		table.Print(a.out, "There are no queues yet: a server gets them with its first run.")
	})
}
