package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Record is what maintd remembers of the last backups and checks. It asks no
// server, so it knows nothing of other tools or of dropped databases.
type Record struct {
	// latest holds the last backups of each owner, oldest first.
	latest   map[owner][]recovery.Record
	owners   map[recovery.Key]owner
	evidence map[recovery.Key]recovery.Evidence
	checks   Checks
}

// owner is a database as its backups know it. The replicas of an availability group share one.
type owner struct{ instance, group, family, database string }

func ownerOf(r recovery.Record) owner {
	if r.Group != "" {
		return owner{group: r.Group, family: r.Family, database: r.Database}
	}
	return owner{instance: r.Instance, family: r.Family, database: r.Database}
}

// ReadRecord reads the latest backup of each type, and no other.
func ReadRecord(catalog recovery.Catalog, checks Checks) (Record, error) {
	latest, err := catalog.Latest(recovery.Key{})
	if err != nil {
		return Record{}, err
	}
	statuses, err := catalog.Statuses(recovery.Key{})
	if err != nil {
		return Record{}, err
	}
	record := Record{
		latest:   map[owner][]recovery.Record{},
		owners:   map[recovery.Key]owner{},
		evidence: map[recovery.Key]recovery.Evidence{},
		checks:   checks,
	}
	for _, r := range latest {
		of := ownerOf(r)
		record.latest[of] = append(record.latest[of], r)
		record.owners[r.Key] = of
	}
	for _, status := range statuses {
		record.evidence[status.Key] = status.Evidence
	}
	return record, nil
}

// Ages lists the databases that maintd has backed up on an instance, or on all
// if that is empty. It judges logs and checks only where maintd has done those too.
func (r Record) Ages(instance string, limits recovery.MaxAge, now time.Time) ([]Age, error) {
	ages := []Age{}
	for key := range r.owners {
		if instance != "" && key.Instance != instance {
			continue
		}
		a, err := r.Age(key)
		if err != nil {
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

// Age is that of one database, which maintd need not have backed up. It is not judged.
func (r Record) Age(key recovery.Key) (Age, error) {
	of := r.owners[key]
	a := Age{Server: key.Instance, Database: key.Database, Group: of.group, unchanging: inventory.IsSystemName(key.Database)}
	for _, last := range r.latest[of] {
		if last.Unusable == "" {
			a.note(last.Type, last.Recorded)
		}
		a.unchanging = a.unchanging || last.System
		known := inventory.Database{Name: key.Database, Contained: last.System && last.Group != ""}
		a.NeedsLog = (a.NeedsLog || last.Type == chain.Log) && !last.Simple && known.NeedsLogBackups()
	}
	shown := r.evidence[key]
	a.note(chain.Full, shown.Full)
	a.note(chain.Diff, shown.Diff)
	a.note(chain.Log, shown.Log)
	a.AskedAsSecondary = shown.Seen
	err := a.addOwnChecks(r.checks)
	return a, err
}
