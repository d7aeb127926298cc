package calendar

import (
	"fmt"
	"strings"
	"time"
)

// Days is a set of days of the week.
type Days uint8

// EveryDay holds all seven.
const EveryDay Days = 1<<7 - 1

func (d Days) has(weekday time.Weekday) bool { return d&(1<<weekday) != 0 }

var dayWords = map[string]string{
	"daily": "mon-sun", "all": "mon-sun", "day": "mon-sun",
	"weekdays": "mon-fri", "weekday": "mon-fri",
	"weekends": "sat-sun", "weekend": "sat-sun", "weekend day": "sat-sun",
}

// UnmarshalText reads names and ranges: Mon, monday, "fri-mon, wed", weekdays, weekends, daily.
func (d *Days) UnmarshalText(text []byte) error {
	*d = 0
	for item := range strings.SplitSeq(strings.ToLower(string(text)), ",") {
		if meaning, ok := dayWords[strings.TrimSpace(item)]; ok {
			item = meaning
		}
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, knownFirst := weekday(from)
		last, knownLast := weekday(to)
		if !knownFirst || !knownLast {
			return fmt.Errorf("%q is not a day of the week; write mon, tue, wed, thu, fri, sat, sun, a range such as mon-fri, weekdays or weekends", strings.TrimSpace(item))
		}
		for ; first != last; first = (first + 1) % 7 {
			*d |= 1 << first
		}
		*d |= 1 << last
	}
	return nil
}

// weekday reads a day's name, or its first two letters or more.
func weekday(name string) (time.Weekday, bool) {
	name = strings.TrimSpace(name)
	for d := time.Sunday; d <= time.Saturday && len(name) >= 2; d++ {
		if strings.HasPrefix(strings.ToLower(d.String())+"s", name) {
			return d, true
		}
	}
	return 0, false
}

// Dates is a run of calendar dates, once or in every year.
type Dates struct {
	// first and last are decimal: yyyymmdd, or mmdd when yearly.
	first, last int
}

const yearUnit = 10000

// UnmarshalText reads 2027-12-24, 12-24 for every year, or two of a kind joined by "..".
func (d *Dates) UnmarshalText(text []byte) error {
	from, to, isRange := strings.Cut(strings.Replace(string(text), " to ", "..", 1), "..")
	if !isRange {
		to = from
	}
	d.first, d.last = parseDate(from), parseDate(to)
	switch {
	case d.first == 0 || d.last == 0 || d.yearly() != (d.last < yearUnit):
		return fmt.Errorf("%q is not a date; write 2027-12-24 (year, month, day), 12-24 for every year, or a range such as 2027-12-24..2028-01-02", text)
	case d.last < d.first && !d.yearly():
		return fmt.Errorf("%q ends before it begins", text)
	}
	return nil
}

// parseDate returns 0 for what is not a date.
func parseDate(text string) int {
	for _, layout := range []string{"2006-1-2", "2006/1/2", "01-02"} {
		if date, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return decimal(date)
		}
	}
	return 0
}

func decimal(date time.Time) int { return date.Year()*yearUnit + int(date.Month())*100 + date.Day() }

func (d Dates) yearly() bool { return d.first < yearUnit }

func (d Dates) has(date time.Time) bool {
	n := decimal(date)
	if d.yearly() {
		n %= yearUnit
	}
	if d.last < d.first { // across New Year
		return n >= d.first || n <= d.last
	}
	return d.first <= n && n <= d.last
}
