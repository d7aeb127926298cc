package recovery

import (
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
)

// Backup is what it takes to restore one backup set, whoever took it.
type Backup struct {
	chain.Set
	// Copies holds the stripes of each mirror.
	Copies   [][]string `json:"copies"`
	Position int        `json:"position,omitempty"`
	// Simple is set if the database was in simple recovery.
	Simple     bool       `json:"simple,omitempty"`
	BulkLogged bool       `json:"bulk_logged,omitempty"`
	Files      []DataFile `json:"files,omitempty"`
	// Keys describes the certificates or keys that a restore needs.
	Keys   []string     `json:"keys,omitempty"`
	Access media.Access `json:"access,omitzero"`
}

// DataFile is one of the database's own files.
type DataFile struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// Path is its first file, which stands for the backup in messages.
func (b Backup) Path() string { return b.Copies[0][0] }

// Paths lists the files of all its copies.
func (b Backup) Paths() []string { return slices.Concat(b.Copies...) }

// AtURL reports whether it lies in Azure or S3.
func (b Backup) AtURL() bool { return media.Of(b.Path()) != media.Disk }

// Follows reports whether it is later than another backup of the database.
func (b Backup) Follows(other Backup) bool {
	if b.Fork() == other.Fork() {
		return other.Last.Before(b.Last)
	}
	return b.Finished.After(other.Finished)
}

// AllowedOnSecondary reports the backups that a secondary replica takes in every version of Enterprise edition.
func AllowedOnSecondary(kind chain.Type, copyOnly bool) bool {
	return kind == chain.Full && copyOnly || kind == chain.Log && !copyOnly
}

// Record is a backup that maintd took. Its ID is its Tag if only the database's
// log chain could say which LSNs it holds, and empty if nothing could; such a
// backup is never deleted.
type Record struct {
	// Key is set in a record that is read from the catalog.
	Key `json:"-"`
	Backup
	// Tag makes the names of its files unique.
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
	Lag *Lag `json:"lag,omitempty"`
	// Damaged holds the mirrors that failed verification, and have left Copies, which has one that did not.
	Damaged [][]string `json:"damaged,omitempty"`
	// Disowned is set once msdb has shown that another server of the same name took it.
	Disowned bool `json:"disowned,omitempty"`
	// Gone is set once its files are. It is then on record only as the latest of its type.
	Gone bool `json:"-"`
}

// Lag is what a restore must know of a backup that a secondary replica took. It
// holds only what that replica had applied, with the times of the primary's clock.
type Lag struct {
	// Primary is what the primary's clock showed just after it, in its zone. It is zero if the primary did not tell.
	Primary time.Time `json:"primary,omitzero"`
	// Holds is the time up to which it has every transaction, or zero if that is not known.
	Holds time.Time `json:"holds,omitzero"`
	// Replicas names the group's other replicas, where the primary did not tell.
	Replicas []string `json:"replicas,omitempty"`
}

// AllPaths lists all of its files, damaged ones too.
func (r Record) AllPaths() []string { return append(r.Paths(), slices.Concat(r.Damaged...)...) }

// PathsOf lists all files of some records.
func PathsOf(records []*Record) []string {
	var paths []string
	for _, r := range records {
		paths = append(paths, r.AllPaths()...)
	}
	return paths
}

// Describes reports whether it is the record of a backup that msdb lists. It needs no ID for that.
func (r Record) Describes(b Backup) bool { return strings.Contains(b.Path(), "_"+r.Tag+".") }

// Is reports whether a backup in its file is still the one recorded.
func (r Record) Is(b Backup) bool {
	return r.ID == b.ID || r.ID == r.Tag && r.First == b.First && r.Last == b.Last
}

// OfFirstRelease reports a record from when servers went by their names alone, so that it may be a clone's.
func (r Record) OfFirstRelease() bool { return r.Started.IsZero() }

// InDoubt reports a backup whose verification was asked for, and has neither passed nor found damage.
func (r Record) InDoubt() bool { return r.Unverified && r.Unusable == "" && len(r.Damaged) == 0 }

// RuleOut stops relying on some of its copies, and on the backup if no other is left.
func (r *Record) RuleOut(copies [][]string) {
	left := slices.DeleteFunc(slices.Clone(r.Copies), func(stripes []string) bool {
		return slices.ContainsFunc(copies, func(bad []string) bool { return slices.Equal(bad, stripes) })
	})
	switch {
	case len(left) == 0:
		r.Unusable = "it failed verification"
	case len(left) < len(r.Copies):
		r.Copies = left
		r.Damaged = copies
	}
}

// Attempt is a backup whose statement was, or was about to be, sent.
type Attempt struct {
	Record
	// Step is the ID of the step's intent.
	Step    string  `json:"step"`
	Outcome Outcome `json:"outcome,omitempty"`
	// After is the last backup_set_id in msdb before the statement, or 0 if msdb did not tell.
	After int64 `json:"after"`
	// Marker is the LSN that the backup moves if it succeeds, as it was before.
	Marker     chain.LSN `json:"marker,omitempty"`
	SeesMarker bool      `json:"sees_marker,omitempty"`
}

// Outcome is what the server answered to an attempt.
type Outcome string

// The outcomes of an attempt.
const (
	NoAnswer  Outcome = ""
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// NotBegun is a failure that comes before anything is written.
	NotBegun Outcome = "not-begun"
)

// MovesMarker reports whether its success shows in the database's own LSNs.
func (a Attempt) MovesMarker() bool { return !a.CopyOnly && a.Type != chain.Diff }
