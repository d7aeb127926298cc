package pacing_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/maintd/maintd/bench/workload"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/simulator/estate"
)

type sample struct {
	name string
	job
	// The figures that the simulator's rules give, as a check on the model.
	floor, oneReader float64
}

func samples(t *testing.T) (list []sample) {
	for _, s := range []struct {
		estate         string
		stats, reindex [2]float64
	}{
		{"adventureworks", [2]float64{249, 641}, [2]float64{3344, 5590}},
		{"erp", [2]float64{505, 1872}, [2]float64{348, 5316}},
		{"tenants", [2]float64{299, 1713}, [2]float64{1394, 6790}},
		{"giant", [2]float64{199, 638}, [2]float64{791, 2548}},
		{"slow-disk", [2]float64{304, 448}, [2]float64{169, 1158}},
	} {
		w, err := workload.Sample(s.estate)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list,
			sample{s.estate + " update-stats", job{w.Job("update-stats"), 1}, s.stats[0], s.stats[1]},
			sample{s.estate + " reindex", job{w.Job("reindex"), 1}, s.reindex[0], s.reindex[1]})
	}
	return list
}

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func geometricMean(ratios []float64) float64 {
	mean, _ := workload.Summarize(ratios)
	return mean
}

func TestSampleEstates(t *testing.T) {
	var overFloor, speedups []float64
	for _, s := range samples(t) {
		if floor, one := s.Bounds(); !near(floor, s.floor, 0.005) || !near(one, s.oneReader, 0.005) {
			t.Fatalf("%s: the model gives a floor of %.0f s and %.0f s for one reader", s.name, floor, one)
		}
		one := s.paced(t, pacing.NewEstimator(), 1)
		four := s.paced(t, pacing.NewEstimator(), 4)
		many := s.paced(t, pacing.NewEstimator(), s.Server.Cores)
		perDatabase, namedFour, namedMany := s.unpaced(s.ByDatabase()), s.unpaced(s.ByTable(4)), s.unpaced(s.ByTable(s.Server.Cores))
		t.Logf("%-27s over the floor: 4 readers %.2f (name order %.2f), %d readers %.2f (name order %.2f)",
			s.name, four/s.floor, namedFour/s.floor, s.Server.Cores, many/s.floor, namedMany/s.floor)

		if !near(one, s.oneReader, 0.01) {
			t.Errorf("%s: one reader takes %.0f s, want %.0f s", s.name, one, s.oneReader)
		}
		if four > 1.02*namedFour {
			t.Errorf("%s: four readers take %.0f s, and %.0f s in name order", s.name, four, namedFour)
		}
		if best := min(perDatabase, namedFour, namedMany); many > 1.02*best {
			t.Errorf("%s: takes %.0f s, and the best baseline %.0f s", s.name, many, best)
		}
		overFloor = append(overFloor, many/s.floor)
		speedups = append(speedups, min(s.oneReader, perDatabase)/many)
	}
	floor, speedup := geometricMean(overFloor), geometricMean(speedups)
	t.Logf("%.3f times the floor, %.2f times as fast as one worker per database", floor, speedup)
	if floor > 1.05 || speedup < 2.5 {
		t.Error("want at most 1.05 times the floor, and at least 2.5 times as fast")
	}
}

func TestRandomEstatesWithWrongRates(t *testing.T) {
	var ratios []float64
	for seed := range uint64(30) {
		for _, task := range workload.Tasks {
			j := job{workload.Random(seed).Job(task), 1}
			floor, _ := j.Bounds()
			ratios = append(ratios, j.paced(t, pacing.NewEstimator(), j.Server.Cores)/floor)
		}
	}
	mean, ninth := workload.Summarize(ratios)
	t.Logf("over the floor: mean %.3f, nine in ten %.3f, worst %.3f", mean, ninth, slices.Max(ratios))
	if mean > 1.10 || ninth > 1.25 {
		t.Error("want a mean of at most 1.10, and nine in ten within 1.25")
	}
}

func TestServerFarFasterThanAssumed(t *testing.T) {
	var ratios []float64
	for _, s := range samples(t) {
		s.speed = 1000
		ratios = append(ratios, s.paced(t, pacing.NewEstimator(), s.Server.Cores)/s.floor)
	}
	if mean := geometricMean(ratios); mean > 1.05 {
		t.Errorf("takes %.3f times the floor", mean)
	}
}

func TestSecondNightIsForecastAndNoSlower(t *testing.T) {
	var ratios []float64
	for _, s := range samples(t) {
		for _, readers := range []int{1, 4, s.Server.Cores} {
			e := pacing.NewEstimator()
			s.paced(t, e, readers)
			var tables [][]pacing.Step
			for _, table := range s.Tables() {
				// A forecast cannot know what each measurement will find.
				known := steps(table, table.All())
				for i := range known {
					known[i].Measures = false
				}
				tables = append(tables, known)
			}
			forecast, _ := e.Forecast(tables, pacing.Limits{Readers: readers, Cores: s.Server.Cores})
			took := s.paced(t, e, readers)
			if !near(forecast.Seconds(), took, 0.15) {
				t.Errorf("%s, %d readers: forecast %.0f s, took %.0f s", s.name, readers, forecast.Seconds(), took)
			}
			if readers == s.Server.Cores {
				ratios = append(ratios, took/s.floor)
			}
		}
	}
	if mean := geometricMean(ratios); mean > 1.05 {
		t.Errorf("takes %.3f times the floor", mean)
	}
}

// BenchmarkMillionSteps paces 250,000 tables of four steps on 64 readers.
// Its time includes the model's.
func BenchmarkMillionSteps(b *testing.B) {
	w, r := workload.Random(1), rand.New(rand.NewPCG(1, 1))
	tables := make([]estate.Table, 250_000)
	for i := range tables {
		heap := estate.Index{Kind: estate.Heap, Storage: estate.Storage{Pages: int64(1000 * math.Exp(2*r.NormFloat64()))}}
		tables[i] = estate.Table{Name: strconv.Itoa(i), Modified: 1, ColumnStatistics: 4, Indexes: []estate.Index{heap}}
	}
	w.Estate = estate.Estate{Server: estate.Server{Cores: 64, MaxDOP: 8, IOMBPerS: 1e6}, Databases: []estate.Database{{Tables: tables}}}
	j := job{w.Job("update-stats"), 1}
	b.ReportAllocs()
	for b.Loop() {
		j.paced(b, pacing.NewEstimator(), 64)
	}
}
