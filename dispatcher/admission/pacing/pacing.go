// Package pacing decides which table goes next and with how many cores, and
// estimates how long work will take.
//
// It has no goroutines and no clock: times are passed in. An [Estimator] and
// everything built on it must be guarded by one lock of the caller's.
//
//	pacer := pacing.New(estimator, limits) // one per queue
//	run := pacer.NewRun()
//	table := run.Add(steps)
//	rank := table.Rank()                 // queue the table; higher goes first
//
//	if table.Stale() { ... }             // queue it again under table.Rank()
//	cores := table.Admit(now)            // 0 means wait
//	table.Start(now, cores)
//	table.Finish(later, pacing.Done, followUps...)
//	rank = table.Rank()                  // if it has steps left
//
// The cost of an operation grows with the number of readers, and at most with
// the logarithm of the number of tables.
package pacing

// Step is one statement's worth of work.
type Step struct {
	// Kind names work that proceeds at one speed, such as "reorganize".
	Kind string
	// Object names what the step works on, uniquely within the server. If it
	// is empty, only the kind's timings count.
	Object string
	// Pages is how many pages the step works through.
	Pages int64
	// Cost is a rough guess at the kind's time per page on one core, where
	// reading a page is 1. It counts until the kind has been timed. Zero means 1.
	Cost float64
	// MaxCores is the most cores the step may be given. Zero means 1.
	MaxCores int
	// Measures marks a step that finds out which further steps its pages need.
	Measures bool
}

// Limits bound the steps that run at once.
type Limits struct {
	// Readers is how many steps may run. The caller enforces it. Zero means 1.
	Readers int
	// Cores is how many cores they may use together. Zero means no budget:
	// no step waits, and each is given its MaxCores.
	Cores int
}

// Outcome says how a started step ended.
type Outcome int

const (
	// Done is a step that did its work. Its time corrects the estimates.
	Done Outcome = iota
	// Dropped is a step that failed or was skipped. Its time means nothing.
	Dropped
	// Retry is a step that stays its table's next. Its time means nothing.
	Retry
	// Cancelled is a step that was stopped while working. It stays its
	// table's next, and is now known to take at least as long as it ran.
	Cancelled
)

// Pacer shares one queue's readers and cores among the tables of its runs.
type Pacer struct {
	estimator *Estimator
	limits    Limits
	backlog   backlog
	// active holds the tables that run a step, or have just ended one and
	// are expected back for the next.
	active    []*Table
	running   int
	busyCores int
}

// New returns a Pacer with no work. Pacers of one server share its estimator.
func New(estimator *Estimator, limits Limits) *Pacer {
	p := &Pacer{estimator: estimator}
	p.SetLimits(limits)
	return p
}

// SetLimits applies to steps admitted from now on.
func (p *Pacer) SetLimits(limits Limits) {
	p.limits = Limits{Readers: max(limits.Readers, 1), Cores: max(limits.Cores, 0)}
}

// Limits returns those last set.
func (p *Pacer) Limits() Limits { return p.limits }

// Running is how many steps have started and not finished.
func (p *Pacer) Running() int { return p.running }

// BusyCores is how many cores they have together.
func (p *Pacer) BusyCores() int { return p.busyCores }
