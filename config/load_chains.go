package config

import (
	"slices"
	"strings"
)

// checkChains refuses an `after` that could never start its job.
func (l *loader) checkChains() {
	servers := map[string][]string{}
	for _, job := range l.config.Jobs {
		servers[job.Name] = append(servers[job.Name], job.Server.Name)
	}
	for name, at := range l.root.at("jobs").entries() {
		for i, after := range l.settings.Jobs[name].After {
			at := at.at("after").item(i)
			if !l.checkJobName(at, after.Job) {
				continue
			}
			if cycle := l.chainTo(name, after.Job, map[string]bool{}); cycle != nil {
				l.add(at, "the jobs wait for each other: %s after %s", name, strings.Join(cycle, " after "))
			}
			apart := slices.DeleteFunc(slices.Clone(servers[name]), func(s string) bool { return slices.Contains(servers[after.Job], s) })
			switch {
			case len(apart) == 0 || len(servers[after.Job]) == 0:
			case len(apart) == len(servers[name]):
				l.add(at, "jobs follow each other on the same server, and %s runs on none of this job's", after.Job)
			default:
				l.warnings.add(at, "%s does not run on %s, so it does not start this job there", after.Job, apart[0])
			}
		}
	}
}

// chainTo returns the jobs that lead by `after` from one job to another, or nil.
func (l *loader) chainTo(goal, from string, seen map[string]bool) []string {
	if from == goal {
		return []string{goal}
	}
	if seen[from] {
		return nil
	}
	seen[from] = true
	for _, after := range l.settings.Jobs[from].After {
		if rest := l.chainTo(goal, after.Job, seen); rest != nil {
			return append([]string{from}, rest...)
		}
	}
	return nil
}
