package dispatcher

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// unfinished is the kind of fact that lists what a job left in one database.
const unfinished = "unfinished"

// leftover is a table, or a whole database, that a run did not finish.
type leftover struct {
	// Runs counts the runs in a row that left it. The longest wait goes first.
	Runs int `json:"runs"`
	// Attempts are failed deliveries, which count on towards poison.
	Attempts int `json:"attempts,omitempty"`
}

// leftovers are those of one database, by leftoverKey.
type leftovers map[string]leftover

func leftoverKey(o history.Object) string { return o.Schema + "\n" + o.Table }

func (l leftovers) of(o history.Object) leftover {
	if len(l) == 0 {
		return leftover{}
	}
	own := l[leftoverKey(o)]
	own.Runs = max(own.Runs, l[leftoverKey(history.Object{})].Runs)
	return own
}

func leftoverFact(run history.Run, database string, left leftovers) tasks.Fact {
	fact := tasks.Fact{Server: run.Instance, Database: database, Kind: unfinished, Key: history.JobKey(run.Job, run.Part)}
	if left != nil {
		fact.Value = tasks.Encode(left)
	}
	return fact
}

// leftBy returns what earlier runs of a run's job left, by database.
func (d *Dispatcher) leftBy(run history.Run) (map[string]leftovers, error) {
	facts, err := d.history.Recall(run.Instance, "", unfinished)
	left := map[string]leftovers{}
	for _, fact := range facts {
		if fact.Key == history.JobKey(run.Job, run.Part) && err == nil {
			left[fact.Database], err = tasks.Decode[leftovers](fact.Value)
		}
	}
	return left, err
}

// leftoverFacts adds what a run leaves to what it did not get to plan.
func (d *Dispatcher) leftoverFacts(run history.Run, tables []history.TableEnd) ([]tasks.Fact, error) {
	fresh := map[string]leftovers{}
	for _, t := range tables {
		if t.Left {
			if fresh[t.Database] == nil {
				fresh[t.Database] = leftovers{}
			}
			fresh[t.Database][leftoverKey(t.Object)] = leftover{t.Carried + 1, t.Attempts}
		}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	earlier, err := d.leftBy(run)
	var facts []tasks.Fact
	for database, left := range fresh {
		for key, old := range earlier[database] {
			left[key] = leftover{max(old.Runs, left[key].Runs), max(old.Attempts, left[key].Attempts)}
		}
		facts = append(facts, leftoverFact(run, database, left))
	}
	return facts, err
}

func hasFact(facts []tasks.Fact, database string) bool {
	return slices.ContainsFunc(facts, func(f tasks.Fact) bool { return f.Database == database })
}

// past is what earlier runs mean for this one's plans.
type past struct {
	left        map[string]leftovers
	quarantined []Quarantine
	// ended has the tables that the resumed run got through.
	ended map[history.Object]ending
}

func (r *Run) recall() (p past, err error) {
	record := r.snapshot()
	if p.left, err = r.d.leftBy(record); err != nil {
		return p, err
	}
	if err := r.mentionPrevious(record, p.left); err != nil {
		return p, err
	}
	if p.quarantined, err = r.d.quarantinedOn(record.Instance); err != nil || r.request.Trigger != Resumed {
		return p, err
	}
	p.ended, err = r.d.endedBy(r.request.Resumes)
	return p, err
}

// ending is how a table ended in an earlier run.
type ending struct {
	run     int64
	outcome history.Outcome
}

// endedBy finds the tables that an interrupted run got through. One that resumed
// another may have stopped before it planned, so those before it count too.
// What was skipped does not: the reason, such as a replica's role, may have passed.
func (d *Dispatcher) endedBy(run history.Run) (map[history.Object]ending, error) {
	ended := map[history.Object]ending{}
	for {
		if !Trigger(run.Trigger).attended() {
			_, tables, err := d.history.Sum(run.ID, history.Deferred)
			if err != nil {
				return nil, err
			}
			for _, t := range tables {
				if _, later := ended[t.Object]; !later && !t.Left && t.Outcome != history.Skipped {
					ended[t.Object] = ending{run.ID, t.Outcome}
				}
			}
			if Trigger(run.Trigger) != Resumed {
				return ended, nil
			}
		}
		previous, found, err := d.history.Previous(run)
		if !found {
			return ended, err
		}
		run = previous
	}
}

func (r *Run) mentionPrevious(record history.Run, left map[string]leftovers) error {
	previous, found, err := r.d.history.Previous(record)
	count := 0
	for db := range maps.Values(left) {
		count += len(db)
	}
	switch {
	case found && previous.Outcome == history.Interrupted && count == 0:
		r.event(history.Note, fmt.Sprintf("run %d was interrupted", previous.ID))
	case found && previous.Outcome == history.Interrupted:
		r.event(history.Note, fmt.Sprintf("run %d was interrupted; the %d unfinished tables go first", previous.ID, count))
	case count > 0:
		r.event(history.Note, fmt.Sprintf("what earlier runs left unfinished goes first: %d of the tables", count))
	}
	return err
}

// trim cuts a plan down to what a retry asks for, or a resumed run still has to do.
func (p past) trim(r *Run, db tasks.Database, plan tasks.Plan) tasks.Plan {
	if only := r.request.Only; only.Table != "" {
		plan.Skips = slices.DeleteFunc(plan.Skips, func(s tasks.Skip) bool {
			return s.Table != "" && (s.Schema != only.Schema || s.Table != only.Table)
		})
		plan.Work = slices.DeleteFunc(plan.Work, func(w tasks.Work) bool { return objectOf(db, w) != only })
	}
	plan.Work = slices.DeleteFunc(plan.Work, func(w tasks.Work) bool {
		ended := p.ended[objectOf(db, w)]
		skip := tasks.Skip{Schema: w.Schema, Table: w.Table, Reason: fmt.Sprintf("run %d finished it", ended.run)}
		switch ended.outcome {
		case history.Done:
		case history.Failed:
			if !slices.ContainsFunc(w.Steps, func(s tasks.Step) bool { return s.Once }) {
				return false
			}
			skip.Reason, skip.Fails = fmt.Sprintf("it failed in run %d, and may not be repeated", ended.run), true
		default:
			return false
		}
		plan.Skips = append(plan.Skips, skip)
		return true
	})
	return plan
}

// superseded lists the quarantined conversations that a plan takes up afresh:
// the job's own in that database, and those of the same task on a table with work.
func (p past) superseded(r *Run, db tasks.Database, work []tasks.Work) (ids []broker.ID) {
	for _, q := range p.quarantined {
		if q.Object.Database != db.Name || q.Run.Task != r.job.TaskName {
			continue
		}
		own := history.JobKey(q.Run.Job, q.Run.Part) == r.jobKey() && cmp.Or(r.request.Only, q.Object) == q.Object
		if own || slices.ContainsFunc(work, func(w tasks.Work) bool {
			return objectOf(db, w) == q.Object && q.queue == queueName(r.instance, cmp.Or(w.Queue, r.queue))
		}) {
			ids = append(ids, q.ID)
		}
	}
	return ids
}
