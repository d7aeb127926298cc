package dispatcher

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// sendBatch is how many tables go into one commit, which running steps wait for.
const sendBatch = 500

// database is a subject within a run.
type database struct {
	subject
	left    leftovers // by earlier runs
	planned bool
	open    int                    // conversations
	turns   [tasks.Witness + 1]int // conversations of each
	expiry  *table                 // the latest, while it is open

	// pressure is why a guard holds its steps back; checked is when the guards last looked.
	pressure string
	checked  time.Time
	// held is the step that stopped itself, while the pressure lasts.
	held *tasks.Held
	// recordedHold is the text of the hold that history has as open.
	recordedHold string
}

// plan reads the databases and sends their work, which starts meanwhile.
func (r *Run) plan() error {
	selected, err := r.selectDatabases(r.ctx)
	if err != nil {
		return err
	}
	past, err := r.recall()
	if err != nil {
		return err
	}
	subjects := selected.subjects
	if only := r.request.Only.Database; only != "" {
		subjects = slices.DeleteFunc(subjects, func(s subject) bool { return s.db.Name != only })
	}
	for _, warning := range selected.warnings {
		r.warn(warning)
	}
	subjects, err = r.enlist(subjects, past)
	if err == nil {
		err = r.planEach(r.ctx, subjects, func(s subject, plan tasks.Plan) error { return r.send(s, past.trim(r, s.db, plan), past) })
	}
	problems, err := selected.problems(err)
	if err != nil {
		return err
	}

	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	r.problems, r.planned = problems, true
	r.signal()
	return nil
}

// enlist makes the subjects the run's databases, and returns those to plan: first
// the ones with unfinished work, and none that an overlapping run has in hand.
func (r *Run) enlist(subjects []subject, past past) (toPlan []subject, err error) {
	err = r.d.broker.Write(func(tx *broker.Tx) error {
		r.d.mu.Lock()
		defer r.d.mu.Unlock()
		holders := r.holders()
		r.enlisted = true
		for _, s := range subjects {
			db := &database{subject: s, left: past.left[s.db.Name]}
			r.dbs[s.db.Name] = db
			if other := holders[s.db.Name]; other != nil {
				db.planned = true
				if err := r.addRow(tx, history.Step{Object: history.Object{Database: s.db.Name}, Outcome: history.Deferred,
					Detail: fmt.Sprintf("run %d is still at work on it", other.id)}); err != nil {
					return err
				}
				continue
			}
			toPlan = append(toPlan, s)
			if len(db.left) > 0 {
				r.leftUnplanned++
			}
		}
		return nil
	})
	slices.SortStableFunc(toPlan, func(a, b subject) int {
		return cmp.Compare(min(len(past.left[b.db.Name]), 1), min(len(past.left[a.db.Name]), 1))
	})
	return toPlan, err
}

// holders maps the databases that the job's other runs have in hand to those runs.
func (r *Run) holders() map[string]*Run {
	holders := map[string]*Run{}
	for _, other := range r.server.runs {
		if !r.sameJob(other) {
			continue
		}
		for name, db := range other.dbs {
			if !db.planned && other.ctx.Err() == nil {
				holders[name] = other
			}
		}
		for _, t := range other.tables {
			if t.lane.queue == r.queue {
				holders[t.Database] = other
			}
		}
	}
	return holders
}

// send opens a conversation for each table of a plan, the highest ranks first.
func (r *Run) send(s subject, plan tasks.Plan, past past) error {
	type entry struct {
		table *table
		steps []tasks.Step
		rank  broker.Rank
		order int // in the plan, which breaks ties faster than a stable sort
	}
	r.d.mu.Lock()
	db := r.dbs[s.db.Name]
	entries := make([]entry, len(plan.Work))
	for i, work := range plan.Work {
		t := r.newTable(db, work)
		entries[i] = entry{t, work.Steps, t.rank(), i}
	}
	r.d.mu.Unlock()
	superseded := past.superseded(r, s.db, plan.Work)
	plan.Work = nil
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.rank.Tier, a.rank.Tier), cmp.Compare(b.rank.Score, a.rank.Score), a.order-b.order)
	})

	for last := false; !last; {
		batch := entries[:min(len(entries), sendBatch)]
		last = len(batch) == len(entries)
		err := r.d.broker.Write(func(tx *broker.Tx) error {
			r.d.mu.Lock()
			defer r.d.mu.Unlock()
			for _, e := range batch {
				if err := r.begin(tx, e.table, e.steps); err != nil {
					return err
				}
			}
			if !last {
				return nil
			}
			return r.completePlan(tx, db, plan, superseded)
		})
		if err == nil && !last {
			err = r.ctx.Err()
		}
		if err != nil {
			r.d.mu.Lock()
			defer r.d.mu.Unlock()
			for _, e := range entries {
				e.table.pace.Remove()
			}
			return err
		}
		clear(batch)
		entries = entries[len(batch):]
	}
	return nil
}

// completePlan records the rest of a database's plan. Its rows now carry what
// earlier runs left, so that is forgotten in the same commit.
func (r *Run) completePlan(tx *broker.Tx, db *database, plan tasks.Plan, superseded []broker.ID) error {
	db.planned = true
	if len(db.left) > 0 {
		if r.leftUnplanned--; r.leftUnplanned == 0 {
			r.d.broker.Wake()
		}
		if r.request.Trigger != Retry {
			plan.Facts = append(plan.Facts, leftoverFact(r.record, db.db.Name, nil))
		}
	}
	for _, id := range superseded {
		if err := tx.EndWithCleanup(id); err != nil && !errors.Is(err, broker.ErrNotFound) {
			return err
		}
	}
	return r.keep(tx, db, plan.Skips, plan.Warnings, plan.Facts, plan.Backups)
}

// keep records what a plan or a result holds besides work.
func (r *Run) keep(tx *broker.Tx, db *database, skips []tasks.Skip, warnings []string, facts []tasks.Fact, backups recovery.Changes) error {
	for _, skip := range skips {
		row := history.Step{
			Object: history.Object{Database: db.db.Name, Schema: skip.Schema, Table: skip.Table},
			Target: skip.Target, Outcome: outcomeOfSkip(skip), Detail: skip.Reason,
		}
		if err := r.addRow(tx, row); err != nil {
			return err
		}
	}
	for _, warning := range warnings {
		if err := r.addEvent(tx, history.Event{Kind: history.Warning, Text: warning}); err != nil {
			return err
		}
	}
	return errors.Join(history.SaveFacts(tx.Tx, facts...), backups.Save(tx.Tx))
}

// begin opens a table's conversation and sends its steps.
func (r *Run) begin(tx *broker.Tx, t *table, steps []tasks.Step) (err error) {
	if len(steps) == 0 {
		return nil
	}
	conversation := broker.Conversation{
		Queue: t.lane.name, Group: t.lane.name + "/" + sqlserver.Name(t.Database, t.Schema, t.Table),
		Tag: r.id, Priority: r.job.Priority, Rank: t.rank(), Label: t.String(), DisableOnPoison: r.job.DisableQueueOnPoison,
	}
	if t.lane.queue == tasks.Maintenance {
		conversation.Lifetime = r.deadline
	}
	if t.id, err = tx.Begin(conversation); err != nil {
		return err
	}
	r.tables[t.id] = t
	t.db.open++
	t.countTurn(+1)
	if t.lane.queue == tasks.Expiry {
		t.db.expiry = t
	}
	return r.sendSteps(tx, t, steps, t.db.left.of(t.Object).Attempts)
}

// sendSteps appends steps to a conversation. The first has so many deliveries counted already.
func (r *Run) sendSteps(tx *broker.Tx, t *table, steps []tasks.Step, deliveries int) error {
	for _, step := range steps {
		err := r.addRow(tx, history.Step{
			Conversation: int64(t.id), Object: t.Object, Kind: step.Kind, Target: step.Target, Reason: step.Reason,
			Pages: step.Pages, Carried: t.carried, Outcome: history.Waiting,
		})
		if err != nil {
			return err
		}
		t.pending = append(t.pending, pending{r.maxCores(step), step.Stop, step.Once})
		if err := tx.Send(t.id, broker.Message{Type: stepType, Body: tasks.Encode(stepMessage{r.steps, step}), Deliveries: deliveries}); err != nil {
			return err
		}
		deliveries = 0
	}
	return nil
}

// addRow gives a step the run's next number, and records it.
func (r *Run) addRow(tx *broker.Tx, step history.Step) error {
	r.steps++
	step.Run, step.Number, step.Sent = r.id, r.steps, time.Now()
	if step.Outcome != history.Waiting {
		r.publish(step)
	}
	return history.AddStep(tx.Tx, step)
}
