package workload

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
)

// Random makes an estate from a seed. Each rate is changed by up to 3x either
// way, and each statement's time by up to 30%.
func Random(seed uint64) World {
	r := rand.New(rand.NewPCG(seed, 1))
	w := World{Estate: randomEstate(r), Rates: machine.DefaultRates(), Noise: machine.Noise{Share: 0.3, Seed: seed}}
	for _, rate := range []*float64{&w.Rates.FullScan, &w.Rates.LimitedStats, &w.Rates.OnlineRebuild, &w.Rates.Reorganize} {
		*rate *= math.Pow(3, 2*r.Float64()-1)
	}
	return w
}

// randomEstate has log-normal table sizes, so that a few tables hold much of it.
func randomEstate(r *rand.Rand) (e estate.Estate) {
	cores := 8 << r.IntN(3)
	e.Server = estate.Server{Cores: cores, MaxDOP: 4 << r.IntN(2), IOMBPerS: float64(cores) * []float64{25, 190, 190, 190}[r.IntN(4)]}
	for d := range []int{1, 1, 4, 24}[r.IntN(4)] {
		e.Databases = append(e.Databases, estate.Database{Name: fmt.Sprintf("Database%02d", d)})
	}
	skew := 1.2 + r.Float64()
	for n := range 100 + r.IntN(300) {
		t := estate.Table{Name: fmt.Sprintf("Table%03d", n), Modified: min(r.Int64N(4), 1), ColumnStatistics: r.IntN(5)}
		pages := 20_000 * math.Exp(skew*r.NormFloat64())
		t.Rows = 1 + int64(100*pages)
		for i := range 1 + r.IntN(5) {
			kind, share := estate.Clustered, 1.0
			if i > 0 {
				kind, share = estate.Nonclustered, 0.05+0.3*r.Float64()
			}
			storage := estate.Storage{Pages: int64(share * pages), Fragmentation: []float64{1, 1, 15, 60}[r.IntN(4)]}
			t.Indexes = append(t.Indexes, estate.Index{Name: fmt.Sprint("Index", i), Kind: kind, Storage: storage})
		}
		db := &e.Databases[r.IntN(len(e.Databases))]
		db.Tables = append(db.Tables, t)
	}
	return e
}
