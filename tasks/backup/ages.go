package backup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/internal/value"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup/chain"
	"github.com/maintd/maintd/tasks/checkdb"
)

// MaxAge is how old a database's last backups and good check may be. Zero accepts any age.
type MaxAge struct {
	Full value.Duration
	// Diff limits the age of the last full or differential backup.
	Diff  value.Duration
	Log   value.Duration
	Check value.Duration
}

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
	// NeedsLog is set where the recovery model calls for log backups.
	NeedsLog bool `json:"needs_log"`
	// Exempt says why no limit applies, or is empty.
	Exempt string `json:"exempt,omitempty"`
	// Overdue has a reason for each limit that is passed.
	Overdue []string `json:"overdue"`

	// unchanging databases need only their full backups.
	unchanging bool
	// checkDue is when the wait for a first check began; zero if checks cannot be judged.
	checkDue time.Time
}

func (a *Age) note(kind chain.Type, at time.Time) {
	last := map[chain.Type]*time.Time{chain.Full: &a.Full, chain.Diff: &a.Diff, chain.Log: &a.Log}[kind]
	*last = value.Latest(*last, at)
}

// addOwnCheck counts maintd's checks, as the server takes no note of split ones.
func (a *Age) addOwnCheck(memory tasks.Memory) error {
	last, err := checkdb.LastGood(memory, a.Server, a.Database)
	a.Check = value.Latest(a.Check, last)
	return err
}

func (a *Age) judge(limits MaxAge, now time.Time) {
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
	if !a.unchanging && len(a.Overdue) == 0 {
		over("full or differential backup", value.Latest(a.Full, a.Diff), time.Time{}, limits.Diff)
	}
	// Until the first log backup, the wait counts from the full one that allows it.
	if a.NeedsLog && !a.Full.IsZero() {
		over("log backup", a.Log, cmp.Or(a.Log, a.Full), limits.Log)
	}
	if !a.checkDue.IsZero() {
		over("good integrity check", a.Check, cmp.Or(a.Check, a.checkDue), limits.Check)
	}
}

// AgesFromRecord asks no server. It lists the databases that maintd has backed
// up on server, an @@SERVERNAME or empty for all, and judges logs and checks
// only where maintd has done those too.
//
// Unlike AgesFromServer, it knows nothing of other tools or of dropped databases.
func AgesFromRecord(memory tasks.Memory, server string, limits MaxAge, now time.Time) ([]Age, error) {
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
		a := Age{Server: at.server, Database: at.database, Group: of.group, unchanging: tasks.Database{Name: at.database}.System()}
		for _, r := range owned[of] {
			if r.Unusable == "" {
				a.note(r.Type, r.Recorded)
			}
			a.NeedsLog = (a.NeedsLog || r.Type == chain.Log) && !r.Simple && !a.unchanging
		}
		if err := a.addOwnCheck(memory); err != nil {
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
