package history_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// Each combination of filters takes its own way through the indexes. All must
// give what looking at every step gives.
func TestFiltersAgreeWithAPlainSearch(t *testing.T) {
	store, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	day := func(n int) time.Time { return time.Date(2027, 1, 1+n, 0, 0, 0, 0, time.UTC) }
	outcomes := []string{"waiting", "done", "skipped", "failed", "deferred", "aborted"}

	runs := map[int64]history.Run{}
	var newestFirst []history.Step
	err = store.Write(func(tx *state.Tx) (err error) {
		for n := range 30 {
			run := history.Run{Job: pick("j", "k"), Server: pick("a", "b"), Instance: pick("A", "B"), Started: day(n)}
			err = errors.Join(err, history.BeginRun(tx, &run), history.SaveRun(tx, run))
			runs[run.ID] = run
			for number := range 8 {
				step := history.Step{Run: run.ID, Number: number + 1, Outcome: history.Outcome(pick(outcomes...)),
					Object: history.Object{Database: pick("Shop", "Mail"), Schema: pick("dbo", "Web"), Table: pick("T", "U", "")}}
				err, newestFirst = errors.Join(err, history.AddStep(tx, step)), slices.Insert(newestFirst, 0, step)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	sometimes := func(from ...string) string { return pick("", "", pick(from...)) }
	for range 500 {
		f := history.Filter{
			Run: max(r.Int64N(120)-90, 0), Job: sometimes("j"), Server: sometimes("a", "B"), Outcome: sometimes(outcomes...),
			Database: sometimes("shop"), Schema: sometimes("web"), Table: sometimes("t"), Limit: 1 + r.IntN(40),
			Since: []time.Time{{}, day(10)}[r.IntN(2)], Until: []time.Time{{}, day(20)}[r.IntN(2)],
		}
		is := func(wanted, name string) bool { return wanted == "" || strings.EqualFold(wanted, name) }
		want := slices.DeleteFunc(slices.Clone(newestFirst), func(s history.Step) bool {
			run := runs[s.Run]
			return slices.Contains([]bool{
				f.Run == 0 || f.Run == s.Run, is(f.Job, run.Job), slices.Contains([]string{"", run.Server, run.Instance}, f.Server),
				is(f.Outcome, string(s.Outcome)), is(f.Database, s.Database), is(f.Schema, s.Schema), is(f.Table, s.Table),
				!run.Started.Before(f.Since), f.Until.IsZero() || run.Started.Before(f.Until),
			}, false)
		})
		got, err := history.New(store).Steps(f)
		if err != nil || !slices.EqualFunc(got, want[:min(len(want), f.Limit)], func(a, b history.Step) bool { return a.Run == b.Run && a.Number == b.Number }) {
			t.Fatalf("%+v finds %d of %d steps, or others, or in another order: %v", f, len(got), len(want), err)
		}
	}
}
