package pacing_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/admission/pacing"
)

var midnight = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// timed returns an estimator on which a million pages of "scan" take 100 s.
func timed() *pacing.Estimator {
	e := pacing.NewEstimator()
	e.Observe("scan", "", 1e6, 1, 100*time.Second)
	return e
}

func scans(pages int64, maxCores, count int) []pacing.Step {
	return slices.Repeat([]pacing.Step{{Kind: "scan", Pages: pages, MaxCores: maxCores}}, count)
}

func wantSeconds(t *testing.T, what string, got time.Duration, want float64) {
	t.Helper()
	if !near(got.Seconds(), want, 0.02) {
		t.Errorf("%s: got %v, want %g s", what, got, want)
	}
}

func wantCores(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d cores, want %d", what, got, want)
	}
}

func TestEstimateGoesByObjectThenKindThenCost(t *testing.T) {
	e := pacing.NewEstimator()
	e.Observe("scan", "fast", 1e6, 1, time.Second)
	e.Observe("scan", "slow", 1e6, 1, 3*time.Second)
	wantSeconds(t, "grown object", e.Estimate(pacing.Step{Kind: "scan", Object: "slow", Pages: 2e6}, 1), 6)
	wantSeconds(t, "new object", e.Estimate(pacing.Step{Kind: "scan", Object: "new", Pages: 1e6}, 1), 2)
	wantSeconds(t, "new kind", e.Estimate(pacing.Step{Kind: "sort", Pages: 1e6, Cost: 5}, 1), 10)
	wantSeconds(t, "serial step on 8 cores", e.Estimate(scans(1e6, 1, 1)[0], 8), 2)

	e.Observe("scan", "wide", 1e6, 8, time.Second)
	wantSeconds(t, "timed on 8 cores", e.Estimate(pacing.Step{Kind: "scan", Object: "wide", Pages: 1e6, MaxCores: 8}, 8), 1)
}

func TestFasterServerRescalesAllHistory(t *testing.T) {
	e := pacing.NewEstimator()
	e.Observe("scan", "a", 1e6, 1, 100*time.Second)
	e.Observe("sort", "b", 1e6, 1, 400*time.Second)
	run := pacing.New(e, pacing.Limits{}).NewRun()
	table := run.Add([]pacing.Step{{Kind: "scan", Object: "a", Pages: 1e6}, {Kind: "sort", Object: "b", Pages: 1e6}})
	table.Start(midnight, 1)
	table.Finish(midnight.Add(5*time.Second), pacing.Done)
	wantSeconds(t, "known object", table.Estimate(1), 20)
	wantSeconds(t, "new object", e.Estimate(pacing.Step{Kind: "sort", Pages: 1e6}, 1), 20)
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		name      string
		outcome   pacing.Outcome
		ran, left float64
	}{
		{"done", pacing.Done, 300, 200},
		{"dropped", pacing.Dropped, 300, 100},
		{"retry", pacing.Retry, 300, 200},
		{"cancelled early", pacing.Cancelled, 10, 200},
		{"cancelled late", pacing.Cancelled, 300, 500},
	} {
		run := pacing.New(timed(), pacing.Limits{Readers: 1, Cores: 1}).NewRun()
		table := run.Add(scans(1e6, 1, 2))
		table.Start(midnight, 1)
		end := midnight.Add(time.Duration(c.ran) * time.Second)
		table.Finish(end, c.outcome)
		wantSeconds(t, c.name, run.TimeLeft(end), c.left)
	}
}

func TestTimeLeft(t *testing.T) {
	p := pacing.New(timed(), pacing.Limits{Readers: 2, Cores: 2})
	run := p.NewRun()
	first := run.Add(scans(1e6, 1, 1))
	for range 3 {
		run.Add(scans(1e6, 1, 1))
	}
	wantSeconds(t, "four tables on two readers", run.TimeLeft(midnight), 200)

	first.Start(midnight, 1)
	now := midnight.Add(40 * time.Second)
	wantSeconds(t, "part of a step done", run.TimeLeft(now), 180)

	long := p.NewRun().Add(scans(1e6, 1, 1))
	wantSeconds(t, "beside another run", run.TimeLeft(now), 230)
	long.Remove()

	long = run.Add(scans(1e6, 1, 9))
	wantSeconds(t, "bound by a waiting table", run.TimeLeft(now), 900)
	long.Skip()
	wantSeconds(t, "after a skip", run.TimeLeft(now), 800)
}

func TestMeasurementsTeachWhatOthersWillFind(t *testing.T) {
	measurement := []pacing.Step{{Kind: "scan", Pages: 1e8, Measures: true}}
	for _, found := range []int{0, 3} {
		run := pacing.New(timed(), pacing.Limits{}).NewRun()
		first := run.Add(measurement)
		run.Add(measurement)
		first.Start(midnight, 1)
		now := midnight.Add(10_000 * time.Second)
		first.Finish(now, pacing.Done, scans(1e8, 1, found)...)
		wantSeconds(t, "time left", run.TimeLeft(now), float64(1+2*found)*10_000)
	}
}

func TestForecastNamesTheLongestTable(t *testing.T) {
	// The parallel table has more work, but the serial one takes longer.
	tables := [][]pacing.Step{scans(4e6, 8, 1), nil, scans(3e6, 1, 1)}
	total, longest := timed().Forecast(tables, pacing.Limits{Readers: 4, Cores: 16})
	wantSeconds(t, "forecast", total, 300)
	if longest != 2 {
		t.Errorf("longest is table %d, want 2", longest)
	}
	if total, longest := timed().Forecast(nil, pacing.Limits{}); total != 0 || longest != -1 {
		t.Errorf("no tables: got %v and %d", total, longest)
	}
}

func TestRankGoesStaleWhenItsKindProvesCheap(t *testing.T) {
	e := timed()
	run := pacing.New(e, pacing.Limits{}).NewRun()
	scan := run.Add(scans(2e6, 1, 1))
	sort := run.Add([]pacing.Step{{Kind: "sort", Pages: 1e6, Cost: 8}})
	if scan.Rank() >= sort.Rank() || sort.Stale() {
		t.Fatal("the costlier table should go first")
	}
	e.Observe("sort", "", 1e6, 1, 100*time.Second)
	if !sort.Stale() || scan.Stale() || sort.Rank() >= scan.Rank() || sort.Stale() {
		t.Error("the sort alone should be stale, until it is ranked again below the scan")
	}
}

func TestNoBudgetNeverWaits(t *testing.T) {
	run := pacing.New(timed(), pacing.Limits{Readers: 100}).NewRun()
	for range 100 {
		table := run.Add(scans(1e6, 3, 1))
		wantCores(t, "no budget", table.Admit(midnight), 3)
		table.Start(midnight, 3)
	}
}

func TestCoresAreKeptBrieflyBetweenSteps(t *testing.T) {
	run := pacing.New(timed(), pacing.Limits{Readers: 9, Cores: 9}).NewRun()
	large, serial, small := run.Add(scans(1e7, 8, 2)), run.Add(scans(1e6, 1, 1)), run.Add(scans(1e4, 1, 1))
	wantCores(t, "the table that bounds the run", large.Admit(midnight), 8)
	large.Start(midnight, 8)
	serial.Start(midnight, 1)

	now := midnight.Add(210 * time.Second)
	large.Finish(now, pacing.Done)
	wantCores(t, "a small table meanwhile", small.Admit(now), 0)
	wantCores(t, "the large table's next step", large.Admit(now), 8)
	wantCores(t, "a small table, the large one staying away", small.Admit(now.Add(time.Minute)), 1)
}

func TestLongStepWaitsForCoresButNotForAHungStep(t *testing.T) {
	run := pacing.New(timed(), pacing.Limits{Readers: 8, Cores: 8}).NewRun()
	run.Add(scans(1e4, 7, 1)).Start(midnight, 7)
	large := run.Add(scans(1e6, 8, 1))
	wantCores(t, "cores about to come free", large.Admit(midnight), 0)
	wantCores(t, "cores long overdue", large.Admit(midnight.Add(time.Hour)), 1)
}

// TestAnyUseKeepsTheBudget offers tables in any order, ends steps in every
// way, and changes the limits meanwhile.
func TestAnyUseKeepsTheBudget(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	limits := pacing.Limits{Readers: 8, Cores: 8}
	p := pacing.New(pacing.NewEstimator(), limits)
	runs := []*pacing.Run{p.NewRun(), p.NewRun()}
	someSteps := func(n int) (list []pacing.Step) {
		for range n {
			list = append(list, pacing.Step{
				Kind: string(rune('a' + r.IntN(3))), Object: string(rune('a' + r.IntN(20))),
				Pages: r.Int64N(1 << r.IntN(33)), MaxCores: r.IntN(12), Measures: r.IntN(4) == 0,
			})
		}
		return list
	}
	tables, cores := make([]*pacing.Table, 20), make([]int, 20)
	for i := range tables {
		tables[i] = runs[i%2].Add(nil)
	}
	now, busy := midnight, 0
	for range 50_000 {
		now = now.Add(time.Duration(r.Int64N(1 << r.IntN(36))))
		i := r.IntN(len(tables))
		switch table, dice := tables[i], r.IntN(20); {
		case cores[i] == 0 && table.Estimate(1) == 0:
			table.Remove()
			tables[i] = runs[i%2].Add(someSteps(1 + r.IntN(4)))
		case dice == 0:
			table.Remove()
		case dice == 1:
			table.Skip()
		case dice == 2:
			limits = pacing.Limits{Readers: 1 + r.IntN(16), Cores: 1 + r.IntN(16)}
			p.SetLimits(limits)
		case cores[i] > 0:
			table.Finish(now, pacing.Outcome(r.IntN(4)), someSteps(r.IntN(2))...)
			busy, cores[i] = busy-cores[i], 0
		default:
			if cores[i] = table.Admit(now); cores[i] > 0 {
				table.Start(now, cores[i])
				busy += cores[i]
			}
			if busy == 0 || cores[i] > 0 && busy > limits.Cores {
				t.Fatalf("gave %d cores, which makes %d of %d", cores[i], busy, limits.Cores)
			}
		}
		if left := runs[0].TimeLeft(now); left < 0 {
			t.Fatalf("%v left", left)
		}
	}
	for _, table := range tables {
		table.Remove()
		table.Finish(now, pacing.Retry)
	}
	if left := runs[0].TimeLeft(now) + runs[1].TimeLeft(now); left != 0 {
		t.Errorf("%v left with no tables", left)
	}
	wantCores(t, "all cores are free again", runs[0].Add(scans(1e6, 99, 1)).Admit(now), limits.Cores)
}

func BenchmarkTimeLeft(b *testing.B) {
	run := pacing.New(timed(), pacing.Limits{Readers: 64, Cores: 64}).NewRun()
	for i := range int64(100_000) {
		if table := run.Add(scans(i, 8, 2)); i < 64 {
			table.Start(midnight, 1)
		}
	}
	for b.Loop() {
		run.TimeLeft(midnight)
	}
}

func TestAForecastGoesByTheTimingsOfLaterTablesToo(t *testing.T) {
	e := pacing.NewEstimator()
	e.Observe("measure", "", 100_000, 1, 100*time.Millisecond)
	tables := [][]pacing.Step{
		{{Kind: "reorganize", Pages: 1_000_000, Cost: 8}},
		{{Kind: "measure", Pages: 100_000, Cost: 0.25}, {Kind: "reorganize", Pages: 2_000_000, Cost: 8}},
	}
	total, longest := e.Forecast(tables, pacing.Limits{Readers: 4, Cores: 4})
	alone := e.Estimate(tables[1][0], 1) + e.Estimate(tables[1][1], 1)
	if longest != 1 || (total-alone).Abs() > time.Millisecond {
		t.Errorf("table %d is the longest of %v; the second takes %v", longest, total, alone)
	}
}
