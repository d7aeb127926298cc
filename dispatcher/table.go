package dispatcher

import (
	"cmp"
	"math"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Tiers of rank. Between the last two, a table's tier is the number of runs that left it unfinished.
const (
	tierUnfit = -2 // its next step is not expected to end in time
	tierBusy  = -1 // it was locked, and is tried again after the others
	tierFirst = math.MaxInt32
)

// table is the run's side of one conversation. The steps themselves stay on disk.
type table struct {
	history.Object
	id      broker.ID
	db      *database
	lane    *lane
	pace    *pacing.Table
	pending []pending
	reader  *reader // while a step runs

	carried   int
	urgency   float64
	demotion  int // tierUnfit, tierBusy or 0
	busy      int // times
	awaySince time.Time
	first     bool
	turn      tasks.Turn
	replicas  []string
	begun     bool // a step is done
	failed    bool
}

// pending is what admission must know of a step.
type pending struct {
	maxCores int
	stop     tasks.Stop
	once     bool
}

func (r *Run) newTable(db *database, work tasks.Work) *table {
	queue, object := cmp.Or(work.Queue, db.profile.Queue), objectOf(db.db, work)
	return &table{
		Object: object, db: db, lane: r.server.lanes[queue], pace: r.paces[queue].Add(r.sizes(object, work.Steps)),
		carried: db.left.of(object).Runs, urgency: work.Urgency, first: work.First, turn: work.Turn, replicas: work.Replicas,
	}
}

func (t *table) rank() broker.Rank {
	rank := broker.Rank{Tier: cmp.Or(t.demotion, t.carried), Score: t.pace.Rank()}
	switch {
	case t.demotion == tierUnfit: // the shortest has the best chance
		rank.Score = -t.pace.Estimate(t.pending[0].maxCores).Seconds()
	case t.db.profile.WorstFirst:
		rank.Score = t.urgency
	}
	if t.first && t.demotion == 0 {
		rank.Tier = tierFirst
	}
	return rank
}
