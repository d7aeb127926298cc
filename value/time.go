package value

import "time"

// Moment is the layout of a start or an opening, which is shown in the zone that it was written in.
const Moment = "Mon 2006-01-02 15:04 MST"

// Earliest returns the first of the times. A zero time means never, and is passed over.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// Latest returns the last of the times, or zero if there is none.
func Latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}
