// Package chain reasons about backups by their log sequence numbers: which of
// them restore a database to a point in time, and which no restore needs any
// more. It is pure, and knows nothing of servers or files.
package chain

import (
	"fmt"
	"time"
)

// Type is the kind of a backup.
type Type string

// The types of backup that chains are made of.
const (
	Full Type = "full"
	Diff Type = "diff"
	Log  Type = "log"
)

// Set is one backup, as msdb's backupset describes it.
type Set struct {
	ID       string `json:"id"`
	Type     Type   `json:"type"`
	CopyOnly bool   `json:"copy_only,omitempty"`
	// First is the oldest log record that it holds, Last the first that it does not.
	First LSN `json:"first_lsn"`
	Last  LSN `json:"last_lsn"`
	// Checkpoint is what the differentials of a full backup have as their Base.
	Checkpoint LSN `json:"checkpoint_lsn,omitempty"`
	Base       LSN `json:"base_lsn,omitempty"`
	// Family is shared by a database and all that were restored from it.
	Family string `json:"family"`
	// A database starts a new fork when it is recovered, and LSNs of different
	// forks do not compare. A log backup may change forks, at ForkPoint.
	FirstFork string `json:"first_fork"`
	LastFork  string `json:"last_fork"`
	ForkPoint LSN    `json:"fork_point_lsn,omitempty"`
	// Started and Finished are by the server's clock and in its zone, to the
	// second below. Records of state format 1 have no Started.
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished"`
	// ZoneUnknown is set if the zone of those times is a guess.
	ZoneUnknown bool `json:"zone_unknown,omitempty"`
	// Lags is set if a secondary replica may have taken it. It is then sure to reach
	// only Holds, which is zero if that is not known. OtherClock is set if its zone
	// may differ from that of the primary, whose clock the log has.
	Lags       bool      `json:"-"`
	Holds      time.Time `json:"-"`
	OtherClock bool      `json:"-"`
	// Unusable says why it cannot be restored from, or is empty.
	Unusable string `json:"unusable,omitempty"`
}

// Fork identifies a stretch of a database's history within which LSNs compare.
type Fork struct{ Family, ID string }

// Fork is where a database stands once the set is restored.
func (s *Set) Fork() Fork { return Fork{s.Family, s.LastFork} }

// origin is the fork on which the set begins.
func (s *Set) origin() Fork { return Fork{s.Family, s.FirstFork} }

// continues reports whether the log backup can be restored directly after
// previous, and takes the database further.
func (s *Set) continues(previous *Set) bool {
	at := previous.Last
	if s.Family != previous.Family || at.Before(s.First) || !at.Before(s.Last) {
		return false
	}
	if s.FirstFork == s.LastFork {
		return previous.LastFork == s.LastFork
	}
	return previous.LastFork == s.FirstFork && !s.ForkPoint.Before(at) ||
		previous.LastFork == s.LastFork && !at.Before(s.ForkPoint)
}

// empty reports a log backup of a database in which nothing happened.
func (s *Set) empty() bool { return s.Type == Log && s.First == s.Last }

// holdsData reports a full or differential backup.
func (s *Set) holdsData() bool { return s.Type != Log }

// isLink reports a log backup that the next one depends on.
func (s *Set) isLink() bool { return s.Type == Log && !s.CopyOnly && !s.empty() }

func (s *Set) startedOr(otherwise time.Time) time.Time {
	if s.Started.IsZero() {
		return otherwise
	}
	return s.Started
}

// String names the backup in a sentence.
func (s *Set) String() string { return fmt.Sprintf("the %s backup of %s", s.Type, stamp(s.Finished)) }

func stamp(t time.Time) string { return t.Format(time.RFC3339) }
