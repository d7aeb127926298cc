package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
)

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
	cmd.Flags().BoolVar(&backups, "backups", false,
		"show each database's last backups and good check; exit 1 if one is past max_age, or corrupt")
	cmd.Flags().StringVar(&server, "server", "", "with --backups, only the server or group of this `NAME`")
	return cmd
}

func (a *app) status() error {
	status, err := inspect.ReadStatus(a.workspace)
	if err != nil {
		return err
	}
	return a.print(status, func() { a.printStatus(status) })
}

func (a *app) printStatus(s inspect.Status) {
	if s.Daemon {
		a.line("The daemon is process %d.", s.DaemonProcess())
	}
	if len(s.Runs) == 0 {
		a.line("Nothing is running.")
	}
	for _, run := range s.Runs {
		a.printProgress(run)
	}
	a.printAttention(s.Attention)
	a.printPauses(s.Pauses)
	for _, run := range s.Orphans {
		a.line("Run %d, %s on %s, was cut off and may have left sessions there; `maintd run --abort` ends them.",
			run.ID, run.Job, run.Server)
	}
	for _, q := range s.Troubled {
		if !q.Enabled {
			a.line("Queue %s is disabled (%s); `maintd queue enable` starts it.", q.Name, q.DisabledReason)
		}
		if q.Quarantined > 0 {
			a.line("Queue %s has %s; `maintd conversations` lists them.",
				q.Name, terminal.Count(q.Quarantined, "quarantined conversation"))
		}
	}
}

func (a *app) printProgress(run dispatcher.Progress) {
	a.line("Run %d, %s on %s: %s", run.Run.ID, run.Run.Job, run.Run.Server, terminal.Headline(run, allTasks))
	if !run.Run.WindowClose.IsZero() {
		a.line("until %s at the latest", terminal.Time(run.Run.WindowClose))
	}
	for _, note := range terminal.Notes(run) {
		a.line("%s", note)
	}
	readers := terminal.NewTable("READER", "SESSION", "TABLE", "ELAPSED", "STATE", "STATEMENT")
	for _, r := range run.Readers {
		readers.Add(r.Number, terminal.OrDash(r.Session), r.Object,
			terminal.Seconds(r.Seconds), terminal.ReaderState(r), r.Statement)
	}
	readers.Print(a.out, "")
}

func (a *app) printAttention(found inspect.Attention) {
	for _, t := range found.Corrupt {
		a.line("Corrupt: %s; `maintd history --outcome failed` has the server's report.", describeTrouble(t))
	}
	for _, t := range found.Overdue {
		a.line("Backups or checks are overdue: %s; `maintd status --backups` has their ages.", describeTrouble(t))
	}
	for _, run := range found.Unsuccessful {
		ended := "failed"
		if run.Outcome == history.Incomplete {
			ended = "left work undone"
		}
		a.line("The last run of %s on %s %s at %s (%s); see `maintd history %d`.",
			run.Job, run.Server, ended, terminal.Time(run.Ended), run.Detail, run.ID)
	}
}

func describeTrouble(t inspect.Trouble) string {
	const shown = 5
	names := strings.Join(t.Databases[:min(len(t.Databases), shown)], ", ")
	if more := len(t.Databases) - shown; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return names + " on " + t.Server
}
