package calendar

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
)

const layout = "2006-01-02 15:04"

var testZones = []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"}

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	var z Zone
	if err := z.UnmarshalText([]byte(name)); err != nil {
		t.Fatal(err)
	}
	return z.Location
}

func at(t testing.TB, text string, zone *time.Location) time.Time {
	t.Helper()
	when, err := time.ParseInLocation(layout, text, zone)
	if err != nil {
		t.Fatal(err)
	}
	return when
}

func schedule(t testing.TB, zone *time.Location, lines ...string) *Schedule {
	t.Helper()
	s := &Schedule{Zone: zone, Rules: make([]Rule, len(lines))}
	for i, line := range lines {
		if err := s.Rules[i].UnmarshalText([]byte(line)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func starts(s *Schedule, after time.Time, count int, layout string) string {
	var texts []string
	for range count {
		after = s.Next(after)
		texts = append(texts, after.Format(layout))
	}
	return strings.Join(texts, ", ")
}

// forms gives three starts after noon on Friday 1 January 2027.
var forms = map[string]string{
	"0 22 * * 1-5":                     "01-01 22:00, 01-04 22:00, 01-05 22:00",
	"0 2 * * 7":                        "01-03 02:00, 01-10 02:00, 01-17 02:00",
	"0 2 ? * SAT-SUN":                  "01-02 02:00, 01-03 02:00, 01-09 02:00",
	"0 2 * * 6-7":                      "01-02 02:00, 01-03 02:00, 01-09 02:00",
	"0 2 * * Monday,thursday":          "01-04 02:00, 01-07 02:00, 01-11 02:00",
	"@weekly":                          "01-03 00:00, 01-10 00:00, 01-17 00:00",
	"0 2 * * sun#1":                    "01-03 02:00, 02-07 02:00, 03-07 02:00",
	"First Sunday of the month at 2am": "01-03 02:00, 02-07 02:00, 03-07 02:00",
	"0 2 * * 0#2,0#4":                  "01-10 02:00, 01-24 02:00, 02-14 02:00",
	"0 2 * * fri#L":                    "01-29 02:00, 02-26 02:00, 03-26 02:00",
	"0 2 * * 5L":                       "01-29 02:00, 02-26 02:00, 03-26 02:00",
	"0 2 L * *":                        "01-31 02:00, 02-28 02:00, 03-31 02:00",
	"last day of each month at 02:00":  "01-31 02:00, 02-28 02:00, 03-31 02:00",
	"0 2 LW * *":                       "01-29 02:00, 02-26 02:00, 03-31 02:00",
	"0 2 * * mon-fri#2":                "01-04 02:00, 02-02 02:00, 03-02 02:00",
	"0 2 * 1/3 sat-sun#1":              "01-02 02:00, 04-03 02:00, 07-03 02:00",
	"0 2 1,15 * mon":                   "01-04 02:00, 01-11 02:00, 01-15 02:00",
	"0 2 * * sun every 2 weeks from 2026-12-27": "01-10 02:00, 01-24 02:00, 02-07 02:00",
	"0 2 * * * every 3 days from 2027-01-30":    "01-30 02:00, 02-02 02:00, 02-05 02:00",
	"@every 7h":                                 "01-01 14:00, 01-01 21:00, 01-02 00:00",
	"@every 45m from 11:00 to 13:15 on mon-fri": "01-01 12:30, 01-01 13:15, 01-04 11:00",
	"0 2 * * mon;30 1 * * sat,mon":              "01-02 01:30, 01-04 01:30, 01-04 02:00",
}

func TestForms(t *testing.T) {
	for text, want := range forms {
		s := schedule(t, time.UTC, strings.Split(text, ";")...)
		if got := starts(s, at(t, "2027-01-01 12:00", time.UTC), 3, "01-02 15:04"); got != want {
			t.Errorf("%s starts at %s, want %s", text, got, want)
		}
	}
	if got := starts(schedule(t, time.UTC, "0 0 * feb sun#5"), at(t, "2027-01-01 12:00", time.UTC), 2, time.DateOnly); got != "2032-02-29, 2060-02-29" {
		t.Errorf("fifth Sundays in February: %s", got)
	}
}

func TestWrongRules(t *testing.T) {
	for text, want := range map[string]string{
		"": "five fields", "0 0 2 * * *": "five fields", "@reboot": "five fields", "daily": "five fields",
		"TZ=0": "timezone key", "CRON_TZ=UTC 0 2 * * *": "timezone key",
		"0 0 30 2 *": "can never fire", "0 2 * * sun every 7 days from 2027-01-04": "can never fire",
		"*/90 * * * *": "@every 90m", "0 24 * * *": "as the hour", "0 22-4 * * *": "rising ranges", "*/0 * * * *": "as the minute",
		"0 2 * * 8": "day of the week", "0 2 * * sun#6": "day of the week", "0 2 15W * *": "day of the month", "0 2 1, * *": "day of the month",
		"@every 0s": "from 1s to 24h", "@every 2d": "every 3 days from", "@every 5": "with a unit",
		"@every 1h from 22:00 to 04:00": "two schedules", "0 2 * * 0 every 2 weeks": "counted from",
		"first funday of the month at 02:00": "not a day", "last day of the month at 24:00": "as 00:00",
	} {
		if err := new(Rule).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestDailyRunsOnceEachDayOfAYear(t *testing.T) {
	for _, name := range testZones {
		z := zone(t, name)
		for _, minutes := range []int{0, 60, 90, 105, 120, 135, 150, 180, 23*60 + 30} {
			s := schedule(t, z, fmt.Sprintf("%d %d * * *", minutes%60, minutes/60))
			start, moved := at(t, "2027-01-01 00:00", z).Add(-time.Second), 0
			for d := range 365 {
				start = s.Next(start)
				if start.YearDay() != d+1 {
					t.Fatalf("%s in %s: start %d is on %v", s, name, d+1, start)
				}
				if start.Hour()*60+start.Minute() != minutes {
					moved++
					if jump, _ := start.ZoneBounds(); !jump.Equal(start) || moved > 1 {
						t.Errorf("%s in %s starts at %v", s, name, start)
					}
				}
			}
		}
	}
}

func TestFrequentRulesKeepTheirIntervalAllYear(t *testing.T) {
	for _, name := range testZones {
		s := schedule(t, zone(t, name), "*/15 * * * *")
		for start := at(t, "2027-01-01 00:00", s.Zone); start.Year() == 2027; start = start.Add(15 * time.Minute) {
			if next := s.Next(start); next.Sub(start) != 15*time.Minute {
				t.Fatalf("in %s, %v is followed by %v", name, start, next)
			}
		}
	}
}

func TestClockChangeNights(t *testing.T) {
	for _, test := range []struct{ zone, rule, after, want string }{
		{"America/New_York", "30 2 * * sun", "2027-03-14 00:00", "14 03:00 -0400, 21 02:30 -0400"},
		{"America/New_York", "0,30 2,3 * * *", "2027-03-14 00:00", "14 03:00 -0400, 14 03:30 -0400"},
		{"America/New_York", "30 1,13 * * *", "2027-11-07 00:00", "07 01:30 -0400, 07 13:30 -0500"},
		{"Europe/Berlin", "@hourly", "2027-10-31 01:30", "31 02:00 +0200, 31 02:00 +0100"},
		{"Australia/Lord_Howe", "15 2 * * *", "2027-10-03 00:00", "03 02:30 +1100, 04 02:15 +1100"},
		{"Australia/Lord_Howe", "45 1 * * *", "2027-04-04 00:00", "04 01:45 +1100, 05 01:45 +1030"},
	} {
		s := schedule(t, zone(t, test.zone), test.rule)
		if got := starts(s, at(t, test.after, s.Zone).UTC(), 2, "02 15:04 -0700"); got != test.want {
			t.Errorf("%s in %s starts at %s, want %s", test.rule, test.zone, got, test.want)
		}
	}
}

func TestCheckInside(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	night := window(t, berlin, "mon-fri 22:00 05:00")
	for rule, inside := range map[string]bool{
		"0 22 * * *": true, "59 4 * * sat": true, "0 * * * *": true, "0 23 1 * *": true,
		"0 5 * * *": false, "59 21 * * *": false, "0 23 * * sat,sun": false, "0 2 * * mon#1": false,
	} {
		if err := schedule(t, berlin, rule).CheckInside(night, at(t, "2027-01-01 12:00", berlin)); (err == nil) != inside {
			t.Errorf("%s: %v", rule, err)
		}
	}
	err := schedule(t, time.UTC, "0 12 * * *").CheckInside(night, at(t, "2027-01-02 12:00", berlin))
	if want := "next fires on Sat 2027-01-02 12:00 UTC, and the window opens on Mon 2027-01-04 22:00 CET"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// A rule that is accepted always has a later start, and in UTC a plain cron
// line has the one that the cron library finds.
func FuzzRule(f *testing.F) {
	for text := range forms {
		f.Add(text, uint32(1_800_000_000))
	}
	lordHowe := zone(f, "Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, text string, unix uint32) {
		var r Rule
		if r.UnmarshalText([]byte(text)) != nil {
			return
		}
		after := time.Unix(int64(unix), 0).UTC()
		if next := r.next(after, lordHowe); !next.After(after) && r.period.every == 0 {
			t.Errorf("%q after %v starts at %v", text, after, next)
		}
		if strings.Contains(text, "every") || r.Warning != "" {
			return
		}
		if model, err := cron.ParseStandard(text); err == nil && !model.Next(after).IsZero() {
			if got, want := r.next(after, time.UTC), model.Next(after); !got.Equal(want) {
				t.Errorf("%q after %v starts at %v, want %v", text, after, got, want)
			}
		}
	})
}
