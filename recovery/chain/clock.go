package chain

import (
	"fmt"
	"slices"
	"time"
)

// The log has the times that the server's clock showed, without a zone, and so
// has STOPAT. A backup tells the clock's offset from UTC only as it was at its start.

// ClockChange is the most by which daylight saving moves a server's clock.
const ClockChange = time.Hour

func offsetOf(t time.Time) int {
	_, seconds := t.Zone()
	return seconds
}

// shown is what the clock showed at a time, whatever its zone.
func shown(t time.Time) time.Time { return t.Add(time.Duration(offsetOf(t)) * time.Second) }

// hasPassed reports whether all of a second is over by a time.
func hasPassed(second, by time.Time) bool { return !second.Add(time.Second).After(by) }

func (s *Set) offset() int { return offsetOf(s.startedOr(s.Finished)) }

// sharesClockWith reports whether s is known to have run at the offset at which other began.
func (s *Set) sharesClockWith(other *Set) bool {
	return !s.ZoneUnknown && !s.OtherClock && s.offset() == other.offset() && offsetOf(s.Finished) == other.offset()
}

// endedBy reports whether the backup had ended by a time in the server's zone,
// also if the clock changed while it ran.
func (s *Set) endedBy(at time.Time) bool {
	return hasPassed(shown(s.Finished), shown(at)) && (s.ZoneUnknown || hasPassed(s.Finished, at))
}

const byHand = "write STOPAT by hand, by the server's clock, into the script that you get without a time"

// checkClock refuses a stop unless the clock is known to have kept one offset
// through all the log in which the stop may lie.
func (p *planner) checkClock(steps []Step, t *stop) error {
	witnesses := append(p.aroundStop(steps), t.last)
	for _, s := range witnesses {
		if s.ZoneUnknown {
			return fmt.Errorf("the server's time zone during %s is not known; %s", s, byHand)
		}
		if s.OtherClock {
			return fmt.Errorf("a secondary may have taken %s, and the primary's time zone then is not known; %s", s, byHand)
		}
	}
	for _, s := range slices.Backward(witnesses) {
		if !s.sharesClockWith(t.last) {
			return fmt.Errorf("the server's clock changed its offset from UTC at some moment between %s and %s; "+
				"ask for a time outside that, or %s", stamp(p.start(s)), stamp(t.last.Finished), byHand)
		}
	}
	return nil
}

// aroundStop lists the log backups in which the stop may lie, after the last backup before them.
func (p *planner) aroundStop(steps []Step) []*Set {
	first := slices.IndexFunc(steps, func(step Step) bool { return step.MayStop })
	if first < 0 {
		return nil
	}
	// A full backup may have begun long before the log backup that precedes the first.
	candidates := append(p.before(steps[first].Set), steps[first-1].Set)
	around := []*Set{slices.MaxFunc(candidates, func(a, b *Set) int { return p.start(a).Compare(p.start(b)) })}
	for _, step := range steps[first:] {
		around = append(around, step.Set)
	}
	return around
}
