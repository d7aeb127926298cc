package backup

import (
	"time"

	"github.com/maintd/maintd/recovery/chain"
)

const (
	// zoneUnit is that of backupset.time_zone, and maxZone its documented limit either way.
	zoneUnit = 15 * time.Minute
	maxZone  = 48

	// justNow is how soon after a backup's end maintd reads its row, to record it.
	justNow = 5 * time.Minute
)

// placeInTime gives a backup's times their zones. msdb has them as the clock
// showed them, with the offset at the start if it knows that. now is the server's.
func placeInTime(s *chain.Set, zone int, now time.Time) {
	started, finished := s.Started.Truncate(time.Second), s.Finished.Truncate(time.Second)
	present := offsetOf(now)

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
	age, change := now.Sub(inZone(finished, present)), present-atStart
	if age >= 0 && age < justNow && change.Abs() <= chain.ClockChange && (change > 0 || s.Type != chain.Log) {
		atEnd = present
	}
	s.Started, s.Finished = inZone(started, atStart), inZone(finished, atEnd)
}

// confirmZone accepts a guessed zone if maintd's own clock saw the backup end at that time.
func (r *record) confirmZone() {
	if r.Recorded.Sub(r.Finished).Abs() < justNow {
		r.ZoneUnknown = false
	}
}
