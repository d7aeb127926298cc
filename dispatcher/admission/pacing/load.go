package pacing

// class is work whose estimates all change together.
type class struct {
	rate, drift *gauge
	maxCores    float64
}

// part is an amount of work. It holds a size and not a time, so that it
// follows its gauges without being visited.
type part struct {
	class
	size float64
}

func (p part) seconds(cores float64) float64 {
	return p.size * p.rate.value * p.drift.value / speedup(min(cores, p.maxCores))
}

// step is a Step as sized by an Estimator.
type step struct {
	part
	kind     *kind
	object   objectID
	pages    float64
	measures bool
}

// load sums any number of steps in one part per class.
type load []part

func (l *load) add(p part) {
	for i := range *l {
		if sum := &(*l)[i]; sum.class == p.class {
			sum.size = max(sum.size+p.size, 0)
			return
		}
	}
	*l = append(*l, p)
}

// seconds is how long the steps take one after another on so many cores.
func (l load) seconds(cores float64) float64 {
	var sum float64
	for _, p := range l {
		sum += p.seconds(cores)
	}
	return sum
}

// backlog is the work not yet started of a table, a run or a pacer.
type backlog struct {
	steps load
	// unmeasured counts the pages whose measurements have not ended.
	unmeasured float64
	// tables counts the tables with a step waiting or running.
	tables int
}

// seconds includes what the measurements are expected to find.
func (b *backlog) seconds(e *Estimator, cores float64) float64 {
	sum := b.steps.seconds(cores)
	if b.unmeasured > 0 {
		sum += b.unmeasured * e.yield(cores)
	}
	return sum
}
