package chain

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// lsn is above 2^64, and has one digit more from 500 on.
func lsn(n int) LSN {
	if n < 500 {
		return LSN(fmt.Sprintf("99999999999999999999%03d", n+500))
	}
	return LSN(fmt.Sprintf("100000000000000000000%03d", n-500))
}

func held(id string, kind Type, days float64, first, last int, changes ...func(*Held)) *Held {
	at := epoch.Add(time.Duration(days * float64(day)))
	b := &Held{Recorded: at, Starts: kind == Full, Set: Set{ID: id, Type: kind, First: lsn(first), Last: lsn(last),
		Family: "family", FirstFork: "a", LastFork: "a", Started: at, Finished: at}}
	for _, change := range changes {
		change(b)
	}
	return b
}

func full(id string, days float64, at int, changes ...func(*Held)) *Held {
	b := held(id, Full, days, at, at+1, changes...)
	b.Checkpoint = b.First
	return b
}

func diff(id string, days float64, at, base int, changes ...func(*Held)) *Held {
	b := held(id, Diff, days, at, at+1, changes...)
	b.Base = lsn(base)
	return b
}

func log(id string, days float64, first, last int, changes ...func(*Held)) *Held {
	return held(id, Log, days, first, last, changes...)
}

func copyOnly(b *Held)  { b.CopyOnly = true }
func foreign(b *Held)   { b.Recorded, b.Starts = time.Time{}, false }
func untrusted(b *Held) { b.Starts = false }
func pinned(b *Held)    { b.Pinned = true }
func damaged(b *Held)   { b.Unusable = "it is damaged" }
func onB(b *Held)       { b.FirstFork, b.LastFork = "b", "b" }
func stranger(b *Held)  { b.Family, b.FirstFork, b.LastFork = "other", "x", "x" }

func forksAt220(b *Held) { b.LastFork, b.ForkPoint = "b", lsn(220) }

// weeks is three weekly chains, with changes to the backups named.
func weeks(changes map[string]func(*Held), more ...*Held) []*Held {
	all := []*Held{
		full("F1", 0, 100), log("L1", 2, 100, 200), diff("D1", 3, 250, 100), log("L2", 5, 200, 300),
		full("F2", 7, 400), log("L3", 9, 300, 500), diff("D2", 10, 550, 400), log("L4", 12, 500, 600),
		full("F3", 14, 700), log("L5", 16, 600, 800),
	}
	for _, b := range all {
		if change := changes[b.ID]; change != nil {
			change(b)
		}
	}
	return append(all, more...)
}

type with = map[string]func(*Held)

func TestExpired(t *testing.T) {
	week := Policy{Keep: 7 * day}
	today := epoch.Add(17 * day)
	now := Present{Local: today, Server: today, Fork: Fork{"family", "a"}}
	forked := Present{Local: today, Server: today, Fork: Fork{"family", "b"}}
	later := Present{Local: today.Add(100 * day), Server: today.Add(100 * day), Fork: now.Fork}
	clockWas := func(off time.Duration) func(*Held) {
		return func(b *Held) { b.Recorded, b.Finished = b.Recorded.Add(off), b.Finished.Add(off) }
	}
	misplaced := weeks(nil, full("G", -5, 230, onB), log("B1", 8, 230, 240, onB), log("B2", 12, 240, 250, onB, foreign))
	for _, c := range []struct {
		name   string
		all    []*Held
		policy Policy
		now    Present
		want   string
	}{
		{"no policy", weeks(nil), Policy{}, later, ""},
		{"the chain that the period starts in stays", weeks(nil), week, now, "F1 L1 D1 L2"},
		{"a period before the second chain", weeks(nil), Policy{Keep: 11 * day}, now, ""},
		{"by count", weeks(nil), Policy{Chains: 1}, now, "F1 L1 D1 L2 F2 L3 D2 L4"},
		{"too few chains", weeks(nil), Policy{Chains: 4}, now, ""},
		{"count reaches further", weeks(nil), Policy{Keep: day, Chains: 2}, now, "F1 L1 D1 L2"},
		{"age reaches further", weeks(nil), Policy{Keep: 7 * day, Chains: 1}, now, "F1 L1 D1 L2"},
		{"the last chain stays for ever", weeks(nil), week, later, "F1 L1 D1 L2 F2 L3 D2 L4"},
		{"an unverified full replaces nothing", weeks(with{"F2": untrusted}), week, now, ""},
		{"nor a damaged one", weeks(with{"F2": damaged}), week, now, ""},
		{"nor another tool's", weeks(with{"F2": foreign}), week, now, ""},
		{"another tool's is not deleted", weeks(with{"L1": foreign}), week, now, "F1 D1 L2"},
		{"a pinned log keeps what leads to it", weeks(with{"L2": pinned}), Policy{Chains: 1}, now, "F2 L3 D2 L4"},
		{"a diff after a copy keeps its base", weeks(with{"F3": copyOnly}, diff("D3", 16.5, 850, 400, foreign)), Policy{Chains: 1}, now, "F1 L1 D1 L2 L3 D2 L4"},
		{"so does the next diff", weeks(with{"F3": copyOnly}), Policy{Chains: 1},
			Present{Fork: now.Fork, Next: []Set{diff("", 0, 0, 400).Set}}, "F1 L1 D1 L2 L3 D2 L4"},
		{"maintd's clock is ahead", weeks(nil), week, Present{Local: later.Local, Server: today, Fork: now.Fork}, "F1 L1 D1 L2"},
		{"the server's clock is ahead", weeks(nil), week, Present{Local: today, Server: later.Server, Fork: now.Fork}, "F1 L1 D1 L2"},
		{"both clocks were behind", weeks(with{"F3": clockWas(-30 * day)}), week, now, "F1 L1 D1 L2"},
		{"both clocks were ahead", weeks(with{"L1": clockWas(300 * day)}), week, now, "F1 L1 D1 L2"},
		{"a fork keeps the old chain that it grew from", weeks(nil, log("B1", 16.5, 200, 290, forksAt220)), week, forked, "D1 L2"},
		{"a fork that began inside a log", weeks(nil, log("B1", 16.5, 220, 240, forksAt220)), Policy{Chains: 1}, forked, "F2 L3 D2 L4"},
		{"another tool's recent log, on a fork that a wrong clock put first", misplaced, week, now, "F1 L1 D1 L2"},
		{"an earlier database of the name goes by age, not LSN", append(weeks(nil), full("X", -9, 900, stranger)), week, now, "X F1 L1 D1 L2"},
		{"a database restored from another, with lower LSNs", weeks(nil, full("X", 16.5, 1, stranger)), week,
			Present{Local: today, Server: today, Fork: Fork{"other", "x"}}, "F1 L1 D1 L2"},
	} {
		var ids []string
		for _, b := range Expired(c.all, c.policy, c.now) {
			ids = append(ids, b.ID)
		}
		if got := strings.Join(ids, " "); got != c.want {
			t.Errorf("%s: expired %q, want %q", c.name, got, c.want)
		}
	}
}

func TestLSNScan(t *testing.T) {
	var a, b LSN
	if a.Scan([]byte("0018446744073709551616")) != nil || b.Scan([]byte("9999")) != nil || a != "18446744073709551616" || !b.Before(a) || !a.Before(End) {
		t.Errorf("read %s and %s", a, b)
	}
	if a.Scan(nil) != nil || a != "" || a.Scan(1.8e19) == nil || a.Scan([]byte("1e19")) == nil {
		t.Error("NULL must be empty, and anything inexact refused")
	}
}

// A year of log backups every 15 minutes, with a full one each day.
func BenchmarkExpired(b *testing.B) {
	var all []*Held
	for i := range 365 * 96 {
		next := log("", float64(i+1)/96, 0, 0)
		next.First, next.Last = LSN(fmt.Sprint(10*i+10)), LSN(fmt.Sprint(10*i+20))
		if all = append(all, next); i%96 == 0 {
			daily := full("", float64(i)/96, 0)
			daily.First, daily.Last = LSN(fmt.Sprint(10*i+11)), LSN(fmt.Sprint(10*i+12))
			all = append(all, daily)
		}
	}
	now := epoch.Add(365 * day)
	for b.Loop() {
		Expired(all, Policy{Keep: 360 * day}, Present{Local: now, Server: now})
	}
}
