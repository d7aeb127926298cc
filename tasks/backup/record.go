package backup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// The kinds of fact that backups keep about a database. Only the first grows,
// and neither planning nor taking a log backup reads it.
const (
	// fileFact is a record for each backup whose files exist, by its tag.
	fileFact = "backup-file"
	// latestFact is a record for the last backup of each type.
	latestFact = "backup-latest"
	// attemptFact is an attempt for each backup whose outcome is not settled, by its tag.
	attemptFact = "backup-attempt"
	// termsFact is the terms with which each job last ran, by the job's name.
	termsFact = "backup-terms"
	// failureFact is the time.Time at which a full backup last failed.
	failureFact = "backup-failure"
	// unusableFact repeats each fileFact that is Unusable, for those who must not read them all.
	unusableFact = "backup-unusable"
	// gapFact is the gap that the last log backup of unknown LSNs left.
	gapFact = "backup-gap"
	// badFullsFact is the badFulls since the last good one.
	badFullsFact = "backup-bad-fulls"
	// lullFact is the lull that each job's retention last found, by the job's name.
	lullFact = "backup-lull"
)

// record is a backup that maintd took. Its ID is its Tag if only the database's
// log chain could say which LSNs it holds, and empty if nothing could; such a
// backup is never deleted.
type record struct {
	backup
	Tag   string `json:"tag"`
	Job   string `json:"job"`
	Group string `json:"group,omitempty"`
	// System is set for a system database, which its name does not always show.
	System bool `json:"system,omitempty"`
	// Recorded is when it ended, by maintd's clock. In an attempt it is when the step began.
	Recorded time.Time `json:"recorded"`
	Checksum bool      `json:"checksum,omitempty"`
	// Unverified is set from the backup until the verify step that was asked for passes.
	Unverified bool `json:"unverified,omitempty"`
	// Rechecked is when another job last tried to verify it, and got no verdict.
	Rechecked time.Time `json:"rechecked,omitzero"`
	// Lag is set if a secondary replica took it.
	Lag *lag `json:"lag,omitempty"`
	// Damaged holds the mirrors that failed verification, and have left Copies, which has one that did not.
	Damaged [][]string `json:"damaged,omitempty"`
	// Disowned is set once msdb has shown that another server of the same name took it.
	Disowned bool `json:"disowned,omitempty"`

	server, database string
}

// terms is what retention must know of a job, also when that job is in another
// config or was run by hand.
type terms struct {
	chain.Policy
	Type     chain.Type `json:"type"`
	CopyOnly bool       `json:"copy_only,omitempty"`
}

func (t *Task) terms() terms { return terms{t.policy(), t.Type, t.CopyOnly} }

func (j terms) takesCopies() bool { return j.Type == chain.Full && j.CopyOnly }

func (r record) fact(in tasks.Input) tasks.Fact { return in.Fact(fileFact, r.Tag, tasks.Encode(r)) }

// facts keep the record.
func (r record) facts(in tasks.Input) []tasks.Fact {
	if r.Unusable == "" {
		return []tasks.Fact{r.fact(in)}
	}
	return []tasks.Fact{r.fact(in), in.Fact(unusableFact, r.Tag, tasks.Encode(r))}
}

// forgotten are the facts that drop the record.
func (r record) forgotten(in tasks.Input) []tasks.Fact {
	if r.Unusable == "" {
		return []tasks.Fact{in.Fact(fileFact, r.Tag, nil)}
	}
	return []tasks.Fact{in.Fact(fileFact, r.Tag, nil), in.Fact(unusableFact, r.Tag, nil)}
}

// paths lists all of its files, damaged ones too.
func (r record) paths() []string { return slices.Concat(slices.Concat(r.Copies, r.Damaged)...) }

func filesOf(records []*record) []string {
	var paths []string
	for _, r := range records {
		paths = append(paths, r.paths()...)
	}
	return paths
}

// describes reports whether it is the record of a backup that msdb lists. It needs no ID for that.
func (r record) describes(b backup) bool { return strings.Contains(b.Copies[0][0], "_"+r.Tag+".") }

// is reports whether a backup in its file is still the one recorded.
func (r record) is(b backup) bool {
	return r.ID == b.ID || r.ID == r.Tag && r.First == b.First && r.Last == b.Last
}

// ofFormat1 reports a record from when servers went by their names alone, so that it may be a clone's.
func (r record) ofFormat1() bool { return r.Started.IsZero() }

// ruleOut stops relying on some of its copies, and on the backup if no other is left.
func (r *record) ruleOut(copies [][]string) {
	left := slices.DeleteFunc(slices.Clone(r.Copies), func(stripes []string) bool {
		return slices.ContainsFunc(copies, func(bad []string) bool { return slices.Equal(bad, stripes) })
	})
	if len(left) == 0 {
		r.Unusable = "it failed verification"
	} else if len(left) < len(r.Copies) {
		r.Copies, r.Damaged = left, copies
	}
}

func (r record) asLatest(in tasks.Input) tasks.Fact {
	return in.Fact(latestFact, r.latestKey(), tasks.Encode(r))
}

func (r record) latestKey() string {
	if r.CopyOnly {
		return string(r.Type) + "-copy"
	}
	return string(r.Type)
}

// recallRecords reads facts that hold records. An empty server or database matches any.
func recallRecords(memory tasks.Memory, server, database, kind string) ([]record, error) {
	facts, err := memory.Recall(server, database, kind)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(facts))
	for i, fact := range facts {
		if records[i], err = tasks.Decode[record](fact.Value); err != nil {
			return nil, fmt.Errorf("read the record of backup %s of %s: %w", fact.Key, fact.Database, err)
		}
		records[i].server, records[i].database = fact.Server, fact.Database
	}
	return records, nil
}

// recallOne decodes one fact about the input's database.
func recallOne[T any](in tasks.Input, kind, key string) (value T, found bool, err error) {
	facts, err := in.Memory.Recall(in.Instance, in.Database.Name, kind)
	i := slices.IndexFunc(facts, func(f tasks.Fact) bool { return f.Key == key })
	if err != nil || i < 0 {
		return value, false, err
	}
	value, err = tasks.Decode[T](facts[i].Value)
	return value, true, err
}
