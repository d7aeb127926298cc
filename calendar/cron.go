package calendar

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var (
	shorthands = map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}
	fieldNames = [...]string{"minute", "hour", "day of the month", "month", "day of the week"}
	fieldSizes = [...]int{60, 24, 31, 12, 7}
	stepForm   = regexp.MustCompile(`/(\d+)`)
	nthForm    = regexp.MustCompile(`^(.+?)(?:#([1-5])|#?l)$`)
	digit      = regexp.MustCompile(`\b[0-7]\b`)
)

const (
	minuteField = iota
	hourField
	dateField
	monthField
	weekdayField
)

// parseCron reads the five fields of a crontab line, and L, LW and # in those for days.
func (r *Rule) parseCron(text string) error {
	if long, ok := shorthands[text]; ok {
		text = long
	}
	fields := strings.Fields(strings.ReplaceAll(text, "?", "*"))
	switch {
	case strings.Contains(text, "tz="):
		return errors.New("give the time zone in the job's timezone key")
	case len(fields) != len(fieldNames):
		return errors.New(`a schedule is five fields (minute, hour, day of the month, month, day of the week) like "0 22 * * mon-fri", ` +
			`or @hourly, @daily, @weekly, @monthly, "@every 15m" or "first sunday of the month at 02:00"`)
	}
	minutes, err1 := parseField(minuteField, fields[minuteField])
	hours, err2 := parseField(hourField, fields[hourField])
	onDate, err3 := parseDates(fields[dateField])
	months, err4 := parseField(monthField, fields[monthField])
	onWeekday, err5 := parseWeekdays(fields[weekdayField])
	for _, err := range []error{err1, err2, err3, err4, err5} {
		if err != nil {
			return err
		}
	}
	for minute := range 24 * 60 {
		if hours.has(minute/60) && minutes.has(minute%60) {
			r.times = append(r.times, Clock(minute*60))
		}
	}
	either := fields[dateField] != "*" && fields[weekdayField] != "*"
	if either {
		r.Warning = fmt.Sprintf(`%q fires on those days of the month and also on those days of the week, as cron does; for the first Sunday write "0 2 * * sun#1"`, r.text)
	}
	r.on = func(date time.Time) bool {
		return months.has(int(date.Month())) && (onDate(date) && onWeekday(date) || either && (onDate(date) || onWeekday(date)))
	}
	return nil
}

// bits is a set of a field's values.
type bits uint64

func (b bits) has(n int) bool { return b&(1<<n) != 0 }

// parseField has the cron library read one field, so that an error can name it.
func parseField(field int, text string) (bits, error) {
	for _, step := range stepForm.FindAllStringSubmatch(text, -1) {
		if number(step[1]) > fieldSizes[field] {
			return 0, fmt.Errorf("a step of %s does not fit the %s field, which starts again after %d; write an interval like @every 90m", step[1], fieldNames[field], fieldSizes[field])
		}
	}
	line := []string{"*", "*", "*", "*", "*"}
	line[field] = text
	parsed, err := cron.ParseStandard(strings.Join(line, " "))
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok || strings.Contains(text, "*-") {
		ranges := [...]string{"0-59", "0-23", "1-31, L or LW", "1-12 or jan-dec", "0-7, sun-sat, sun#1 or sun#L"}
		return 0, fmt.Errorf("%q is not valid as the %s, which takes %s, in lists and rising ranges", text, fieldNames[field], ranges[field])
	}
	return bits([...]uint64{spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow}[field]), nil
}

func parseDates(text string) (func(time.Time) bool, error) {
	const mondayToFriday Days = 0b0111110
	var dates bits
	var lasts []nth
	for item := range strings.SplitSeq(text, ",") {
		switch item {
		case "l":
			lasts = append(lasts, nth{days: EveryDay})
		case "lw":
			lasts = append(lasts, nth{days: mondayToFriday})
		default:
			more, err := parseField(dateField, item)
			if err != nil {
				return nil, err
			}
			dates |= more
		}
	}
	return func(date time.Time) bool { return dates.has(date.Day()) || anyHas(lasts, date) }, nil
}

func parseWeekdays(text string) (func(time.Time) bool, error) {
	var weekly Days
	var monthly []nth
	for item := range strings.SplitSeq(text, ",") {
		m := nthForm.FindStringSubmatch(item)
		if m != nil {
			item = m[1]
		}
		days, err := parseWeekday(item)
		switch {
		case err != nil:
			return nil, err
		case m != nil:
			monthly = append(monthly, nth{days, number(m[2])})
		default:
			weekly |= days
		}
	}
	return func(date time.Time) bool { return weekly.has(date.Weekday()) || anyHas(monthly, date) }, nil
}

// parseWeekday adds what the cron library refuses: 7 for Sunday, whole names,
// and ranges that pass Sunday.
func parseWeekday(item string) (days Days, err error) {
	set, err := parseField(weekdayField, item)
	if err == nil {
		return Days(set) & EveryDay, nil
	}
	if item == "0-7" {
		return EveryDay, nil
	}
	named := digit.ReplaceAllStringFunc(item, func(n string) string { return time.Weekday(number(n) % 7).String() })
	if days.UnmarshalText([]byte(named)) != nil {
		return 0, err
	}
	return days, nil
}

func anyHas(list []nth, date time.Time) bool {
	return slices.ContainsFunc(list, func(n nth) bool { return n.has(date) })
}
