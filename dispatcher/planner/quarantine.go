package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Quarantine is a conversation that poison has set aside. To retry it, start a
// run of its job with only its Object: the table is planned afresh, and the
// new conversation supersedes this one.
type Quarantine struct {
	ID     broker.ID
	Run    history.Run
	Object history.Object
	lane   string
}

// FindQuarantine says what a quarantined conversation of steps was about.
func FindQuarantine(log history.Log, c broker.Status) (Quarantine, error) {
	if c.State != broker.Quarantined {
		return Quarantine{}, fmt.Errorf("conversation %d is %s, not quarantined", c.ID, c.State)
	}
	steps, _, err := log.Trace(int64(c.ID))
	if err != nil {
		return Quarantine{}, err
	}
	if len(steps) == 0 {
		const text = "the run of conversation %d is no longer in history; `maintd conversations cleanup %[1]d` removes it"
		return Quarantine{}, fmt.Errorf(text, c.ID)
	}
	run, err := log.Run(steps[0].Run)
	return Quarantine{ID: c.ID, Run: run, Object: steps[0].Object, lane: c.Queue}, err
}

// QuarantinedOn lists the quarantined conversations of the runs on an instance.
func QuarantinedOn(b *broker.Broker, log history.Log, instance string) (found []Quarantine, err error) {
	conversations, err := b.Conversations(broker.Filter{State: broker.Quarantined})
	lanes := admission.LaneNames(instance)
	// A run's work may be in the lanes of another server.
	instanceOf := map[int64]string{}
	for _, c := range conversations {
		if _, known := instanceOf[c.Tag]; !known {
			run, _ := log.Run(c.Tag) // one that is no longer in history is on no instance
			instanceOf[c.Tag] = run.Instance
		}
		if !slices.Contains(lanes, c.Queue) && instanceOf[c.Tag] != instance {
			continue
		}
		if q, err := FindQuarantine(log, c); err == nil {
			found = append(found, q)
		}
	}
	return found, err
}

// Superseded lists the quarantined conversations that a plan takes up afresh:
// the job's own in that database, and those of the same task on a table with work.
func (p Past) Superseded(s *Subject, plan tasks.Plan) (ids []broker.ID) {
	for _, q := range p.quarantined {
		if q.Object.Database != s.Database.Name || q.Run.Task != p.run.Task {
			continue
		}
		sameJob := q.Run.Job == p.run.Job && q.Run.Part == p.run.Part
		wanted := cmp.Or(p.only, q.Object) == q.Object
		replanned := slices.ContainsFunc(plan.Work, func(work tasks.Work) bool {
			return s.Object(work) == q.Object && q.lane == admission.LaneName(p.run.Instance, s.Queue(work))
		})
		if sameJob && wanted || replanned {
			ids = append(ids, q.ID)
		}
	}
	return ids
}
