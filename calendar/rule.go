package calendar

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/value"
)

var (
	periodForm   = regexp.MustCompile(`^(.+?),? every (\d{1,3}) (day|week)s?(?: from (\S+))?$`)
	intervalForm = regexp.MustCompile(`^@every (.+?)(?: from (.+?) to (.+?))?(?: on (.+))?$`)
	monthlyForm  = regexp.MustCompile(`^(first|second|third|fourth|fifth|last) (.+?) of (?:the|each|every) month at (.+)$`)
	ordinals     = []string{"last", "first", "second", "third", "fourth", "fifth"}
)

// UnmarshalText reads a cron line, an @every interval or a phrase such as "first
// sunday of the month at 02:00". Any may end in "every 2 weeks from 2027-01-03".
func (r *Rule) UnmarshalText(text []byte) error {
	*r = Rule{text: strings.Join(strings.Fields(string(text)), " ")}
	if err := r.parse(strings.ToLower(r.text)); err != nil {
		return fmt.Errorf("%q: %w", r.text, err)
	}
	if r.next(r.since.date(), time.UTC).IsZero() {
		return fmt.Errorf("%q can never fire: no date fits its days and months", r.text)
	}
	return nil
}

func (r *Rule) parse(text string) error {
	if m := periodForm.FindStringSubmatch(text); m != nil {
		if err := r.parsePeriod(number(m[2]), m[3], m[4]); err != nil {
			return err
		}
		text = m[1]
	}
	if m := intervalForm.FindStringSubmatch(text); m != nil {
		return r.parseInterval(m[1], m[2], m[3], m[4])
	}
	if m := monthlyForm.FindStringSubmatch(text); m != nil {
		return r.parseMonthly(slices.Index(ordinals, m[1]), m[2], m[3])
	}
	return r.parseCron(text)
}

func (r *Rule) parsePeriod(count int, unit, from string) error {
	since, err := time.Parse(time.DateOnly, from)
	if err != nil || count == 0 {
		return errors.New("a period needs a count and the date that it is counted from, like: every 2 weeks from 2027-01-03")
	}
	r.since, r.period.length = dayOf(since), 1
	if unit == "week" {
		r.period.length = week
	}
	r.period.every = r.period.length * day(count)
	return nil
}

// parseInterval counts afresh each day, so that the starts do not depend on
// when the daemon did.
func (r *Rule) parseInterval(every, from, to, on string) error {
	var interval value.Duration
	if err := interval.UnmarshalText([]byte(every)); err != nil {
		return err
	}
	if d := time.Duration(interval); d < time.Second || d > 24*time.Hour || d%time.Second != 0 {
		return errors.New("@every takes whole seconds from 1s to 24h; for longer periods write it like: 0 2 * * * every 3 days from 2027-01-03")
	}
	first, last, days := Clock(0), Midnight-1, EveryDay
	if from != "" {
		if err := errors.Join(first.UnmarshalText([]byte(from)), last.UnmarshalText([]byte(to))); err != nil {
			return err
		}
	}
	if on != "" {
		if err := days.UnmarshalText([]byte(on)); err != nil {
			return err
		}
	}
	if last < first {
		return errors.New("the hours pass midnight; write a list of two schedules, one for each side of it")
	}
	for c := first; c <= last && c < Midnight; c += Clock(time.Duration(interval) / time.Second) {
		r.times = append(r.times, c)
	}
	r.on = func(date time.Time) bool { return days.has(date.Weekday()) }
	return nil
}

func (r *Rule) parseMonthly(n int, which, at string) error {
	var days Days
	var c Clock
	if err := errors.Join(days.UnmarshalText([]byte(which)), c.UnmarshalText([]byte(at))); err != nil {
		return err
	}
	if c == Midnight {
		return errors.New("write midnight as 00:00, the start of the day")
	}
	r.times, r.on = []Clock{c}, nth{days, n}.has
	return nil
}

// nth is the n-th of a month's dates that fall on some days of the week; 0 is the last.
type nth struct {
	days Days
	n    int
}

func (n nth) has(date time.Time) bool {
	if !n.days.has(date.Weekday()) {
		return false
	}
	step, count := -24*time.Hour, 0
	if n.n == 0 {
		step = -step
	}
	for d := date; d.Month() == date.Month(); d = d.Add(step) {
		if n.days.has(d.Weekday()) {
			count++
		}
	}
	return count == max(n.n, 1)
}
