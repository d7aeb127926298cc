package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// attention is what the state shows to be wrong, apart from the runs under way.
type attention struct {
	// Unsuccessful are the jobs' last runs, where those failed or left work undone.
	Unsuccessful []history.Run `json:"unsuccessful_runs,omitempty"`
	Corrupt      []trouble     `json:"corrupt,omitempty"`
	Overdue      []trouble     `json:"overdue,omitempty"`
}

// trouble is some databases of one server.
type trouble struct {
	Server    string   `json:"server"`
	Databases []string `json:"databases"`
}

// unconfiguredMemory is how long a failure is shown for a job that is disabled, or not in the config.
const unconfiguredMemory = 7 * 24 * time.Hour

func readAttention(log history.Log, jobs []config.Job) (found attention, err error) {
	endings, err := log.LatestEndings()
	if err != nil {
		return found, err
	}
	found.Unsuccessful = unsuccessful(endings, jobs)
	ages, err := daemon.Ages(log, jobs, time.Now())
	if err != nil {
		return found, err
	}
	names := map[string]string{}
	for _, age := range ages {
		names[age.Server] = age.ServerName
		if slices.ContainsFunc(age.Overdue, func(reason string) bool { return reason != backup.Corruption }) {
			found.Overdue = addTrouble(found.Overdue, age.ServerName, age.Database)
		}
	}
	damage, err := log.Recall("", "", tasks.Corruption)
	left := leftBehind(endings)
	for _, fact := range damage {
		if !left[fact.Server] {
			found.Corrupt = addTrouble(found.Corrupt, cmp.Or(names[fact.Server], fact.Server), fact.Database)
		}
	}
	return found, err
}

// leftBehind marks the instances whose servers' names have all come to lead to others.
func leftBehind(endings []history.Run) map[string]bool {
	left, latest := map[string]bool{}, map[string]string{}
	for _, run := range endings {
		if run.Instance != "" {
			left[run.Instance], latest[run.Server] = true, run.Instance
		}
	}
	for _, instance := range latest {
		delete(left, instance)
	}
	return left
}

func unsuccessful(endings []history.Run, jobs []config.Job) (runs []history.Run) {
	type key struct{ job, server, part string }
	last, configured := map[key]int64{}, map[key]bool{}
	for _, run := range endings {
		last[key{run.Job, run.Server, run.Part}] = run.ID
	}
	for _, job := range jobs {
		configured[key{job.Name, job.Server.Name, job.Part}] = job.Enabled
	}
	for _, run := range endings {
		of := key{run.Job, run.Server, run.Part}
		bad := run.Outcome == history.RunFailed || run.Outcome == history.Incomplete
		if bad && last[of] == run.ID && (configured[of] || time.Since(run.Ended) < unconfiguredMemory) {
			runs = append(runs, run)
		}
	}
	return runs
}

func addTrouble(all []trouble, server, database string) []trouble {
	at := slices.IndexFunc(all, func(t trouble) bool { return t.Server == server })
	switch {
	case at < 0:
		return append(all, trouble{server, []string{database}})
	case !slices.Contains(all[at].Databases, database):
		all[at].Databases = append(all[at].Databases, database)
	}
	return all
}

func (t trouble) String() string {
	const shown = 5
	names := strings.Join(t.Databases[:min(len(t.Databases), shown)], ", ")
	if more := len(t.Databases) - shown; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return names + " on " + t.Server
}

func (a *app) printAttention(found attention) {
	for _, t := range found.Corrupt {
		a.line("Corrupt: %s; `maintd history --outcome failed` has the server's report.", t)
	}
	for _, t := range found.Overdue {
		a.line("Backups or checks are overdue: %s; `maintd status --backups` has their ages.", t)
	}
	for _, run := range found.Unsuccessful {
		ended := "failed"
		if run.Outcome == history.Incomplete {
			ended = "left work undone"
		}
		a.line("The last run of %s on %s %s at %s (%s); see `maintd history %d`.", run.Job, run.Server, ended, terminal.Time(run.Ended), run.Detail, run.ID)
	}
}
