package msdb

import (
	"time"

	"github.com/maintd/maintd/recovery/chain"
)

const (
	// zoneUnit is that of backupset.time_zone, and maxZone its documented limit either way.
	zoneUnit = 15 * time.Minute
	maxZone  = 48

	// JustNow is how soon after a backup's end maintd reads its row, to record it.
	JustNow = 5 * time.Minute
)

// placeInTime gives a backup's times their zones. msdb has them as the clock
// showed them, with the offset at the start if it knows that. now is the server's.
func placeInTime(s *chain.Set, zone int, now time.Time) {
	started := s.Started.Truncate(time.Second)
	finished := s.Finished.Truncate(time.Second)
	present := OffsetOf(now)

	// A backup that ends before it starts ran while the clock was put back.
	var putBack time.Duration
	if started.Sub(finished) > time.Minute {
		putBack = chain.ClockChange
	}
	atStart := time.Duration(zone) * zoneUnit
	// New Zealand's summer lies beyond the limit, and is believed while it lasts.
	if (zone < -maxZone || zone > maxZone) && atStart != present {
		atStart = present + putBack
		s.ZoneUnknown = true
	}
	atEnd := atStart - putBack
	// One that has just ended did so at the present offset. In the hour that
	// repeats, a log backup that looks so is more likely to be an hour old.
	age := now.Sub(InZone(finished, present))
	change := present - atStart
	if age >= 0 && age < JustNow && change.Abs() <= chain.ClockChange && (change > 0 || s.Type != chain.Log) {
		atEnd = present
	}
	s.Started = InZone(started, atStart)
	s.Finished = InZone(finished, atEnd)
}

// ServerTime gives GETDATE, which the driver labels UTC, its true zone.
func ServerTime(local, utc time.Time) time.Time {
	return InZone(local, local.Sub(utc).Round(15*time.Minute))
}

// InZone reads a time that is labelled UTC as one at that offset.
func InZone(wall time.Time, offset time.Duration) time.Time {
	return wall.Add(-offset).In(time.FixedZone("", int(offset.Seconds())))
}

// OffsetOf is a time's offset from UTC.
func OffsetOf(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
