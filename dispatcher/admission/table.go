package admission

import (
	"math"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/tasks"
)

// Tiers of rank. Between the last two, a table's tier is the number of runs that left it unfinished.
const (
	tierUnfit  = -2 // its next step is not expected to end in time
	tierBusy   = -1 // it was locked, and is tried again after the others
	notDemoted = 0
	tierFirst  = math.MaxInt32
)

// Table is what admission knows of one conversation. The steps themselves stay on
// disk, and the fields are small, since there may be 100,000 tables.
type Table struct {
	database string
	lane     *lane
	// turn is nil for a table that waits for no replica.
	turn       *turn
	carried    int32
	first      bool
	worstFirst bool

	// The rest is its progress, which only its server touches.
	state    stepState
	demotion int8 // tierUnfit, tierBusy or notDemoted
	urgency  float64
	pace     *pacing.Table
	steps    []step // that have not ended
}

// turn is a table's place among the work of some replicas.
type turn struct {
	order    tasks.Turn
	replicas []string
}

// step is what admission must know of a tasks.Step.
type step struct {
	maxCores int32
	stop     tasks.Stop
	once     bool
}

// stepState says where a table's next step is.
type stepState uint8

const (
	waiting stepState = iota
	started
	deferring
)

func newTable(entry Entry, lane *lane) *Table {
	t := &Table{
		database:   entry.Object.Database,
		lane:       lane,
		carried:    int32(entry.Carried),
		first:      entry.Work.First,
		worstFirst: entry.WorstFirst,
		urgency:    entry.Work.Urgency,
	}
	if entry.Work.Turn != tasks.AtOnce {
		t.turn = &turn{order: entry.Work.Turn, replicas: entry.Work.Replicas}
	}
	return t
}

func (t *Table) turnOrder() tasks.Turn {
	if t.turn == nil {
		return tasks.AtOnce
	}
	return t.turn.order
}

// maxCores is the most that the next step may be given.
func (t *Table) maxCores() int { return int(t.steps[0].maxCores) }

// Queue is the table's lane.
func (t *Table) Queue() tasks.Queue { return t.lane.queue }

// Lane is the broker's name for it.
func (t *Table) Lane() string { return t.lane.name }

// Carried is how many runs in a row have left the table unfinished.
func (t *Table) Carried() int { return int(t.carried) }

// push appends as many of the steps as have sizes.
func (t *Table) push(steps []tasks.Step, sizes []pacing.Step) {
	for i, size := range sizes {
		t.steps = append(t.steps, step{maxCores: int32(size.MaxCores), stop: steps[i].Stop, once: steps[i].Once})
	}
}

// advance takes in what came of the next step, and the sizes of the steps that it led to.
func (t *Table) advance(outcome attempt.Outcome, next []pacing.Step) {
	if outcome.Kind == attempt.NotSent {
		return
	}
	t.demotion = notDemoted
	if outcome.Busy {
		t.demotion = tierBusy
	}
	if !outcome.Kind.Final() {
		return
	}
	t.steps = t.steps[1:]
	t.push(outcome.Result.Next, next)
	if outcome.Result.Urgency > 0 {
		t.urgency = outcome.Result.Urgency
	}
}

func (t *Table) rank() broker.Rank {
	rank := broker.Rank{Tier: t.Carried(), Score: t.pace.Rank()}
	switch {
	case t.demotion != notDemoted:
		rank.Tier = int(t.demotion)
	case t.first:
		rank.Tier = tierFirst
	}
	switch {
	case t.demotion == tierUnfit: // the shortest has the best chance
		rank.Score = -t.pace.Estimate(t.maxCores()).Seconds()
	case t.worstFirst:
		rank.Score = t.urgency
	}
	return rank
}

// timeNeeded includes the time to roll the next step back, which is taken to be as long again.
func (t *Table) timeNeeded(cores int) time.Duration {
	if t.steps[0].stop == tasks.RollsBack {
		return 2 * t.pace.Estimate(cores)
	}
	return t.pace.Estimate(cores)
}

func (s step) costlyToCancel() bool { return s.stop == tasks.RollsBack || s.once }
