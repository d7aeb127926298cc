package chain

import (
	"strings"
	"testing"
	"time"
)

func setsOf(all []*Held) (sets []*Set) {
	for _, b := range all {
		sets = append(sets, &b.Set)
	}
	return sets
}

func TestSequence(t *testing.T) {
	gone := func(b *Held) { b.Family = "gone"; b.Finished = epoch.Add(-day) }
	for _, c := range []struct {
		name string
		all  []*Held
		days float64
		want string
	}{
		{"latest", weeks(nil), 0, "F3 L5"},
		{"a diff saves logs", weeks(nil), 11, "F2 D2 L4"},
		{"before the diff", weeks(nil), 9.5, "F2 L3 L4"},
		{"before a full, in the log that spans it", weeks(nil), 13, "F2 D2 L4 L5"},
		{"the end of a log", weeks(nil), 2, "F1 L1"},
		{"the end of a full, for which logs are exact", weeks(nil), 7, "F1 D1 L2 L3"},
		{"the end of a full, without logs", weeks(with{"L3": gone}), 7, "F2"},
		{"past a damaged full", weeks(with{"F3": damaged}), 0, "F2 D2 L4 L5"},
		{"a diff without its base is passed over", weeks(with{"F2": damaged}), 11, "F1 D1 L2 L3 L4"},
		{"logs follow a copy", weeks(with{"F3": copyOnly}), 0, "F3 L5"},
		{"a copy is no base", []*Held{full("F", 0, 1, copyOnly), diff("D", 1, 5, 1)}, 0, "of which there is no record"},
		{"a copy-only log is no link", weeks(nil, log("C", 8, 300, 450, copyOnly)), 8.5, "F2 L3"},
		{"but may end the sequence", weeks(nil, log("C", 17, 800, 850, copyOnly)), 0, "F3 L5 C"},
		{"an empty log", weeks(nil, log("E", 17, 800, 800)), 16.5, "F3 L5"},
		{"a fork", weeks(nil, log("B1", 18, 200, 240, forksAt220), log("B2", 19, 240, 260, onB)), 0, "F1 L1 B1 B2"},
		{"a fork inside a log", weeks(nil, log("B1", 18, 220, 240, forksAt220)), 0, "F1 L1 L2 B1"},
		{"the abandoned fork", weeks(nil, log("B1", 18, 200, 240, forksAt220)), 15, "F3 L5"},
		{"a gap", weeks(with{"L4": gone}), 13, "gap from LSN " + string(lsn(551))},
		{"a damaged log", weeks(with{"L4": damaged}), 11, "log backup of 2027-01-13T00:00:00Z is needed, but it is damaged"},
		{"a gap at the end is never passed over", weeks(nil, log("L7", 20, 900, 950)), 0, "the latest time that can be restored is 2027-01-17"},
		{"too early", weeks(nil), -1, "no full backup that finished by"},
		{"too late", weeks(nil), 30, "no log backup reaches"},
		{"nothing", nil, 0, "there is no backup"},
	} {
		var to time.Time
		if c.days != 0 {
			to = epoch.Add(time.Duration(c.days * float64(day)))
		}
		plan, err := Sequence(setsOf(c.all), Request{To: to})
		var ids []string
		for _, s := range plan.Steps {
			ids = append(ids, s.ID)
		}
		if got := strings.Join(ids, " "); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

// clock reads a time on the first day, such as 01:30:00-05:00. It is in UTC unless it names an offset.
func clock(text string) time.Time {
	if len(text) == len(time.TimeOnly) {
		text += "Z"
	}
	at, err := time.Parse(time.RFC3339, "2027-01-01T"+text)
	if err != nil {
		panic(err)
	}
	return at
}

func ran(from, to string) func(*Held) {
	return func(b *Held) { b.Started, b.Finished = clock(from), clock(to) }
}

func at(text string) func(*Held) { return ran(text, text) }

func noStart(b *Held) { b.Started = time.Time{} }
func noZone(b *Held)  { b.ZoneUnknown = true }

// describe marks a step that has STOPAT with +, or with ? if the restore may stop there. < is STOPBEFOREMARK.
func describe(plan Plan, err error) string {
	if err != nil {
		return err.Error()
	}
	text := ""
	for _, s := range plan.Steps {
		text += s.ID
		switch {
		case s.MayStop && s.StopAt:
			text += "?"
		case s.StopAt:
			text += "+"
		case s.StopBefore != "":
			text += "<"
		}
		text += " "
	}
	if plan.Unsure {
		return text + "may stop at " + plan.Reaches.Format("15:04:05Z07:00")
	}
	if plan.Exact {
		return text + "stops at " + plan.Reaches.Format("15:04:05Z07:00")
	}
	return text + "reaches " + plan.Reaches.Format("15:04:05Z07:00")
}

type timeCase struct {
	name string
	all  []*Held
	// to is empty for the latest. want is the whole of describe, or a part of the error.
	to, want string
}

// expectPlans takes the log backups whose names begin with K for bulk-logged ones.
func expectPlans(t *testing.T, cases []timeCase) {
	t.Helper()
	for _, c := range cases {
		sets, r := setsOf(c.all), Request{BulkLogged: map[*Set]bool{}}
		for _, s := range sets {
			r.BulkLogged[s] = strings.HasPrefix(s.ID, "K")
		}
		if c.to != "" {
			r.To = clock(c.to)
		}
		plan, err := Sequence(sets, r)
		if got := describe(plan, err); got != c.want && (err == nil || !strings.Contains(got, c.want)) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// hours has a full backup, and log backups that take ten minutes each.
func hours(changes ...func(*Held)) []*Held {
	all := []*Held{
		full("F", 0, 100, ran("00:00:00", "00:10:00")),
		log("L1", 0, 100, 200, ran("01:00:00", "01:10:00")),
		log("L2", 0, 200, 300, ran("02:00:00", "02:10:00")),
		log("L3", 0, 300, 400, ran("03:00:00", "03:10:00")),
	}
	for _, b := range all {
		for _, change := range changes {
			change(b)
		}
	}
	return all
}

func only(id string, change func(*Held)) func(*Held) {
	return func(b *Held) {
		if b.ID == id {
			change(b)
		}
	}
}

func TestNoPlanClaimsATimeThatItMayNotReach(t *testing.T) {
	bulk := only("L2", func(b *Held) { b.ID = "K2" })
	second := full("G", 0, 250, ran("01:20:00", "01:40:00"))
	empty := log("E", 0, 400, 400, ran("04:00:00", "04:10:00"))
	forked := log("B", 0, 200, 240, forksAt220, at("05:00:00"))
	inside := log("B", 0, 220, 240, forksAt220, at("05:00:00"))
	expectPlans(t, []timeCase{
		{"between logs", hours(), "01:30:00", "F L1+ L2? stops at 01:30:00Z"},
		{"as a log starts", hours(), "02:00:00", "F L1+ L2? stops at 02:00:00Z"},
		{"during a log", hours(), "02:05:00", "F L1+ L2? L3? stops at 02:05:00Z"},
		{"in the second in which it finished", hours(), "02:10:00", "F L1+ L2? L3? stops at 02:10:00Z"},
		{"in the second after", hours(), "02:10:01", "F L1+ L2+ L3? stops at 02:10:01Z"},
		{"during the last log", hours(), "03:05:00", "the latest time that can be restored is 2027-01-01T03:00:00Z"},
		{"during a log before a damaged one", hours(only("L3", damaged)), "02:05:00", "it is damaged"},
		{"the latest", hours(), "", "F L1 L2 L3 reaches 03:00:00Z"},
		{"the latest before a gap", hours(only("L3", damaged)), "", "the latest time that can be restored is 2027-01-01T02:00:00Z"},

		{"an empty log moves the latest on", append(hours(), empty), "", "F L1 L2 L3 reaches 04:00:00Z"},
		{"before an empty log", append(hours(), empty), "03:30:00", "F L1+ L2+ L3+ stops at 03:30:00Z"},
		{"during the log before an empty one", append(hours(), empty), "03:05:00", "F L1+ L2+ L3? stops at 03:05:00Z"},
		{"during an empty log", append(hours(), empty), "04:05:00", "no log backup reaches"},

		{"during a full", append(hours(), second), "01:30:00", "F L1+ L2? stops at 01:30:00Z"},
		{"after a full", append(hours(), second), "01:40:01", "G L2? stops at 01:40:01Z"},
		{"during the only full", hours(), "00:05:00", "no full backup that finished by"},
		{"a full alone", hours()[:1], "", "F reaches 00:00:00Z"},
		{"a full by its name", hours()[:1], "00:10:00", "F reaches 00:00:00Z"},

		{"past a bulk-logged log", hours(bulk), "02:30:00", "F L1+ K2 L3? stops at 02:30:00Z"},
		{"inside it", hours(bulk), "01:30:00", "cannot stop inside it"},
		{"while it ran", hours(bulk), "02:05:00", "cannot stop inside it"},
		{"all of it, by its name", hours(bulk), "02:10:00", "F L1 K2 reaches 02:00:00Z"},

		{"no starts: between logs", hours(noStart), "01:30:00", "F L1+ L2? L3? stops at 01:30:00Z"},
		{"no starts: before the first log", hours(noStart), "00:30:00", "F L1? L2? stops at 00:30:00Z"},
		{"no starts: before the last log", hours(noStart), "02:30:00", "the latest time that can be restored is 2027-01-01T02:10:00Z"},
		{"no starts: the latest", hours(noStart), "", "F L1 L2 L3 reaches 02:10:00Z"},
		{"no starts: one log", hours(noStart)[:2], "", "F L1 reaches 00:10:00Z"},
		{"no starts: a full after a log", append(hours(noStart), full("G", 0, 450, at("04:00:00"), noStart)), "", "G reaches 02:10:00Z"},

		{"a fork inside a log", append(hours(), inside), "04:00:00", "F L1+ L2< B? stops at 04:00:00Z"},
		{"while that log ran", append(hours()[:3], inside), "02:05:00", "which is sure to reach only 2027-01-01T02:00:00Z"},
		{"the end of an abandoned fork", append(hours(), forked), "03:05:00", "which is sure to reach only 2027-01-01T03:00:00Z"},
	})
}

// autumn has a log backup every 20 minutes while the clock goes back from 02:00 to 01:00.
func autumn(more ...*Held) []*Held {
	return append(more,
		full("F", 0, 100, at("00:00:00-04:00")),
		log("L1", 0, 100, 200, at("01:10:00-04:00")),
		log("L2", 0, 200, 300, at("01:30:00-04:00")),
		log("L3", 0, 300, 400, at("01:50:00-04:00")),
		log("L4", 0, 400, 500, at("01:10:00-05:00")),
		log("L5", 0, 500, 600, at("01:30:00-05:00")),
		log("L6", 0, 600, 700, at("01:50:00-05:00")),
	)
}

func TestStopsAcrossAChangeOfTheClock(t *testing.T) {
	// msdb puts the end of a backup in the zone of its start. This one ended at 01:45-05:00.
	across := full("G", 0, 650, ran("00:30:00-04:00", "01:45:00-04:00"))
	early := full("G", 0, 350, at("01:45:00-04:00"))
	otherClock := func(b *Held) { b.OtherClock = true }
	expectPlans(t, []timeCase{
		{"the hour's first pass", autumn(), "05:20:00", "F L1+ L2? stops at 01:20:00-04:00"},
		{"its second pass", autumn(), "06:20:00", "F L1 L2 L3 L4 L5? stops at 01:20:00-05:00"},
		{"later", autumn(), "06:40:00", "F L1 L2 L3 L4 L5+ L6? stops at 01:40:00-05:00"},
		{"just before the change", autumn(), "05:55:00", "between 2027-01-01T01:50:00-04:00 and 2027-01-01T01:10:00-05:00"},
		{"just after it", autumn(), "06:05:00", "clock changed its offset"},
		{"a full that ran across it", autumn(across), "06:40:00", "F L1 L2 L3 L4 L5+ L6? stops at 01:40:00-05:00"},
		{"and the time after that", autumn(across), "06:47:00", "G L6? stops at 01:47:00-05:00"},
		{"a full in the first pass, and nothing older", append(autumn()[3:], early), "06:20:00", "G L3 L4 L5? stops at 01:20:00-05:00"},
		{"a log that ran across it", hours(only("L2", ran("02:00:00", "01:10:00-01:00"))), "01:30:00", "clock changed its offset"},

		{"an unknown zone at the stop", hours(only("L2", noZone)), "01:30:00", "time zone during the log backup of 2027-01-01T02:10:00Z"},
		{"just before it", hours(only("L1", noZone)), "01:30:00", "is not known"},
		{"long before it", hours(only("L1", noZone)), "02:30:00", "F L1 L2 L3? stops at 02:30:00Z"},
		{"at the latest", hours(noZone), "", "F L1 L2 L3 reaches 02:00:00Z"},

		{"replicas in two zones", hours(only("L2", otherClock)), "02:30:00", "primary's time zone"},
	})
}

func TestStopsInTheLogsOfASecondary(t *testing.T) {
	lags := func(b *Held) { b.Lags = b.Type == Log }
	holds := func(id, text string) func(*Held) { return only(id, func(b *Held) { b.Holds = clock(text) }) }
	expectPlans(t, []timeCase{
		{"it had caught up", hours(lags, holds("L1", "00:59:00")), "00:30:00", "F L1? stops at 00:30:00Z"},
		{"it had not", hours(lags, holds("L1", "00:20:00"), holds("L2", "00:25:00"), holds("L3", "00:40:00")), "00:30:00",
			"F L1? L2? L3? stops at 00:30:00Z"},
		{"its lag is not known", hours(lags), "00:30:00", "F L1? L2? may stop at 00:30:00Z"},
		{"the primary took the next", hours(only("L1", lags)), "00:30:00", "F L1? L2? stops at 00:30:00Z"},
		{"the next is damaged", hours(lags, only("L2", damaged)), "00:30:00", "F L1? may stop at 00:30:00Z"},
		{"the latest", hours(lags, holds("L2", "01:45:00")), "", "F L1 L2 L3 reaches 01:45:00Z"},
		{"the latest, of unknown lag", hours(lags), "", "F L1 L2 L3 reaches 00:00:00Z"},
	})
}
