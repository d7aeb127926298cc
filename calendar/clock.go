// Package calendar answers when: the starts of a schedule and the openings of a
// maintenance window, by the wall clock of a named time zone. It never reads the time.
package calendar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and scratch images have no zone files
)

// Zone is a time zone, written by its IANA name. The zero value is unset.
type Zone struct{ *time.Location }

// UnmarshalText reads a name such as Europe/Berlin, UTC or local.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	switch name := string(text); strings.ToLower(name) {
	case "local":
		z.Location = time.Local
	case "utc":
		z.Location = time.UTC
	default:
		if z.Location, err = time.LoadLocation(name); err != nil || name == "" {
			return fmt.Errorf("%q is not a time zone; use an IANA name such as Europe/Berlin or America/New_York, UTC or local", name)
		}
	}
	return nil
}

// Clock is a time of day, in seconds after midnight.
type Clock int

// Midnight is the end of a day.
const Midnight Clock = 24 * 60 * 60

var clockForm = regexp.MustCompile(`^(\d{1,2})(?::(\d\d)(?::(\d\d))?)?\s*([ap]m)?$`)

// UnmarshalText reads 22:00, 5:30:15, 24:00 or 10pm.
func (c *Clock) UnmarshalText(text []byte) error {
	bad := fmt.Errorf("%q is not a time of day; write it like 22:00", text)
	parts := clockForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if parts == nil {
		return bad
	}
	hour, minute, second, half := number(parts[1]), number(parts[2]), number(parts[3]), parts[4]
	if minute > 59 || second > 59 || half == "" && parts[2] == "" || half != "" && (hour < 1 || hour > 12) {
		return bad
	}
	if half != "" {
		hour %= 12
	}
	if half == "pm" {
		hour += 12
	}
	if *c = Clock(hour*3600 + minute*60 + second); *c > Midnight {
		return bad
	}
	return nil
}

// number reads digits that a pattern has matched; none are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// day is a calendar date, counted from 1 January 1970.
type day int64

func dayOf(t time.Time) day {
	year, month, date := t.Date()
	return day(time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() / int64(Midnight))
}

// wall is a reading of the wall clock, as the Unix time that it would be in UTC.
func (d day) wall(c Clock) int64 { return int64(d)*int64(Midnight) + int64(c) }

func (d day) date() time.Time { return time.Unix(d.wall(0), 0).UTC() }

func offset(zone *time.Location, unix int64) int64 {
	_, seconds := time.Unix(unix, 0).In(zone).Zone()
	return int64(seconds)
}

// offsets gives the zone's offset from UTC before a day and after it.
func (d day) offsets(zone *time.Location) (before, after int64) {
	return offset(zone, (d - 1).wall(0)), offset(zone, (d + 2).wall(0))
}

// instants says when the wall clock first and last reads c on that day. They
// differ in the hour that autumn repeats. A reading that spring skips counts as
// the moment of the jump.
func (d day) instants(c Clock, zone *time.Location) (first, last time.Time) {
	before, after := d.offsets(zone)
	first, last = time.Unix(d.wall(c)-before, 0).In(zone), time.Unix(d.wall(c)-after, 0).In(zone)
	switch early, late := offset(zone, first.Unix()) == before, offset(zone, last.Unix()) == after; {
	case early && late:
		return first, last
	case early:
		return first, first
	case late:
		return last, last
	}
	jump, _ := first.ZoneBounds()
	return jump, jump
}
