package chain

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

// nth is a backup of the nth quarter of an hour, whose LSNs count from 10n.
func nth(kind Type, n, first, last int) *Held {
	at := epoch.Add(time.Duration(n) * 15 * time.Minute)
	lsn := func(offset int) LSN { return LSN(strconv.Itoa(10*n + offset)) }
	return &Held{Recorded: at, Starts: kind == Full, Set: Set{Type: kind, First: lsn(first), Last: lsn(last), Checkpoint: lsn(first),
		Family: "family", FirstFork: "a", LastFork: "a", Started: at, Finished: at}}
}

// afterAGap is a full backup and so many log backups, of which the tenth is lost.
func afterAGap(logs int) []*Set {
	all := []*Held{nth(Full, 1, 1, 2)}
	for n := 1; n <= logs; n++ {
		if n != 10 {
			all = append(all, nth(Log, n, 0, 10))
		}
	}
	return setsOf(all)
}

func TestEachBackupIsLookedAtOnce(t *testing.T) {
	const count = 2000
	lostFulls, copies := afterAGap(count), afterAGap(count)
	for n := 20; n < count; n += 2 {
		lostFulls = append(lostFulls, &nth(Full, n, 1, 2).Set)
		copied := nth(Log, count+1, 0, n)
		copied.CopyOnly = true
		copies = append(copies, &copied.Set)
	}
	for name, c := range map[string]struct {
		sets []*Set
		to   time.Time
		want string
	}{
		"a gap":                      {afterAGap(count), time.Time{}, "the latest time that can be restored is 2027-01-01T02:15:00Z"},
		"full backups without files": {lostFulls, time.Time{}, "its file is missing"},
		"copy-only logs after a gap": {copies, copies[len(copies)-1].Started, "has a gap"},
	} {
		looks := 0
		_, err := Sequence(c.sets, Request{To: c.to, Inspect: func(s *Set) {
			looks++
			if s.Type == Full && s != c.sets[0] {
				s.Unusable = "its file is missing"
			}
		}})
		if err == nil || !strings.Contains(err.Error(), c.want) || looks < count/2 || looks > len(c.sets) {
			t.Errorf("%s: %d looks at %d backups, and %v", name, looks, len(c.sets), err)
		}
	}
}

// At this size, a scan of the history for each backup outlasts the timeout of go test.
func TestNoLookUpScansTheHistory(t *testing.T) {
	const count = 160_000
	all := []*Held{nth(Full, 1, 1, 2), nth(Full, 2, 1, 2)}
	for n := 3; n < count; n++ {
		// Each of these leads nowhere: a differential has no base, and a log branches off in a gap.
		base, diff, log := nth(Full, n, 1, 2), nth(Diff, n, 3, 4), nth(Log, n, 6, 8)
		base.Unusable, diff.Base = "it is damaged", base.Checkpoint
		log.LastFork, log.ForkPoint = "b", log.First
		all = append(all, base, diff, log)
	}
	_, err := Sequence(setsOf(all), Request{})
	if err == nil || !strings.HasSuffix(err.Error(), "the latest time that can be restored is 2027-01-01T00:30:00Z") {
		t.Error(err)
	}
	if expired := Expired(all, Policy{Chains: 1}, Present{}); len(expired) != 1 || expired[0] != all[0] {
		t.Errorf("%d backups expired, want the first", len(expired))
	}
}

func BenchmarkSequenceWithAGap(b *testing.B) {
	sets := afterAGap(30_000)
	for b.Loop() {
		if _, err := Sequence(sets, Request{}); err == nil {
			b.Fatal("the gap was not found")
		}
	}
}
