package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/calendar"
)

func (l *loader) loadWindows() {
	for name, at := range l.root.at("windows").entries() {
		if isOff(name) {
			l.add(at, "in a job, %q means no window; choose another name", name)
		}
		s := l.settings.Windows[name]
		w := &calendar.Window{
			Name: name, Zone: cmp.Or(s.Timezone.Location, l.settings.Timezone.Location, time.Local),
			Blackouts: s.Blackout, MaxReaders: s.MaxReaders,
		}
		if len(s.Spans) == 0 || at.at("from").given() || at.at("to").given() {
			w.Hours = append(w.Hours, l.hours(at, s.hoursSettings))
		} else if at.at("days").given() {
			l.add(at.at("days"), "beside spans it needs its own from and to; or move it into each span")
		}
		for i, span := range s.Spans {
			w.Hours = append(w.Hours, l.hours(at.at("spans").item(i), span))
		}
		if !l.hasWithin(at) && w.NextOpen(time.Now()).IsZero() {
			l.add(at, "never opens: its blackout dates cover all of its days")
		}
		l.config.Windows = append(l.config.Windows, w)
	}
}

func (l *loader) hours(at place, s hoursSettings) calendar.Hours {
	hours := calendar.Hours{Days: calendar.EveryDay, From: s.From, To: s.To}
	days := at.at("days")
	from := at.at("from")
	to := at.at("to")
	if days.given() {
		hours.Days = 0
		for _, more := range s.Days {
			hours.Days |= more
		}
		if len(s.Days) == 0 {
			l.add(days, "lists no day; remove it to open every day")
		}
	}
	switch {
	case from.given() != to.given():
		l.add(at, "give both from and to, or neither for the whole day")
	case !from.given() && !days.given() && !at.at("blackout").given():
		l.add(at, "say when it is open, with from and to, days or spans")
	case s.From == calendar.Midnight:
		l.add(from, "write midnight as 00:00, on the day that it starts")
	case s.From == s.To && s.From != 0:
		l.warnings.add(to, "is the same as from, so the window stays open for 24 hours")
	}
	return hours
}

// window looks up a job's window. It is nil for none, and for one with a mistake in it.
func (l *loader) window(at place, name string) *calendar.Window {
	if name == "" || !checkKnown(l, at, "window", name, l.settings.Windows) || l.hasWithin(l.root.at("windows", name)) {
		return nil
	}
	return l.config.Windows[slices.IndexFunc(l.config.Windows, func(w *calendar.Window) bool { return w.Name == name })]
}

// schedule is nil if the job has none.
func (l *loader) schedule(at place, s jobSettings, window *calendar.Window) *calendar.Schedule {
	if len(s.Schedule) == 0 || l.hasWithin(at) {
		return nil
	}
	for i, rule := range s.Schedule {
		if rule.Warning != "" {
			l.warnings.add(at.item(i), "%s", rule.Warning)
		}
	}
	schedule := &calendar.Schedule{Rules: s.Schedule, Zone: cmp.Or(s.Timezone.Location, l.settings.Timezone.Location, time.Local)}
	if window == nil {
		return schedule
	}
	schedule.Zone = cmp.Or(s.Timezone.Location, window.Zone)
	if err := schedule.CheckInside(window, time.Now()); err != nil {
		l.add(at, "%v", err)
	}
	return schedule
}
