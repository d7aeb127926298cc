package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/value"
)

func (a *app) scheduleCommand() *cobra.Command {
	var server string
	var count int
	cmd := &cobra.Command{
		Use:   "schedule [JOB...]",
		Short: "Show the next starts and windows",
		Long: `Show when the daemon next starts each job, and until when that run may work.
It reads the config and the state, and needs no daemon and no server.`,
		Example:           "  maintd schedule\n  maintd schedule stats --server prod --next 7",
		ValidArgsFunction: a.completeJobs,
		RunE:              func(_ *cobra.Command, args []string) error { return a.schedule(args, server, count) },
	}
	cmd.Flags().StringVar(&server, "server", "", "only on the server or group with this `NAME`")
	cmd.Flags().IntVarP(&count, "next", "n", 1, "how many starts to show for each job")
	return cmd
}

func (a *app) schedule(names []string, server string, count int) error {
	const most = 1000
	if count < 1 || count > most {
		return usagef("--next must be from 1 to %d", most)
	}
	c, err := a.workspace.Config()
	if err != nil {
		return err
	}
	jobs, err := c.Select(names, server)
	if err != nil {
		return control.Usage(err)
	}
	now := time.Now()
	result, err := inspect.ReadSchedule(a.workspace, jobs, now, count)
	if err != nil {
		return err
	}
	return a.print(result, func() { a.printSchedule(result, now) })
}

// printSchedule gives the servers on which a job starts alike one row.
func (a *app) printSchedule(result inspect.Schedule, now time.Time) {
	type row struct{ job, when, start, until, window string }
	var rows []row
	servers := map[row][]string{}
	add := func(r row, server string) {
		if servers[r] == nil {
			rows = append(rows, r)
		}
		servers[r] = append(servers[r], server)
	}
	for _, o := range result.Jobs {
		r := row{job: o.Job, when: describeTriggers(o), start: "-", until: "-", window: describeWindow(o, now)}
		if len(o.Starts) == 0 {
			add(r, o.Server)
		}
		for _, start := range o.Starts {
			r.start = zoned(start.At)
			r.until = zoned(start.Until)
			if start.Due.Before(start.At) {
				r.start += " (due " + zoned(start.Due) + ")"
			}
			add(r, o.Server)
		}
	}
	table := terminal.NewTable("JOB", "SERVER", "SCHEDULE", "STARTS", "UNTIL", "WINDOW")
	for _, r := range rows {
		on := strings.Join(servers[r], ", ")
		if len(servers[r]) > 3 {
			on = fmt.Sprintf("%s and %d more", servers[r][0], len(servers[r])-1)
		}
		table.Add(r.job, on, r.when, r.start, r.until, r.window)
	}
	table.Print(a.out, "The config has no jobs.")
	a.printPauses(result.Pauses)
}

func describeTriggers(o daemon.Outlook) string {
	if !o.Enabled {
		return "disabled"
	}
	var triggers []string
	if o.Schedule != "" {
		triggers = append(triggers, o.Schedule)
	}
	if len(o.After) > 0 {
		triggers = append(triggers, "after "+strings.Join(o.After, " or "))
	}
	return cmp.Or(strings.Join(triggers, "; "), "by hand only")
}

func describeWindow(o daemon.Outlook, now time.Time) string {
	switch {
	case o.Window == "":
		return "-"
	case o.Opens.After(now):
		return o.Window + ", opens " + zoned(o.Opens)
	case o.Open:
		return o.Window + ", open now"
	}
	return o.Window + ", never opens again"
}

// zoned prints a time in its own zone, the one that the config's times are written in.
func zoned(t time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.Second() != 0:
		return t.Format("Mon 2006-01-02 15:04:05 MST")
	}
	return t.Format(value.Moment)
}
