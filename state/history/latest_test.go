package history_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

func TestLatestAndSeriesAgreeWithAPlainSearch(t *testing.T) {
	store, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	log := history.New(store)
	if runs, err := log.Latest(""); err != nil || len(runs) > 0 {
		t.Fatalf("an empty history has %v, %v", runs, err)
	}

	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	runs := make([]history.Run, 400)
	err = store.Write(func(tx *state.Tx) error {
		for i := range runs {
			r := &runs[i]
			*r = history.Run{Job: pick("a", "b", "c"), Server: pick("x", "y", "z"), Part: pick("", "", "night"), Trigger: pick("manual", "retry", "schedule"), Started: time.Now()}
			if err := history.BeginRun(tx, r); err != nil {
				return err
			}
			r.Outcome = history.RunOutcome(pick("succeeded", "failed", "running"))
			if err := history.SaveRun(tx, *r); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	key := func(r history.Run) [3]string { return [3]string{r.Job, r.Server, r.Part} }

	for _, outcome := range []history.RunOutcome{"", history.Succeeded} {
		want := map[[3]string]int64{}
		for _, r := range runs {
			if r.Trigger != "retry" && (outcome == "" || r.Outcome == outcome) {
				want[key(r)] = r.ID
			}
		}
		latest, err := log.Latest(outcome)
		if err != nil || len(latest) != len(want) {
			t.Fatalf("Latest(%q) has %d runs, want %d: %v", outcome, len(latest), len(want), err)
		}
		for _, r := range latest {
			if r.ID != want[key(r)] {
				t.Errorf("Latest(%q) has run %d for %v, want %d", outcome, r.ID, key(r), want[key(r)])
			}
		}
	}

	last := runs[300]
	want := slices.DeleteFunc(runs[:301], func(r history.Run) bool { return key(r) != key(last) || r.Trigger == "retry" && r.ID != last.ID })
	series, err := log.Series(last, 4)
	if err != nil || !slices.EqualFunc(series, want[len(want)-4:], func(a, b history.Run) bool { return a.ID == b.ID }) {
		t.Errorf("Series = %v, %v", series, err)
	}
}
