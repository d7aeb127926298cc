package backup

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// longestLull bounds the delay from what a lull cannot foresee, such as another tool's backup.
const longestLull = 6 * time.Hour

// lull is a time in which retention has nothing to delete, so that the log
// backups in it need not read all records. A wrong one only deletes later.
type lull struct {
	Basis  string       `json:"basis"`
	From   time.Time    `json:"from"`
	Until  time.Time    `json:"until"`
	Policy chain.Policy `json:"policy"`
	Hold   string       `json:"hold,omitempty"`
}

func (l lull) lasts(basis string, now time.Time) bool {
	return l.Basis == basis && !now.Before(l.From) && now.Before(l.Until)
}

// basis is a digest of what lets backups expire, apart from time: the newest
// full backups, the jobs' terms and the holds.
func (t *Task) basis(in tasks.Input) (string, error) {
	lines := []string{fmt.Sprint(t.terms())}
	for _, other := range siblings(in) {
		lines = append(lines, fmt.Sprint(other.terms()))
	}
	for _, kind := range []string{latestFact, termsFact, failureFact, tasks.Corruption} {
		facts, err := in.Memory.Recall(groupScope(in), in.Database.Name, kind)
		if err != nil {
			return "", err
		}
		for _, f := range facts {
			if kind != latestFact || strings.HasPrefix(f.Key, string(chain.Full)) {
				lines = append(lines, fmt.Sprintf("%s %q %q %s", kind, f.Server, f.Key, f.Value))
			}
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n")))), nil
}

// lull is the time until the next full backup is old enough to be an anchor.
func (l *ledger) lull(now chain.Present) time.Duration {
	shortest := longestLull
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
