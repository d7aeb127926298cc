package pacing_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/maintd/maintd/dispatcher/pacing"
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
		e := readEstate(t, s.estate)
		p := newPlanner(e)
		list = append(list,
			sample{s.estate + " update-stats", e.job(p.updateStats), s.stats[0], s.stats[1]},
			sample{s.estate + " reindex", e.job(p.reindex), s.reindex[0], s.reindex[1]})
	}
	return list
}

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func geometricMean(ratios []float64) float64 {
	var sum float64
	for _, r := range ratios {
		sum += math.Log(r)
	}
	return math.Exp(sum / float64(len(ratios)))
}

func TestSampleEstates(t *testing.T) {
	var overFloor, speedups []float64
	for _, s := range samples(t) {
		if floor, one := s.bounds(); !near(floor, s.floor, 0.005) || !near(one, s.oneReader, 0.005) {
			t.Fatalf("%s: the model gives a floor of %.0f s and %.0f s for one reader", s.name, floor, one)
		}
		one := s.paced(t, pacing.NewEstimator(), 1)
		four := s.paced(t, pacing.NewEstimator(), 4)
		many := s.paced(t, pacing.NewEstimator(), s.server.Cores)
		perDatabase, namedFour, namedMany := s.baselines()
		t.Logf("%-27s over the floor: 4 readers %.2f (name order %.2f), %d readers %.2f (name order %.2f)",
			s.name, four/s.floor, namedFour/s.floor, s.server.Cores, many/s.floor, namedMany/s.floor)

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
		r := rand.New(rand.NewPCG(seed, 1))
		e := randomEstate(r)
		p := newPlanner(e)
		p.disturb(r)
		for _, j := range []job{e.job(p.updateStats), e.job(p.reindex)} {
			floor, _ := j.bounds()
			ratios = append(ratios, j.paced(t, pacing.NewEstimator(), e.Server.Cores)/floor)
		}
	}
	slices.Sort(ratios)
	mean, ninth := geometricMean(ratios), ratios[len(ratios)*9/10]
	t.Logf("over the floor: mean %.3f, nine in ten %.3f, worst %.3f", mean, ninth, ratios[len(ratios)-1])
	if mean > 1.10 || ninth > 1.25 {
		t.Error("want a mean of at most 1.10, and nine in ten within 1.25")
	}
}

func TestServerFarFasterThanAssumed(t *testing.T) {
	const speed = 1000
	var ratios []float64
	for _, s := range samples(t) {
		for _, table := range slices.Concat(s.databases...) {
			hasten(table, speed)
		}
		s.server.IO *= speed
		ratios = append(ratios, s.paced(t, pacing.NewEstimator(), s.server.Cores)*speed/s.floor)
	}
	if mean := geometricMean(ratios); mean > 1.05 {
		t.Errorf("takes %.3f times the floor", mean)
	}
}

func hasten(statements []statement, speed float64) {
	for _, s := range statements {
		s.work[0].seconds /= speed
		hasten(s.leadsTo, speed)
	}
}

func TestSecondNightIsForecastAndNoSlower(t *testing.T) {
	var ratios []float64
	for _, s := range samples(t) {
		for _, readers := range []int{1, 4, s.server.Cores} {
			e := pacing.NewEstimator()
			s.paced(t, e, readers)
			var tables [][]pacing.Step
			for _, table := range slices.Concat(s.databases...) {
				// A forecast cannot know what each scout will find.
				known := steps(table)
				for i, st := range table {
					known[i].Scout = false
					known = append(known, steps(st.leadsTo)...)
				}
				tables = append(tables, known)
			}
			forecast, _ := e.Forecast(tables, pacing.Limits{Readers: readers, Cores: s.server.Cores})
			took := s.paced(t, e, readers)
			if !near(forecast.Seconds(), took, 0.15) {
				t.Errorf("%s, %d readers: forecast %.0f s, took %.0f s", s.name, readers, forecast.Seconds(), took)
			}
			if readers == s.server.Cores {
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
	e := estate{Server: server{Cores: 64, MaxDOP: 8, IO: 1e6}, Databases: make([]database, 1)}
	r := rand.New(rand.NewPCG(1, 1))
	for range 250_000 {
		pages := int64(1000 * math.Exp(2*r.NormFloat64()))
		e.Databases[0].Tables = append(e.Databases[0].Tables, table{Modified: 1, ColumnStatistics: 3, Indexes: []index{{Pages: pages}}})
	}
	j := e.job(newPlanner(e).updateStats)
	b.ReportAllocs()
	for b.Loop() {
		j.paced(b, pacing.NewEstimator(), 64)
	}
}
