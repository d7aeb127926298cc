package backup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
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

// addOwnChecks counts maintd's checks, as the server takes no note of split or failed ones.
func (a *Age) addOwnChecks(memory tasks.Memory) error {
	last, err := checkdb.LastGood(memory, a.Server, a.Database)
	if err != nil {
		return err
	}
	damage, err := memory.Recall(a.Server, a.Database, tasks.Corruption)
	a.Check, a.Corrupt = value.Latest(a.Check, last), len(damage) > 0
	return err
}

// addRecorded adds what maintd remembers besides its own backups.
func (a *Age) addRecorded(memory tasks.Memory) error {
	in := tasks.Input{Memory: memory, Instance: a.Server, Database: tasks.Database{Name: a.Database}}
	found, _, err := recallOne[evidence](in, evidenceFact, "")
	if err != nil {
		return err
	}
	a.note(chain.Full, found.Full)
	a.note(chain.Diff, found.Diff)
	a.note(chain.Log, found.Log)
	a.AskedAsSecondary = found.Seen
	return a.addOwnChecks(memory)
}

// Corruption is the reason that an Age gives when it is Corrupt.
const Corruption = "corruption was found, and no check as thorough has passed since"

// Unrecorded is the Age of a database of which maintd has no backup.
func Unrecorded(memory tasks.Memory, instance, database string) (Age, error) {
	a := Age{Server: instance, Database: database, unchanging: hasSystemName(database)}
	err := a.addRecorded(memory)
	return a, err
}

// Passed gives a reason for each limit that is passed, for a database that has
// been waiting since that time for its first log backup and check.
func (a Age) Passed(limits tasks.MaxAge, since, now time.Time) []string {
	a.logDue, a.checkDue, a.Corrupt = since, cmp.Or(a.checkDue, since), false
	a.judge(limits, now)
	return a.Overdue
}

func (a *Age) judge(limits tasks.MaxAge, now time.Time) {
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

// AgesFromRecord asks no server. It lists the databases that maintd has backed
// up on server, an instance or empty for all, and judges logs and checks
// only where maintd has done those too.
//
// Unlike AgesFromServer, it knows nothing of other tools or of dropped databases.
func AgesFromRecord(memory tasks.Memory, server string, limits tasks.MaxAge, now time.Time) ([]Age, error) {
	records, err := recallRecords(memory, "", "", latestFact)
	if err != nil {
		return nil, err
	}
	type place struct{ server, database string }
	// The replicas of an availability group share their backups.
	type owner struct{ server, group, family, database string }
	ownerOf := func(r record) owner {
		if r.Group != "" {
			return owner{"", r.Group, r.Family, r.database}
		}
		return owner{r.server, "", r.Family, r.database}
	}
	slices.SortFunc(records, func(a, b record) int { return a.Recorded.Compare(b.Recorded) })
	owned, owners := map[owner][]record{}, map[place]owner{}
	for _, r := range records {
		owned[ownerOf(r)], owners[place{r.server, r.database}] = append(owned[ownerOf(r)], r), ownerOf(r)
	}
	ages := []Age{}
	for at, of := range owners {
		if server != "" && at.server != server {
			continue
		}
		a := Age{Server: at.server, Database: at.database, Group: of.group, unchanging: hasSystemName(at.database)}
		for _, r := range owned[of] {
			if r.Unusable == "" {
				a.note(r.Type, r.Recorded)
			}
			a.unchanging = a.unchanging || r.System
			known := tasks.Database{Name: at.database, Contained: r.System && r.Group != ""}
			a.NeedsLog = (a.NeedsLog || r.Type == chain.Log) && !r.Simple && known.NeedsLogBackups()
		}
		if err := a.addRecorded(memory); err != nil {
			return nil, err
		}
		a.checkDue = a.Check
		a.judge(limits, now)
		ages = append(ages, a)
	}
	slices.SortFunc(ages, func(a, b Age) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Database, b.Database))
	})
	return ages, nil
}
