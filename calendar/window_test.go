package calendar

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// parseWindow reads lines of "DAYS FROM TO", or of blackout dates.
func parseWindow(zone *time.Location, text string) (w *Window, err error) {
	w = &Window{Name: "w", Zone: zone}
	for line := range strings.SplitSeq(text, ";") {
		var h Hours
		var d Dates
		if words := strings.Fields(line); len(words) == 3 {
			err = errors.Join(err, h.Days.UnmarshalText([]byte(words[0])), h.From.UnmarshalText([]byte(words[1])), h.To.UnmarshalText([]byte(words[2])))
			w.Hours = append(w.Hours, h)
		} else {
			err = errors.Join(err, d.UnmarshalText([]byte(line)))
			w.Blackouts = append(w.Blackouts, d)
		}
	}
	return w, err
}

func window(t testing.TB, zone *time.Location, text string) *Window {
	t.Helper()
	w, err := parseWindow(zone, text)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

var spanTests = []struct{ window, at, want, longest string }{
	{"mon-fri 22:00 05:00", "2027-01-02 04:59", "open Fri 01 22:00 to Sat 02 05:00", "7h0m0s"},
	{"mon-fri 22:00 05:00", "2027-01-02 05:00", "next Mon 04 22:00 to Tue 05 05:00", "7h0m0s"},
	{"mon-fri 22:00 05:00", "2027-01-04 22:00", "open Mon 04 22:00 to Tue 05 05:00", "7h0m0s"},
	{"weekdays 10pm 5am;weekends 00:00 24:00", "2027-01-03 12:00", "open Fri 01 22:00 to Mon 04 00:00", "50h0m0s"},
	{"daily 12:00 13:00;daily 12:10 12:20;daily 13:00 14:00", "2027-01-01 00:00", "next Fri 01 12:00 to Fri 01 14:00", "2h0m0s"},
	{"tue-sun 0:00 0:00;mon 1:00 0:00", "2027-01-03 23:00", "open Mon 28 01:00 to Mon 04 00:00", "167h0m0s"},
	{"daily 22:00 05:00;2027-01-02", "2027-01-01 23:00", "open Fri 01 22:00 to Sat 02 00:00", "7h0m0s"},
	{"daily 22:00 05:00;12-30..01-02", "2027-01-01 23:00", "next Sun 03 00:00 to Sun 03 05:00", "7h0m0s"},
	{"daily 6:00 6:00;2027-01-02;2027-01-20", "2027-01-02 12:00", "next Sun 03 00:00 to Wed 20 00:00", "0s"},
	{"daily 0:00 24:00", "2027-01-02 12:00", "open never to never", "0s"},
	{"sun 02:00 03:00", "2027-03-28 00:00", "next Sun 04 02:00 to Sun 04 03:00", "1h0m0s"},
	{"sun 02:30 04:00", "2027-03-28 00:00", "next Sun 28 03:00 to Sun 28 04:00", "1h30m0s"},
	{"12-24", "2027-01-01 00:00", "next never to never", "0s"},
	{"sun 1:00 2:00;01-01..12-31", "2027-01-01 00:00", "next never to never", "1h0m0s"},
}

func TestSpans(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	show := func(when time.Time) string {
		if when.IsZero() {
			return "never"
		}
		return when.Format("Mon 02 15:04")
	}
	for _, test := range spanTests {
		w, now := window(t, berlin, test.window), at(t, test.at, berlin).UTC()
		state := "open "
		span, open := w.At(now)
		if !open {
			state = "next "
			span, _ = w.NextSpan(w.NextOpen(now))
			if w.NextOpen(now).IsZero() {
				span = Span{}
			}
		}
		if got := state + show(span.Open) + " to " + show(span.Close); got != test.want || w.Longest().String() != test.longest {
			t.Errorf("%s at %s: %s, longest %v; want %s, %s", test.window, test.at, got, w.Longest(), test.want, test.longest)
		}
	}
}

func TestAYearOfNights(t *testing.T) {
	for name, change := range map[string]time.Duration{"America/New_York": time.Hour, "Europe/Berlin": time.Hour, "Australia/Lord_Howe": 30 * time.Minute} {
		w := window(t, zone(t, name), "daily 22:00 05:00")
		lengths := map[time.Duration]int{}
		for open := w.NextOpen(at(t, "2027-01-01 12:00", w.Zone)); open.Year() == 2027; {
			span, _ := w.At(open)
			if span.Open.Format("15:04") != "22:00" || span.Close.Format("15:04") != "05:00" {
				t.Fatalf("in %s: %v", name, span)
			}
			lengths[span.Close.Sub(span.Open)-7*time.Hour]++
			open = w.NextOpen(span.Close)
		}
		if lengths[0] != 363 || lengths[change] != 1 || lengths[-change] != 1 {
			t.Errorf("in %s the nights differ from 7 hours by %v", name, lengths)
		}
	}
}

func TestAWindowClosesOnceInTheRepeatedHour(t *testing.T) {
	w := window(t, zone(t, "America/New_York"), "daily 22:00 01:30")
	span, _ := w.At(at(t, "2027-11-07 00:00", w.Zone))
	if _, open := w.At(span.Close.Add(45 * time.Minute)); open || span.Close.Format("15:04 MST") != "01:30 EDT" {
		t.Errorf("closes at %v, and is open at the second 01:15: %v", span.Close, open)
	}
}

func TestWrongWindows(t *testing.T) {
	for _, text := range []string{
		"m 1:00 2:00", "mon- 1:00 2:00", "1 1:00 2:00", "mon 22 2:00", "mon 24:01 2:00", "mon 1:60 2:00", "mon 13pm 2:00", "mon 22.00 2:00",
		"2027-02-29", "24-12", "01/02/2027", "2027-02-01..2027-01-01", "12-24..2027-12-26",
	} {
		if _, err := parseWindow(time.UTC, text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

// In UTC a window is open exactly when a plain reading of its hours says so,
// and in any zone its spans are whole: closed just before, and at the close.
func FuzzWindow(f *testing.F) {
	for _, test := range spanTests {
		f.Add(test.window, uint32(1_806_200_000))
	}
	lordHowe := zone(f, "Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, text string, unix uint32) {
		w, err := parseWindow(time.UTC, text)
		if err != nil {
			return
		}
		now, clock, want := time.Unix(int64(unix), 0).UTC(), Clock(unix%86400), false
		for _, h := range w.Hours {
			today, yesterday := h.Days.has(now.Weekday()), h.Days.has((now.Weekday()+6)%7)
			want = want || today && clock >= h.From && (clock < h.To || h.To <= h.From) || yesterday && h.To <= h.From && clock < h.To
		}
		if _, open := w.At(now); open != (want && !w.blackout(dayOf(now))) {
			t.Errorf("%q is open at %v: %v", text, now, open)
		}
		w.Zone = lordHowe
		span, _ := w.NextSpan(now)
		if span.Open.IsZero() || span.Close.IsZero() {
			return
		}
		_, before := w.At(span.Open.Add(-time.Second))
		_, after := w.At(span.Close)
		if before || after || !span.Close.After(now) {
			t.Errorf("%q at %v has the span %v", text, now, span)
		}
	})
}
