// Package health judges how well each database is protected: the ages of its backups and checks against their limits.
package health

import (
	"cmp"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/value"
)

// Age tells when a database was last backed up and checked. A zero time means never.
type Age struct {
	Server   string    `json:"server"`
	Database string    `json:"database"`
	Full     time.Time `json:"last_full,omitzero"`
	Diff     time.Time `json:"last_diff,omitzero"`
	Log      time.Time `json:"last_log,omitzero"`
	Check    time.Time `json:"last_good_check,omitzero"`
	// Group is the availability group at the last backup. Only the record gives it.
	Group string `json:"-"`
	// AskedAsSecondary is when a secondary last showed the backups of its group. Only the record gives it.
	AskedAsSecondary time.Time `json:"-"`
	// NeedsLog is set where the recovery model calls for log backups.
	NeedsLog bool `json:"needs_log"`
	// Exempt says why no limit applies, or is empty.
	Exempt string `json:"exempt,omitempty"`
	// Corrupt is set from a check that found corruption until one as thorough has passed.
	Corrupt bool `json:"corrupt,omitempty"`
	// Overdue has a reason for each limit that is passed, and for corruption.
	Overdue []string `json:"overdue"`

	// unchanging databases need no differential backups.
	unchanging bool
	// checkDue is when the wait for a first check began; zero if checks cannot be judged.
	checkDue time.Time
	// logDue is when the wait for a first log backup began; zero counts it from the last full backup.
	logDue time.Time
	// tracesOnly is set for a secondary whose primary was not read, and so shows no differential backups.
	tracesOnly bool
}

func (a *Age) note(kind chain.Type, at time.Time) {
	last := map[chain.Type]*time.Time{chain.Full: &a.Full, chain.Diff: &a.Diff, chain.Log: &a.Log}[kind]
	*last = value.Latest(*last, at)
}

// Checks tells what maintd's own integrity checks have found in a database. lastGood is zero if none has passed.
type Checks func(recovery.Key) (lastGood time.Time, corrupt bool, err error)

// addOwnChecks counts maintd's checks, as the server takes no note of split or failed ones.
func (a *Age) addOwnChecks(checks Checks) error {
	lastGood, corrupt, err := checks(recovery.Key{Instance: a.Server, Database: a.Database})
	a.Check = value.Latest(a.Check, lastGood)
	a.Corrupt = corrupt
	return err
}

// Corruption is the reason that an Age gives when it is Corrupt.
const Corruption = "corruption was found, and no check as thorough has passed since"

// Passed gives a reason for each limit that is passed, for a database that has
// been waiting since that time for its first log backup and check.
func (a Age) Passed(limits recovery.MaxAge, since, now time.Time) []string {
	a.logDue = since
	a.checkDue = cmp.Or(a.checkDue, since)
	a.Corrupt = false
	a.judge(limits, now)
	return a.Overdue
}

func (a *Age) judge(limits recovery.MaxAge, now time.Time) {
	a.Overdue = []string{}
	over := func(what string, last, since time.Time, limit value.Duration) {
		switch {
		case a.Exempt != "", limit == 0, now.Sub(value.Latest(last, since)) <= time.Duration(limit):
		case last.IsZero():
			a.Overdue = append(a.Overdue, "no "+what)
		default:
			a.Overdue = append(a.Overdue, fmt.Sprintf("the last %s is %s old, above %v", what, value.Rough(now.Sub(last)), limit))
		}
	}
	over("full backup", a.Full, time.Time{}, limits.Full)
	loggedInstead := a.tracesOnly && !a.Log.IsZero() // with their own limit, they restore all that a differential would
	if !a.unchanging && !loggedInstead && len(a.Overdue) == 0 {
		over("full or differential backup", value.Latest(a.Full, a.Diff), time.Time{}, limits.Diff)
	}
	if since := cmp.Or(a.Log, a.logDue, a.Full); a.NeedsLog && !since.IsZero() {
		over("log backup", a.Log, since, limits.Log)
	}
	if !a.checkDue.IsZero() {
		over("good integrity check", a.Check, cmp.Or(a.Check, a.checkDue), limits.Check)
	}
	if a.Corrupt {
		a.Overdue = append(a.Overdue, Corruption)
	}
}
