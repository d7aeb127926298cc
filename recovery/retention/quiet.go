package retention

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state/history"
)

// longestQuiet bounds the delay from what a quiet period cannot foresee, such as another tool's backup.
const longestQuiet = 6 * time.Hour

// basis is a digest of what lets backups expire, apart from time: the newest
// full backups, the jobs' terms and the holds.
func (j Job) basis() (string, error) {
	of := j.key().InGroup(j.Database.Replicated)
	latest, latestErr := j.Catalog.Latest(of)
	jobs, jobsErr := j.Catalog.Jobs(of)
	statuses, statusErr := j.Catalog.Statuses(of)
	damage, damageErr := j.Memory.Recall(of.Instance, of.Database, history.Corruption)
	if err := cmp.Or(latestErr, jobsErr, statusErr, damageErr); err != nil {
		return "", err
	}

	var lines []string
	add := func(parts ...any) { lines = append(lines, fmt.Sprintln(parts...)) }
	add("terms", j.Terms)
	for _, terms := range j.Siblings {
		add("terms", terms)
	}
	for _, r := range latest {
		if r.Type == chain.Full {
			add("full", r.Instance, r.Tag, r.Unverified, r.Unusable, r.Damaged)
		}
	}
	for _, job := range jobs {
		add("job", job)
	}
	for _, status := range statuses {
		if !status.FullFailed.IsZero() {
			add("failure", status.Instance, status.FullFailed.UnixNano())
		}
	}
	for _, fact := range damage {
		add("corruption", fact.Server, fact.Key, string(fact.Value))
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "")))), nil
}

// quietFor is the time until the next full backup is old enough to be an anchor.
func (l *ledger) quietFor(now chain.Present) time.Duration {
	shortest := longestQuiet
	for _, e := range l.entries {
		age := min(now.Local.Sub(e.Recorded), now.Server.Sub(e.Finished))
		for _, keep := range []time.Duration{l.policy.Keep, l.jobs[e.record.Job].Keep} {
			if e.Type == chain.Full && keep > 0 && age <= keep {
				shortest = min(shortest, keep-age)
			}
		}
	}
	return shortest
}
