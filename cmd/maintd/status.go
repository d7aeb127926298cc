package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

type statusResult struct {
	control.Status
	attention
	// Orphans are runs whose owner died, or that may have left sessions behind.
	Orphans []history.Run `json:"orphans,omitempty"`
	// Troubled are the queues that are disabled or hold quarantined conversations.
	Troubled []broker.QueueStatus `json:"troubled_queues,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	var backups bool
	var server string
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what runs now, and what needs attention",
		Example: "  maintd status\n  maintd status --json\n  maintd status --backups",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case backups:
				return a.backupStatus(cmd.Context(), server)
			case server != "":
				return usagef("--server applies only to --backups")
			}
			return a.status()
		},
	}
	cmd.Flags().BoolVar(&backups, "backups", false, "show each database's last backups and good check; exit 1 if one is past max_age, or corrupt")
	cmd.Flags().StringVar(&server, "server", "", "with --backups, only the server or group of this `NAME`")
	return cmd
}

func (a *app) status() error {
	result := statusResult{Status: control.Status{Runs: []dispatcher.Progress{}, Pauses: []dispatcher.Pause{}}}
	err := a.workspace.WithQueues(func(view broker.View, log history.Log) error {
		queues, queuesErr := view.Queues()
		for _, q := range queues {
			if !q.Enabled || q.Quarantined > 0 {
				result.Troubled = append(result.Troubled, q)
			}
		}
		var jobs []config.Job
		if c, err := a.workspace.OptionalConfig(); err == nil { // a mistake in it must not hide the runs
			jobs = c.Jobs
		}
		var unsweptErr, err error
		if result.attention, err = readAttention(log, jobs); err != nil {
			return err
		}
		result.Orphans, unsweptErr = log.Unswept()
		if owner, live := view.(*control.Client); live {
			result.Status, err = owner.Status()
			return errors.Join(queuesErr, unsweptErr, err)
		}
		dead, deadErr := log.Unended()
		result.Orphans = append(result.Orphans, dead...)
		result.Pauses, err = dispatcher.Pauses(log)
		return errors.Join(queuesErr, unsweptErr, deadErr, err)
	})
	if err = workspace.UnlessEmpty(err); err != nil {
		return err
	}
	return a.print(result, func() { a.printStatus(result) })
}

func (a *app) printStatus(s statusResult) {
	if s.Daemon {
		a.line("The daemon is process %d.", s.DaemonProcess())
	}
	if len(s.Runs) == 0 {
		a.line("Nothing is running.")
	}
	for _, run := range s.Runs {
		a.line("Run %d, %s on %s: %s", run.Run.ID, run.Run.Job, run.Run.Server, terminal.Headline(run))
		if !run.Run.WindowClose.IsZero() {
			a.line("until %s at the latest", terminal.Time(run.Run.WindowClose))
		}
		for _, note := range terminal.Notes(run) {
			a.line("%s", note)
		}
		readers := terminal.NewTable("READER", "SESSION", "TABLE", "ELAPSED", "STATE", "STATEMENT")
		for _, r := range run.Readers {
			readers.Add(r.Number, terminal.OrDash(r.Session), r.Object, terminal.Seconds(r.Seconds), terminal.ReaderState(r), r.Statement)
		}
		readers.Print(a.out, "")
	}
	a.printAttention(s.attention)
	for _, p := range s.Pauses {
		a.line("Paused: %s.", terminal.Pause(p))
	}
	for _, run := range s.Orphans {
		a.line("Run %d, %s on %s, was cut off and may have left sessions there; `maintd run --abort` ends them.", run.ID, run.Job, run.Server)
	}
	for _, q := range s.Troubled {
		if !q.Enabled {
			a.line("Queue %s is disabled (%s); `maintd queue enable` starts it.", q.Name, q.DisabledReason)
		}
		if q.Quarantined > 0 {
			a.line("Queue %s has %s; `maintd conversations` lists them.", q.Name, terminal.Count(q.Quarantined, "quarantined conversation"))
		}
	}
}
