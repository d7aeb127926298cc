package backup

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup/chain"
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
)

// record is a backup that maintd took. Its ID is empty if msdb could not say
// which LSNs it holds; such a backup is never deleted.
type record struct {
	backup
	Tag   string `json:"tag"`
	Job   string `json:"job"`
	Group string `json:"group,omitempty"`
	// Recorded is by maintd's clock.
	Recorded time.Time `json:"recorded"`
	Checksum bool      `json:"checksum,omitempty"`
	// Unverified is set from the backup until the verify step that was asked for passes.
	Unverified bool `json:"unverified,omitempty"`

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
