package calendar

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Window is the time in which a job may work.
type Window struct {
	Name string
	Zone *time.Location
	// Hours are the weekly openings. Those that touch or overlap count as one.
	Hours []Hours
	// Blackouts are closed from midnight to midnight, whatever the Hours say.
	Blackouts []Dates
	// MaxReaders limits a server's readers for the jobs in this window; 0 sets no limit.
	MaxReaders int
}

// Hours opens on each of its Days at From. Unless To is later, it closes on the next day.
type Hours struct {
	Days     Days
	From, To Clock
}

// Span is one opening of a window. Close is the first instant outside it. Only
// a window that is open round the clock has a zero Open or Close: it has no
// blackout within a year on that side.
type Span struct{ Open, Close time.Time }

// How far the searches go, in days.
const (
	week day = 7
	year day = 366
	// horizon reaches the rarest of dates, such as a fifth Sunday in February.
	horizon = 40 * year
)

// At reports whether the window is open at t, and in which span.
func (w *Window) At(t time.Time) (Span, bool) {
	span, found := w.NextSpan(t)
	if !found || span.Open.After(t) {
		return Span{}, false
	}
	return span, true
}

// NextOpen is the first instant from t on at which the window is open: t itself
// if it is open then, and zero if it never opens again.
func (w *Window) NextOpen(t time.Time) time.Time {
	span, found := w.NextSpan(t)
	if found && !span.Open.After(t) {
		return t
	}
	return span.Open
}

// NextSpan returns the span that holds t, or else the first one after it.
func (w *Window) NextSpan(t time.Time) (Span, bool) {
	today := dayOf(t.In(w.Zone))
	if _, endless := w.longest(); endless {
		for d := today; d < today+horizon; d++ {
			if !w.blackout(d) {
				return w.betweenBlackouts(d), true
			}
		}
		return Span{}, false
	}
	for span := range w.spans(today-week-1, today+horizon) {
		if span.Close.After(t) {
			return span, true
		}
	}
	return Span{}, false
}

// Longest is the length of the longest span in an ordinary week, or 0 for a
// window that is open round the clock.
func (w *Window) Longest() time.Duration {
	if longest, endless := w.longest(); !endless {
		return longest
	}
	return 0
}

func (w *Window) longest() (longest time.Duration, endless bool) {
	for span := range (&Window{Zone: time.UTC, Hours: w.Hours}).spans(0, 2*week) {
		longest = max(longest, span.Close.Sub(span.Open))
	}
	return longest, longest > time.Duration(week)*24*time.Hour
}

func (w *Window) blackout(d day) bool {
	return slices.ContainsFunc(w.Blackouts, func(dates Dates) bool { return dates.has(d.date()) })
}

// betweenBlackouts is the span around a day of a window that nothing else closes.
func (w *Window) betweenBlackouts(today day) (span Span) {
	for n := day(1); n <= year && len(w.Blackouts) > 0; n++ {
		if span.Open.IsZero() && w.blackout(today-n) {
			span.Open, _ = (today - n).instants(Midnight, w.Zone)
		}
		if span.Close.IsZero() && w.blackout(today+n) {
			span.Close, _ = (today + n).instants(0, w.Zone)
		}
	}
	return span
}

// spans yields the openings between two days in order, those that adjoin as one.
func (w *Window) spans(from, to day) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		var span Span
		for d := from; d <= to; d++ {
			for _, piece := range w.pieces(d) {
				opens, _ := d.instants(piece.From, w.Zone)
				closes, _ := d.instants(piece.To, w.Zone)
				switch {
				case !closes.After(opens): // wholly within the hour that spring skips
				case opens.After(span.Close):
					if !span.Close.IsZero() && !yield(span) {
						return
					}
					span = Span{opens, closes}
				case closes.After(span.Close):
					span.Close = closes
				}
			}
		}
		if !span.Close.IsZero() {
			yield(span)
		}
	}
}

// pieces lists the open hours that lie within one calendar day, by their start.
func (w *Window) pieces(d day) []Hours {
	if w.blackout(d) {
		return nil
	}
	var pieces []Hours
	for _, h := range w.Hours {
		if h.To <= h.From {
			if h.Days.has((d - 1).date().Weekday()) {
				pieces = append(pieces, Hours{To: h.To})
			}
			h.To = Midnight
		}
		if h.Days.has(d.date().Weekday()) {
			pieces = append(pieces, h)
		}
	}
	slices.SortFunc(pieces, func(a, b Hours) int { return cmp.Compare(a.From, b.From) })
	return pieces
}
