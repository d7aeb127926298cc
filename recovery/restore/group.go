package restore

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/msdb"
)

// zoneMemory is how far from the time asked for a backup still shows its server's zone.
const zoneMemory = 8 * 24 * time.Hour

// group is what a script knows of the database's availability group. It is zero outside one.
type group struct {
	// replicas names them all, and is empty if they are not known.
	replicas []string
	// offsets holds the present offset from UTC of each that answers, by its name in lower case.
	offsets map[string]time.Duration
	// replicated is set if the database is in the group now, and allOnSecondary if its secondaries can take any type of backup.
	replicated, allOnSecondary bool
}

// place marks the backups that a secondary may have taken, and gives them the primary's zone where that is on record.
func (g group) place(backups []*backup, to time.Time) {
	oneZone := g.hasOneZone(backups, to)
	for _, b := range backups {
		b.Lags = g.mayLag(b)
		if !b.Lags {
			continue
		}
		if b.own == nil || b.own.Lag == nil || b.own.Lag.Primary.IsZero() {
			b.OtherClock = !oneZone
			continue
		}
		zone := b.own.Lag.Primary.Location()
		b.Started = b.Started.In(zone)
		b.Finished = b.Finished.In(zone)
		b.Holds = b.own.Lag.Holds.In(zone)
	}
}

// mayLag goes by the type of a backup, unless its record tells the replica's role.
func (g group) mayLag(b *backup) bool {
	secondarysType := recovery.AllowedOnSecondary(b.Type, b.CopyOnly)
	switch {
	case b.own == nil:
		return g.replicated && (secondarysType || g.allOnSecondary)
	case b.own.OfFirstRelease():
		return secondarysType && (g.replicated || b.own.Group != "")
	}
	return b.own.Lag != nil
}

// hasOneZone reports whether every replica has shown its zone, by answering or
// by a backup near the time, and all agree. Which was the primary is then no matter.
func (g group) hasOneZone(backups []*backup, at time.Time) bool {
	then := map[string]time.Duration{}
	nearest := map[string]time.Duration{}
	for _, b := range backups {
		name := strings.ToLower(b.Taker)
		distance := b.Finished.Sub(at).Abs()
		best, seen := nearest[name]
		if !b.ZoneUnknown && distance < zoneMemory && (!seen || distance < best) && containsFold(g.replicas, name) {
			nearest[name] = distance
			then[name] = msdb.OffsetOf(b.Finished)
		}
	}
	silent := slices.ContainsFunc(g.replicas, func(name string) bool {
		_, answers := g.offsets[strings.ToLower(name)]
		_, backedUp := then[strings.ToLower(name)]
		return !answers && !backedUp
	})
	return len(g.replicas) > 0 && !silent && agree(then) && agree(g.offsets)
}

func agree(offsets map[string]time.Duration) bool {
	return len(slices.Compact(slices.Collect(maps.Values(offsets)))) <= 1
}

// groupOnRecord knows the replicas that have taken backups, and those that were named near the time.
func groupOnRecord(backups []*backup, at time.Time) group {
	names := map[string]bool{}
	for _, b := range backups {
		if b.own == nil || b.own.Group == "" {
			continue
		}
		names[b.Taker] = true
		if b.own.Lag != nil && b.Finished.Sub(at).Abs() < zoneMemory {
			for _, name := range b.own.Lag.Replicas {
				names[name] = true
			}
		}
	}
	return group{replicas: slices.Collect(maps.Keys(names))}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
