package daemon

import (
	"fmt"
	"testing"
	"time"

	"github.com/maintd/maintd/state/history"
)

const (
	night   = `windows: {night: {from: "22:00", to: "05:00"}, weekend: {days: weekends}}` + "\n"
	nightly = night + `jobs: {stats: {<<: *stats, schedule: "0 22 * * *", window: night}}`
	daily   = `jobs: {stats: {<<: *stats, schedule: "0 22 * * *"}}`
)

func TestAYearOfSchedules(t *testing.T) {
	// In each zone one of these times is skipped in spring, and one is repeated in autumn.
	clocks := []string{"01:45", "02:15", "22:00"}
	springs := map[string]string{
		"America/New_York": "2027-03-14 03:00", "Europe/Berlin": "2027-03-28 03:00", "Australia/Lord_Howe": "2027-10-03 02:30",
	}
	yaml := "jobs:\n"
	for zone := range springs {
		for _, clock := range clocks {
			yaml += fmt.Sprintf("  %s-%s: {<<: *stats, timezone: %s, schedule: %s %[2]s * * *}\n", zone[:2], clock[:2], zone, clock[3:])
		}
		yaml += fmt.Sprintf("  %s-monthly: {<<: *stats, timezone: %s, schedule: first sunday of the month at 02:00}\n", zone[:2], zone)
	}
	inWorld(t, "1 00:00", yaml, func(w *world) {
		time.Sleep(368 * day)
		w.stop()
		for zoneName, spring := range springs {
			zone, _ := time.LoadLocation(zoneName)
			starts := map[string][]time.Time{}
			for _, run := range w.runs {
				starts[run.Job] = append(starts[run.Job], run.Started.In(zone))
			}
			for _, clock := range clocks {
				got := starts[zoneName[:2]+"-"+clock[:2]]
				if len(got) != 368 {
					t.Fatalf("%s at %s: %d runs in 368 days", zoneName, clock, len(got))
				}
				for i, start := range got {
					want := got[0].AddDate(0, 0, i).Format("2006-01-02 ") + clock
					if clock == "02:15" && want[:10] == spring[:10] {
						want = spring
					}
					if start.Format("2006-01-02 15:04:05") != want+":00" {
						t.Errorf("%s: a run at %v, want %s", zoneName, start, want)
					}
				}
			}
			monthly := starts[zoneName[:2]+"-monthly"]
			if len(monthly) != 13 {
				t.Errorf("%s: monthly runs at %v", zoneName, monthly)
			}
			for i, start := range monthly {
				if start.Weekday() != time.Sunday || start.Day() > 7 || int(start.Month()) != i%12+1 || start.Hour() != 2 {
					t.Errorf("%s: monthly run %d at %v", zoneName, i, start)
				}
			}
		}
		w.wantEvents()
	})
}

func TestStartsOutsideTheWindowWaitAndCollapse(t *testing.T) {
	inWorld(t, "4 06:00", night+`jobs: {stats: {<<: *stats, schedule: "0 3,9,15 * * *", window: night}}`, func(w *world) {
		w.until("4 16:00")
		w.downUntil("4 17:00")
		w.until("5 08:00")
		w.wantRuns("4 22:00 stats schedule", "5 03:00 stats schedule")
		w.wantEvents()
	})
}

func TestANewJobMakesNothingUp(t *testing.T) {
	inWorld(t, "4 23:00", nightly, func(w *world) {
		w.downUntil("4 23:30")
		w.until("5 23:00")
		w.wantRuns("5 22:00 stats schedule")
	})
}

func TestAChangedOrReturningScheduleMakesNothingUp(t *testing.T) {
	inWorld(t, "4 08:00", daily, func(w *world) {
		w.load(`jobs: {stats: {<<: *stats, schedule: "0 9 * * *"}}`)
		w.downUntil("4 12:00")
		w.load(`jobs: {stats: {<<: *stats, schedule: "0 9 * * *", enabled: false}}`)
		w.downUntil("4 13:00")
		w.load(`jobs: {stats: {<<: *stats, schedule: "0 9 * * *"}}`)
		w.downUntil("5 12:00")
		w.until("6 10:00")
		w.wantRuns("6 09:00 stats schedule")
	})
}

func TestStartsMissedWhileDown(t *testing.T) {
	const limited = `jobs: {stats: {<<: *stats, schedule: "0 22 * * *", time_limit: 3h}}`
	for _, c := range []struct {
		name, yaml, back string
		runs, events     []string
	}{
		{"window still open", nightly, "5 04:00", []string{"5 04:00 stats schedule"}, nil},
		{"window closed", nightly, "5 05:00", nil, []string{"missed: stats on a missed a start[a, due Mon 2027-01-04 22:00 UTC: window night had closed"}},
		{"three nights later", nightly, "7 23:00", []string{"7 23:00 stats schedule"}, []string{"due Mon 2027-01-04"}},
		{"no window", daily, "9 12:00", []string{"9 12:00 stats schedule"}, nil},
		{"within the time limit", limited, "5 00:30", []string{"5 00:30 stats schedule"}, nil},
		{"past the time limit", limited, "5 01:00", nil, []string{"its time limit had passed"}},
		{"a fleet", night + `jobs: {stats: {<<: *stats, server: all, schedule: "0 22 * * *", window: night}}`, "5 12:00", nil, []string{"stats missed 2 starts"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, "4 21:00", c.yaml, func(w *world) {
				w.downUntil(c.back)
				time.Sleep(time.Minute)
				w.stop()
				w.start() // neither is done twice
				w.wantRuns(c.runs...)
				w.wantEvents(c.events...)
				if c.yaml == limited && c.runs != nil && !w.runs[0].WindowClose.Equal(january("5 01:00")) {
					t.Errorf("the late run may go on until %v", w.runs[0].WindowClose)
				}
			})
		})
	}
}

func TestAnInterruptedRun(t *testing.T) {
	for _, c := range []struct{ name, yaml, back, next string }{
		{"inside its window", nightly, "5 04:00", "5 04:00 stats resume"},
		{"outside its window", nightly, "5 06:00", ""},
		{"in the next window", nightly, "5 23:00", "5 23:00 stats schedule"},
		{"in a later opening with no start", night + `jobs: {stats: {<<: *stats, schedule: "0 22 * * mon", window: night}}`, "5 23:00", ""},
		{"with no window", daily, "5 21:00", "5 21:00 stats resume"},
		{"with no window, past the next start", daily, "5 22:30", "5 22:30 stats schedule"},
		{"past its time limit", `jobs: {stats: {<<: *stats, schedule: "0 22 * * *", time_limit: 3h}}`, "5 02:00", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, "4 21:00", c.yaml, func(w *world) {
				w.takes("stats", 2*time.Hour)
				w.until("4 23:00")
				w.downUntil(c.back)
				want := []string{"4 22:00 stats schedule"}
				if c.next != "" {
					want = append(want, c.next)
				}
				w.wantRuns(want...)
				w.wantEvents()
			})
		})
	}
}

func TestAbortedAndManualRunsNeverRestart(t *testing.T) {
	for name, change := range map[string]func(*history.Run){
		"aborted": func(run *history.Run) { run.Outcome = history.RunAborted },
		"manual":  func(run *history.Run) { run.Trigger = "manual" },
	} {
		inWorld(t, "4 21:00", nightly, func(w *world) {
			w.takes("stats", 2*time.Hour)
			w.until("4 23:00")
			w.stop()
			change(&w.runs[0])
			if w.start(); len(w.runs) != 1 {
				t.Errorf("the %s run was carried on", name)
			}
		})
	}
}

func TestDyingBeforeAStartIsSavedDoesNotRepeatIt(t *testing.T) {
	inWorld(t, "4 21:00", nightly, func(w *world) {
		w.with(func() { w.dying = true })
		w.until("4 22:05")
		w.downUntil("4 22:10")
		w.wantRuns("4 22:00 stats schedule")
	})
}

func TestAJobNeverOverlapsItselfOnOneServer(t *testing.T) {
	inWorld(t, "4 00:30", `jobs: {stats: {<<: *stats, server: all, schedule: "@hourly"}}`, func(w *world) {
		w.takes("stats", 150*time.Minute)
		w.until("4 04:30")
		w.wantRuns("4 01:00 stats schedule", "4 04:00 stats schedule",
			"4 01:00 stats@b schedule", "4 02:00 stats@b schedule", "4 03:00 stats@b schedule", "4 04:00 stats@b schedule")
		w.wantEvents("a, due Mon 2027-01-04 02:00 UTC: already running")
	})
}

func TestClockSteps(t *testing.T) {
	const quarterly = `jobs: {stats: {<<: *stats, schedule: "*/15 * * * *"}}`
	for _, c := range []struct {
		name, yaml, from, at, to, until string
		runs, events                    []string
	}{
		{"forward over a start", nightly, "4 12:00", "4 13:00", "4 23:00", "5 06:00", []string{"4 23:01"}, nil},
		{"forward over a window", nightly, "4 12:00", "4 13:00", "5 12:00", "5 23:00", []string{"5 22:00"}, []string{"had closed"}},
		{"forward to before a start", nightly, "4 12:00", "4 13:00", "4 21:30", "4 23:00", []string{"4 22:00"}, nil},
		{"back before a start", nightly, "4 21:00", "4 21:59", "4 18:00", "4 23:00", []string{"4 22:00"}, nil},
		{"back over a start", nightly, "4 21:00", "4 22:30", "4 15:00", "5 23:00", []string{"4 22:00", "5 22:00"}, nil},
		{"back by weeks", nightly, "25 21:00", "25 23:00", "4 12:00", "4 23:00", []string{"25 22:00", "4 22:00"}, nil},
		{"back by less than an interval", quarterly, "4 11:50", "4 12:02", "4 11:55", "4 12:20", []string{"4 12:00", "4 12:15"}, nil},
		{"back by several intervals", quarterly, "4 11:50", "4 12:02", "4 11:02", "4 11:31", []string{"4 12:00", "4 11:15", "4 11:30"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, c.from, c.yaml, func(w *world) {
				w.until(c.at)
				w.setClock(c.to)
				w.until(c.until)
				for i := range c.runs {
					c.runs[i] += " stats schedule"
				}
				w.wantRuns(c.runs...)
				w.wantEvents(c.events...)
			})
		})
	}
}

func TestUpcomingIsWhatTheDaemonThenDoes(t *testing.T) {
	const yaml = `
windows: {night: {days: mon-fri, from: "22:00", to: "05:00", blackout: 2027-01-06}}
jobs: {stats: {<<: *stats, schedule: "0 1,12 * * *", window: night}}`
	inWorld(t, "4 06:00", yaml, func(w *world) {
		w.until("4 13:00")
		outlooks, err := Upcoming(w.jobs, w, w.Now(), 8)
		if err != nil {
			t.Fatal(err)
		}
		starts := outlooks[0].Starts
		if first := starts[0]; !first.Due.Equal(january("4 12:00")) || !first.At.Equal(january("4 22:00")) || !first.Until.Equal(january("5 05:00")) {
			t.Errorf("the start that waits is shown as %+v", first)
		}
		var want []string
		for _, start := range starts {
			want = append(want, start.At.Format("2 15:04")+" stats schedule")
		}
		w.until(starts[7].At.Format("2 15:04"))
		w.wantRuns(want...)
	})
}
