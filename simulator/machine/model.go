// Package machine is the simulator's time model: what work costs, and how
// statements that run together share a server's cores and storage.
package machine

import "math"

// Rates are megabytes per second on one core. They are assumptions, fixed so
// that figures can be compared from one commit to the next.
type Rates struct {
	FullScan, SampledScan         float64
	LimitedStats, SampledStats    float64 // dm_db_index_physical_stats
	OfflineRebuild, OnlineRebuild float64
	Reorganize                    float64
	Backup                        float64 // per file; verifying too
	Check, PhysicalCheck          float64
}

// DefaultRates returns the fixed model.
func DefaultRates() Rates {
	return Rates{
		FullScan: 100, SampledScan: 10,
		LimitedStats: 500, SampledStats: 250,
		OfflineRebuild: 60, OnlineRebuild: 30,
		Reorganize: 15,
		Backup:     150,
		Check:      50, PhysicalCheck: 200,
	}
}

const (
	overhead   = 0.005 // seconds, for each piece of work
	parallelMB = 64    // less than this stays on one core
	pagesPerMB = 128
)

// Megabytes converts 8 KB pages.
func Megabytes(pages int64) float64 { return float64(pages) / pagesPerMB }

// DefaultSample is the number of pages that a statistic reads when no rate is
// given.
func DefaultSample(pages, rows int64) int64 {
	return min(pages, 1024+int64(float64(pages)*15*math.Pow(float64(max(rows, 1)), -0.45)))
}

// Work is what a statement does to one statistic, index or database.
type Work struct {
	MB      float64
	Rate    float64 // MB/s on one core
	Traffic float64 // MB of storage traffic for each MB
	MaxDOP  int     // the cores it may use; 0 is one
}

// Cores is how many cores the work occupies.
func (w Work) Cores() int {
	if w.MB < parallelMB {
		return 1
	}
	return max(w.MaxDOP, 1)
}

// Seconds is how long the work takes on an idle server with fast storage.
func (w Work) Seconds() float64 {
	return overhead + w.MB/w.Rate*(0.1+0.9/float64(w.Cores()))
}
