package ola

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
)

// agentSchedule is a row of msdb.dbo.sysschedules. Dates are YYYYMMDD, times HHMMSS.
type agentSchedule struct {
	name                       string
	enabled                    int
	frequency, interval        int
	subdayType, subdayInterval int
	relativeInterval, factor   int
	startDate, endDate         int
	startTime, endTime         int
}

// Values of freq_type.
const (
	once            = 1
	daily           = 4
	weekly          = 8
	monthly         = 16
	monthlyRelative = 32
)

const (
	noEndDate = 99991231
	allDays   = 0b1111111
	oneDay    = 24 * time.Hour
)

var subdayUnits = map[int]time.Duration{2: time.Second, 4: time.Minute, 8: time.Hour}

// lines writes the schedule as lines of a job's, and reports what it cannot.
func (s agentSchedule) lines(now time.Time, r *report) []string {
	today, _ := strconv.Atoi(now.Format("20060102"))
	start, err := time.Parse("20060102", strconv.Itoa(s.startDate))
	if err != nil {
		start = now // as the Agent takes a schedule without one
	}
	switch {
	case s.enabled == 0:
		r.note("schedule %q is disabled, and left out", s.name)
		return nil
	case s.endDate < today, s.frequency == once && s.startDate < today:
		r.note("schedule %q has ended, and is left out", s.name)
		return nil
	case s.endDate != noEndDate:
		r.lose("that schedule %q ends on %d is not carried over", s.name, s.endDate)
	}
	var lines []string
	why := "maintd has none that fires once, at the Agent's start or when the server is idle"
	switch s.frequency {
	case daily:
		lines, why = s.onDays(allDays, period(s.interval, "days", start, now), r)
	case weekly:
		if s.factor > 1 {
			start = start.AddDate(0, 0, -int(start.Weekday()))
			r.note("schedule %q counts its weeks from Sunday %s; compare `maintd schedule` with the Agent's next run", s.name, start.Format(time.DateOnly))
		}
		lines, why = s.onDays(s.interval&allDays, period(s.factor, "weeks", start, now), r)
	case monthly, monthlyRelative:
		lines, why = s.inMonths(start.Month(), period(1, "days", start, now), r)
	}
	if len(lines) == 0 {
		r.block("schedule %q is not carried over: %s", s.name, why)
	}
	return lines
}

// period is the end of a line that fires only every so many days or weeks, or not before a date.
func period(every int, unit string, start, now time.Time) string {
	if every <= 1 && !start.After(now) {
		return ""
	}
	return fmt.Sprintf(" every %d %s from %s", max(every, 1), unit, start.Format(time.DateOnly))
}

// step is the time between starts within a day, or 0 for one start.
func (s agentSchedule) step() time.Duration {
	return time.Duration(min(max(s.subdayInterval, 0), 86400)) * subdayUnits[s.subdayType]
}

// onDays writes a schedule for a mask of weekdays, in which Sunday is 1.
func (s agentSchedule) onDays(days int, period string, r *report) (lines []string, why string) {
	from, to, step := timeOfDay(s.startTime), timeOfDay(s.endTime), s.step()
	switch {
	case days == 0:
		return nil, "it names no day"
	case step == 0:
		return s.cron([]time.Duration{from}, "* * "+dayNames(days)+period, r), ""
	case step > oneDay:
		return nil, "it repeats less often than daily within a day"
	case from <= to:
		return []string{every(step, from, to, days) + period}, ""
	case period != "":
		return nil, "it passes midnight, and not every week or day"
	}
	lines = []string{every(step, from, oneDay-time.Second, days)}
	if first := (step - (oneDay-from)%step) % step; first <= to {
		lines = append(lines, every(step, first, to, (days<<1|days>>6)&allDays))
	}
	if days != allDays {
		r.note("schedule %q passes midnight; its hours after midnight are taken to fall on the next day", s.name)
	}
	return lines, ""
}

func every(step, from, to time.Duration, days int) string {
	line := "@every " + duration(int64(step/time.Second), time.Second)
	if from > 0 || to < oneDay-time.Second {
		line += fmt.Sprintf(" from %s to %s", clock(from), clock(to))
	}
	if days != allDays {
		line += " on " + dayNames(days)
	}
	return line
}

func (s agentSchedule) inMonths(first time.Month, period string, r *report) (lines []string, why string) {
	from, to, step, factor := timeOfDay(s.startTime), timeOfDay(s.endTime), s.step(), max(s.factor, 1)
	date, weekday := s.dayOfMonth()
	switch {
	case date == "":
		return nil, "it names no day"
	case 12%factor != 0:
		return nil, fmt.Sprintf("every %d months does not fall on the same months each year", factor)
	case step%time.Minute != 0 || step > 0 && to < from:
		return nil, "a monthly schedule repeats in whole minutes, and not past midnight"
	case s.frequency == monthly && s.interval > 28:
		r.note("schedule %q does not fire in a month without a day %d; write L for the last day", s.name, s.interval)
	}
	times := []time.Duration{from}
	for at := from + step; step > 0 && at <= to; at += step {
		times = append(times, at)
	}
	months := "*"
	if factor > 1 {
		months = fmt.Sprintf("%d-12/%d", (int(first)-1)%factor+1, factor)
	}
	return s.cron(times, fmt.Sprintf("%s %s %s%s", date, months, weekday, period), r), ""
}

// dayOfMonth returns cron's two fields for days.
func (s agentSchedule) dayOfMonth() (date, weekday string) {
	const anyDay, weekDay, weekendDay, last = 8, 9, 10, 16
	nth := strconv.Itoa(bits.Len(uint(s.relativeInterval)))
	if s.relativeInterval == last {
		nth = "L"
	}
	switch {
	case s.frequency == monthly:
		return strconv.Itoa(s.interval), "*"
	case s.interval == anyDay:
		return nth, "*"
	case s.interval == weekDay:
		return "*", "mon-fri#" + nth
	case s.interval == weekendDay:
		return "*", "sat-sun#" + nth
	case s.interval >= 1 && s.interval < anyDay:
		return "*", dayNames(1<<(s.interval-1)) + "#" + nth
	}
	return "", ""
}

// cron writes a line for each set of minutes, with the hours that have it.
func (s agentSchedule) cron(times []time.Duration, days string, r *report) (lines []string) {
	if times[0]%time.Minute != 0 {
		r.note("schedule %q starts at %s, without its seconds", s.name, clock(times[0].Truncate(time.Minute)))
	}
	minutes := map[int][]string{}
	for _, at := range times {
		hour := int(at / time.Hour)
		minutes[hour] = append(minutes[hour], strconv.Itoa(int(at/time.Minute%60)))
	}
	var sets []string
	hours := map[string][]string{}
	for _, hour := range slices.Sorted(maps.Keys(minutes)) {
		set := strings.Join(minutes[hour], ",")
		if hours[set] == nil {
			sets = append(sets, set)
		}
		hours[set] = append(hours[set], strconv.Itoa(hour))
	}
	for _, set := range sets {
		lines = append(lines, fmt.Sprintf("%s %s %s", set, strings.Join(hours[set], ","), days))
	}
	return lines
}

func dayNames(days int) string {
	if days == allDays {
		return "*"
	}
	var names []string
	for day := time.Sunday; day <= time.Saturday; day++ {
		if days&(1<<day) != 0 {
			names = append(names, strings.ToLower(day.String()[:3]))
		}
	}
	return strings.Join(names, ",")
}

func timeOfDay(hhmmss int) time.Duration {
	return time.Duration(hhmmss/10000%100*3600+hhmmss/100%100*60+hhmmss%100) * time.Second
}

func clock(at time.Duration) string {
	return strings.TrimSuffix(time.Time{}.Add(at).Format(time.TimeOnly), ":00")
}
