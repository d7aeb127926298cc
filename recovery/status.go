package recovery

import (
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/value"
)

// Status is what the catalog holds of a database besides its backups.
type Status struct {
	Key
	// FullFailed is when a full backup last failed, or zero if one has succeeded since.
	FullFailed time.Time
	BadFulls   BadFulls
	Gap        Gap
	Evidence   Evidence
}

// BadFulls counts the full backups in a row that left files and gave no base.
type BadFulls struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// Gap is a log backup that may have moved the chain on, and whose LSNs are not known.
type Gap struct {
	// File is empty if there has been no such backup.
	File string `json:"file"`
	// Earlier holds the tags of the latest backups as they were then. It tells which are later, whatever the clocks do.
	Earlier []string `json:"earlier"`
}

// Evidence is when a group's last backups were taken, as a secondary showed it, by maintd's clock.
type Evidence struct {
	Full time.Time `json:"full,omitzero"`
	Diff time.Time `json:"diff,omitzero"`
	Log  time.Time `json:"log,omitzero"`
	// Seen is when the secondary was asked.
	Seen time.Time `json:"seen"`
}

// Terms is what retention must know of a job, also when that job is in another
// config or was run by hand.
type Terms struct {
	chain.Policy
	Type     chain.Type `json:"type"`
	CopyOnly bool       `json:"copy_only,omitempty"`
}

// Retains reports whether the job lets its backups expire.
func (t Terms) Retains() bool { return t.Policy != chain.Policy{} }

// TakesCopies reports a job of copy-only full backups.
func (t Terms) TakesCopies() bool { return t.Type == chain.Full && t.CopyOnly }

// Job is the terms with which a job last backed a database up.
type Job struct {
	Key
	Name string
	Terms
}

// QuietPeriod is a time in which a job's retention has nothing to delete, so that
// the log backups in it need not read all records. A wrong one only deletes later.
type QuietPeriod struct {
	// Basis is a digest of what, apart from time, would end it.
	Basis       string
	From, Until time.Time
	// Policy and Hold are what retention found as it began.
	Policy chain.Policy
	Hold   string
}

// Covers reports whether it still stands.
func (q QuietPeriod) Covers(basis string, now time.Time) bool {
	return q.Basis == basis && !now.Before(q.From) && now.Before(q.Until)
}

// MaxAge is how old a database's last backups and good check may be. Zero accepts any age.
type MaxAge struct {
	Full value.Duration
	// Diff limits the age of the last full or differential backup.
	Diff  value.Duration
	Log   value.Duration
	Check value.Duration
}
