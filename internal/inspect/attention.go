package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Attention is what the state shows to be wrong, apart from the runs under way.
type Attention struct {
	// Unsuccessful are the jobs' last runs, where those failed or left work undone.
	Unsuccessful []history.Run `json:"unsuccessful_runs,omitempty"`
	Corrupt      []Trouble     `json:"corrupt,omitempty"`
	Overdue      []Trouble     `json:"overdue,omitempty"`
}

// Trouble is some databases of one server.
type Trouble struct {
	Server    string   `json:"server"`
	Databases []string `json:"databases"`
}

// unconfiguredMemory is how long a failure is shown for a job that is disabled, or not in the config.
const unconfiguredMemory = 7 * 24 * time.Hour

func readAttention(log history.Log, jobs []config.Job) (found Attention, err error) {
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
		if slices.ContainsFunc(age.Overdue, func(reason string) bool { return reason != health.Corruption }) {
			found.Overdue = addTrouble(found.Overdue, age.ServerName, age.Database)
		}
	}
	damage, err := log.Recall("", "", tasks.Corruption)
	replaced := replacedInstances(endings)
	for _, fact := range damage {
		if !replaced[fact.Server] {
			found.Corrupt = addTrouble(found.Corrupt, cmp.Or(names[fact.Server], fact.Server), fact.Database)
		}
	}
	return found, err
}

// replacedInstances marks the instances whose servers' names have all come to lead to others.
func replacedInstances(endings []history.Run) map[string]bool {
	replaced := map[string]bool{}
	latest := map[string]string{}
	for _, run := range endings {
		if run.Instance != "" {
			replaced[run.Instance] = true
			latest[run.Server] = run.Instance
		}
	}
	for _, instance := range latest {
		delete(replaced, instance)
	}
	return replaced
}

func unsuccessful(endings []history.Run, jobs []config.Job) (runs []history.Run) {
	type key struct{ job, server, part string }
	last := map[key]int64{}
	for _, run := range endings {
		last[key{run.Job, run.Server, run.Part}] = run.ID
	}
	enabled := map[key]bool{}
	for _, job := range jobs {
		enabled[key{job.Name, job.Server.Name, job.Part}] = job.Enabled
	}
	for _, run := range endings {
		job := key{run.Job, run.Server, run.Part}
		bad := run.Outcome == history.RunFailed || run.Outcome == history.Incomplete
		matters := enabled[job] || time.Since(run.Ended) < unconfiguredMemory
		if bad && matters && last[job] == run.ID {
			runs = append(runs, run)
		}
	}
	return runs
}

func addTrouble(all []Trouble, server, database string) []Trouble {
	at := slices.IndexFunc(all, func(t Trouble) bool { return t.Server == server })
	switch {
	case at < 0:
		return append(all, Trouble{server, []string{database}})
	case !slices.Contains(all[at].Databases, database):
		all[at].Databases = append(all[at].Databases, database)
	}
	return all
}
