package calendar

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/value"
)

// Schedule says when a job starts: whenever one of its rules does.
type Schedule struct {
	Zone  *time.Location
	Rules []Rule
}

// Rule is one line of a schedule: some times of day, on some days.
type Rule struct {
	text  string
	times []Clock // in order
	on    func(date time.Time) bool
	// since is the first day, and period keeps one stretch of days in so many.
	since  day
	period period
	// Warning is set if the rule is valid but rarely means what it seems to.
	Warning string
}

// period selects the first `length` days of each `every`. The zero value selects all.
type period struct{ length, every day }

// Next is the first start later than after. A start in the hour that spring
// skips comes when the clock jumps. One in the hour that autumn repeats comes
// once, unless its rule runs hourly or more often.
func (s *Schedule) Next(after time.Time) time.Time {
	var next time.Time
	for _, rule := range s.Rules {
		next = value.Earliest(next, rule.next(after, s.Zone))
	}
	return next
}

// String gives the rules as they were written.
func (s *Schedule) String() string {
	texts := make([]string, len(s.Rules))
	for i, rule := range s.Rules {
		texts[i] = rule.text
	}
	return strings.Join(texts, "; ")
}

// CheckInside returns an error unless some start after from lies inside the
// window. Other starts may lie outside it: they wait for it to open.
func (s *Schedule) CheckInside(w *Window, from time.Time) error {
	first := s.Next(from)
	// Four years and a little show every leap day and clock change.
	for start := first; !start.IsZero() && start.Before(first.AddDate(4, 1, 0)); {
		opens := w.NextOpen(start)
		if opens.IsZero() {
			break
		}
		if opens.Equal(start) {
			return nil
		}
		start = s.Next(opens.Add(-time.Nanosecond))
	}
	return fmt.Errorf("%q never fires inside window %q: it next fires on %s, and the window opens on %s; move one of them",
		s, w.Name, first.Format(value.Moment), w.NextOpen(first).Format(value.Moment))
}

func (r Rule) next(after time.Time, zone *time.Location) time.Time {
	from := max(dayOf(after.In(zone))-1, r.since)
	for d := from; d < from+horizon; d++ {
		if r.period.every != 0 && (d-r.since)%r.period.every >= r.period.length || !r.on(d.date()) {
			continue
		}
		if next := r.nextOn(d, after, zone); !next.IsZero() {
			return next
		}
	}
	return time.Time{}
}

// nextOn looks within one day. Where the clock is set back, the order of the
// readings is not that of the instants, so it looks as far as the change reaches.
func (r Rule) nextOn(d day, after time.Time, zone *time.Location) (next time.Time) {
	before, later := d.offsets(zone)
	passed := after.Unix() + min(before, later) - d.wall(0)
	from, _ := slices.BinarySearch(r.times, Clock(min(max(passed, 0), int64(Midnight))))
	for _, c := range r.times[from:] {
		if !next.IsZero() && d.wall(c)-max(before, later) > next.Unix() {
			break
		}
		switch first, last := d.instants(c, zone); {
		case first.After(after):
			next = value.Earliest(next, first)
		case last.After(after) && r.frequent():
			next = value.Earliest(next, last)
		}
	}
	return next
}

// frequent reports a rule that is about an interval rather than a time of day.
func (r Rule) frequent() bool {
	const hour = 3600
	for i := 2; i < len(r.times); i++ {
		if r.times[i]-r.times[i-2] <= 2*hour {
			return true
		}
	}
	return false
}
