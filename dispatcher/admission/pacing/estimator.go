package pacing

import (
	"hash/maphash"
	"math"
	"time"
)

// What is assumed of a server until it has been timed.
const (
	// priorPageSeconds is one core's time to read a page: 80 MB a second.
	priorPageSeconds = 1e-4
	// overheadPages stands for what any statement costs, however small.
	overheadPages = 100
	// priorYield is the Cost per page of the work that a measurement finds, and
	// priorYieldPages how many measured pages that guess weighs.
	priorYield      = 2
	priorYieldPages = 100_000
)

// maxDrift keeps erratic timings from compounding without bound.
const maxDrift = 1e4

// speedup is how much faster a step runs on several cores than on one.
// Parallel plans waste some: twice the cores give about 1.7 times the speed.
func speedup(cores float64) float64 {
	root := math.Sqrt(cores)
	return root * math.Sqrt(root)
}

// Estimator predicts how long steps take on one server. It goes by the
// object's latest timing, or else the kind's timings, or else the step's Cost
// scaled by the timings of other kinds.
type Estimator struct {
	kinds map[string]*kind
	// drift is how long steps take now, relative to their objects' earlier
	// timings. Timings are stored with it divided out, so that when the
	// server changes speed all estimates follow at once.
	drift gauge
	// found is the work that measurements have led to, over measured pages.
	found    load
	measured float64
	// anchor is the first kind with a Cost to be timed. It turns the Cost of
	// untimed kinds into seconds.
	anchor *kind
}

type kind struct {
	cost    float64              // zero while known from history alone
	rate    gauge                // one-core seconds per page
	objects map[objectID]float64 // the same, by each object's latest timing
}

// objectID stands for an object's name, which would be most of a waiting step's memory.
// Two names with one ID would only share an estimate.
type objectID uint64

const noObject objectID = 0

var objectSeed = maphash.MakeSeed()

func idOf(object string) objectID {
	if object == "" {
		return noObject
	}
	return objectID(maphash.String(objectSeed, object))
}

// NewEstimator returns an Estimator that has seen no timings.
func NewEstimator() *Estimator {
	return &Estimator{kinds: map[string]*kind{}, drift: gauge{value: 1}}
}

// Observe learns from a step of an earlier run; give the oldest first.
// [Table.Finish] does the same for the steps that a Pacer sees.
func (e *Estimator) Observe(kind, object string, pages int64, cores int, elapsed time.Duration) {
	if elapsed > 0 {
		e.record(e.kind(kind), idOf(object), padded(pages), oneCoreSeconds(elapsed, cores))
	}
}

// Estimate returns how long a step takes on so many cores, not counting any
// steps that it leads to.
func (e *Estimator) Estimate(s Step, cores int) time.Duration {
	return duration(e.size(s).seconds(float64(max(cores, 1))))
}

// Introduce shows it steps before any of them is estimated. The first Cost of a
// timed kind rescales all untimed ones, so estimates from before and after that
// would not compare.
func (e *Estimator) Introduce(tables [][]Step) {
	for _, steps := range tables {
		for _, s := range steps {
			e.size(s)
		}
	}
}

func (e *Estimator) kind(name string) *kind {
	k := e.kinds[name]
	if k == nil {
		k = &kind{objects: map[objectID]float64{}}
		e.kinds[name] = k
	}
	return k
}

// size expresses a step in the units of the best gauge there is for it.
func (e *Estimator) size(s Step) step {
	k := e.kind(s.Kind)
	if k.cost == 0 {
		k.cost = 1
		if s.Cost > 0 {
			k.cost = s.Cost
		}
		e.rescale(k)
	}
	sized := step{kind: k, object: idOf(s.Object), pages: padded(s.Pages), measures: s.Measures}
	sized.part = part{class{&k.rate, &e.drift, float64(max(s.MaxCores, 1))}, sized.pages}
	if rate, ok := k.objects[sized.object]; ok {
		sized.rate, sized.size = &unity, sized.pages*rate
	}
	return sized
}

// learn takes in the one-core seconds that a paced step took.
func (e *Estimator) learn(s step, seconds float64) {
	if s.rate == &unity {
		e.drift.observe(s.size, seconds)
		e.drift.value = min(max(e.drift.value, 1/maxDrift), maxDrift)
	}
	e.record(s.kind, s.object, s.pages, seconds)
}

// learnYield takes in the steps that a measurement led to.
func (e *Estimator) learnYield(measurement step, found []step) {
	e.measured += measurement.pages
	for _, s := range found {
		e.found.add(s.part)
	}
}

func (e *Estimator) record(k *kind, object objectID, pages, seconds float64) {
	seconds /= e.drift.value
	k.rate.observe(pages, seconds)
	if object != noObject {
		k.objects[object] = seconds / pages
	}
	e.rescale(k)
}

// rescale guesses the rates of untimed kinds after a change to one kind.
func (e *Estimator) rescale(changed *kind) {
	if e.anchor == nil && changed.cost > 0 && changed.rate.timed() {
		e.anchor = changed
	}
	for _, k := range e.kinds {
		if !k.rate.timed() {
			k.rate.value = k.cost * e.unit() / e.drift.value
		}
	}
}

// unit is one core's seconds for a page at a Cost of 1.
func (e *Estimator) unit() float64 {
	if e.anchor == nil {
		return priorPageSeconds * e.drift.value
	}
	return e.anchor.rate.value / e.anchor.cost * e.drift.value
}

// yield is the seconds of further work, on so many cores, that a page not
// yet measured is expected to lead to.
func (e *Estimator) yield(cores float64) float64 {
	prior := priorYield * priorYieldPages * e.unit()
	return (prior + e.found.seconds(cores)) / (priorYieldPages + e.measured)
}

// gauge is a running ratio of seconds to size, in which large steps count
// for more than small ones and old ones fade.
type gauge struct {
	value           float64
	weight, largest float64
}

// unity is the rate of work that is already sized in seconds. It never changes.
var unity = gauge{value: 1}

// gaugeMemory is how many of its largest steps a gauge remembers.
const gaugeMemory = 8

func (g *gauge) observe(size, seconds float64) {
	g.largest = max(g.largest, size)
	g.value = (g.value*g.weight + seconds) / (g.weight + size)
	g.weight = min(g.weight+size, gaugeMemory*g.largest)
}

func (g *gauge) timed() bool { return g.weight > 0 }

func padded(pages int64) float64 { return float64(max(pages, 0)) + overheadPages }

func oneCoreSeconds(elapsed time.Duration, cores int) float64 {
	return elapsed.Seconds() * speedup(float64(max(cores, 1)))
}

// duration converts seconds, stopping at a century so as not to overflow.
func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(seconds, century.Seconds()) * float64(time.Second))
}
