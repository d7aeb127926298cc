package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/value"
)

func (a *app) conversationsCommand() *cobra.Command {
	var filter broker.Filter
	cmd := &cobra.Command{
		Use:     "conversations",
		Short:   "List, trace and repair the broker's conversations",
		Example: "  maintd conversations --only quarantined",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.listConversations(filter) },
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Queue, "queue", "", "only those on this `QUEUE`")
	flags.Int64Var(&filter.Tag, "run", 0, "only those of this `RUN`")
	flags.StringVar((*string)(&filter.State), "only", "", fmt.Sprintf("only those in this `STATE`: one of %v", broker.States))
	flags.IntVar(&filter.Limit, "limit", 50, "most rows; 0 for all")

	var ignoreWindow bool
	retry := &cobra.Command{
		Use:   "retry [ID...]",
		Short: "Take quarantined conversations, or all, up again",
		Long: "Plan each conversation's table afresh, run its steps, and wait. " +
			"A run that was given --dsn needs it again, or MAINTD_PASSWORD.",
		Example: "  maintd conversations retry 17",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.retryConversations(cmd.Context(), args, ignoreWindow)
		},
	}
	retry.Flags().BoolVar(&ignoreWindow, "ignore-window", false, "retry now, whatever the job's window")
	cmd.AddCommand(retry, &cobra.Command{
		Use:     "show ID",
		Short:   "Trace each message of a conversation, from send to end",
		Example: "  maintd conversations show 17",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.showConversation(args[0]) },
	}, &cobra.Command{
		Use:     "cleanup [ID...]",
		Short:   "Remove conversations, or all that are quarantined",
		Example: "  maintd conversations cleanup 17",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.cleanupConversations(cmd.Context(), args) },
	})
	return cmd
}

func (a *app) listConversations(filter broker.Filter) error {
	if filter.State != "" && !slices.Contains(broker.States, filter.State) {
		return usagef("%q is not a state; they are %v", filter.State, broker.States)
	}
	list, err := inspect.Conversations(a.workspace, filter)
	if err != nil {
		return err
	}
	return a.print(struct {
		Conversations []broker.Status `json:"conversations"`
	}{append([]broker.Status{}, list...)}, func() {
		table := terminal.NewTable("ID", "RUN", "QUEUE", "ABOUT", "STATE", "MESSAGES", "DELIVERIES", "WHY")
		for _, c := range list {
			run := terminal.OrDash(max(c.Tag, 0))
			table.Add(c.ID, run, c.Queue, c.Label, c.State, c.Pending, c.Deliveries, cmp.Or(c.HeldReason, c.LastError))
		}
		table.Print(a.out, "No conversation is open.")
		a.mentionLimit(len(list), filter.Limit)
	})
}

func (a *app) showConversation(arg string) error {
	id, err := parseID(arg, "conversation")
	if err != nil {
		return err
	}
	t, err := inspect.ReadTrace(a.workspace, broker.ID(id))
	if err != nil {
		return err
	}
	return a.print(t, func() { a.printTrace(id, t) })
}

func (a *app) printTrace(id int64, t inspect.Trace) {
	if c := t.Open; c != nil {
		a.line("Conversation %d, %s, on %s: %s", id, c.Label, c.Queue, c.State)
		terminal.Block(a.out, "  ", cmp.Or(c.HeldReason, c.LastError))
	} else {
		a.line("Conversation %d, %s, of run %d: ended", id, t.Steps[0].Object, t.Steps[0].Run)
	}
	for i, s := range t.Steps {
		a.line("Message %d: %s %s", i+1, s.Kind, s.Target)
		a.line("  %s  sent: %s", terminal.Time(s.Sent), terminal.OneLine(s.Reason))
		for _, e := range t.Events {
			if e.Step == s.Number {
				a.line("  %s  %s", terminal.Time(e.At), terminal.OneLine(e.Text))
			}
		}
		if !s.Started.IsZero() {
			a.line("  %s  reader %d, session %d, for %s", terminal.Time(s.Started), s.Reader, s.Session, value.Rough(s.Elapsed()))
			terminal.Block(a.out, "      ", s.Statement)
			terminal.Block(a.out, "      ", s.Output)
		}
		a.line("  %-19s  %s", terminal.Time(s.Ended), terminal.StepLine(s))
	}
}

// withConversations calls use with those that args name, or else with the quarantined.
func (a *app) withConversations(ctx context.Context, args []string, use func(*operate.Operator, []broker.ID) error) error {
	var named []broker.ID
	for _, arg := range args {
		id, err := parseID(arg, "conversation")
		if err != nil {
			return err
		}
		named = append(named, broker.ID(id))
	}
	return operate.With(ctx, a.workspace, func(o *operate.Operator) error {
		ids, err := o.Conversations(named)
		if err != nil {
			return err
		}
		return use(o, ids)
	})
}

func (a *app) retryConversations(ctx context.Context, args []string, ignoreWindow bool) error {
	return a.withConversations(ctx, args, func(o *operate.Operator, ids []broker.ID) error {
		a.note("Retrying %s.", terminal.Count(len(ids), "conversation"))
		return a.conclude(a.follow(false, func(show operate.Show) (operate.Result, error) {
			return o.Retry(ctx, ids, ignoreWindow, show)
		}))
	})
}

func (a *app) cleanupConversations(ctx context.Context, args []string) error {
	return a.withConversations(ctx, args, func(o *operate.Operator, ids []broker.ID) error {
		if err := o.Cleanup(ids); err != nil {
			return err
		}
		return a.print(struct {
			Removed []broker.ID `json:"removed"`
		}{ids}, func() { a.line("Removed %s.", terminal.Count(len(ids), "conversation")) })
	})
}
