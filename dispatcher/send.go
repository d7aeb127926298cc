package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// sendBatch is how many tables go into one commit, which running steps wait for.
const sendBatch = 500

// findings are what planning has learnt that the run's end needs.
type findings struct {
	// problems fail the run without stopping it.
	problems []string
	// covered lists the databases that the run answers for to the alarms, or is nil.
	covered []history.Selected
}

// sender takes a run through the phase planning.
type sender struct {
	parts         *parts
	request       Request
	record        history.Run
	home          *site
	conversations *conversations
	past          planner.Past
}

// planAndSend reads the databases and sends their work, which starts meanwhile.
func (s *sender) planAndSend(ctx context.Context, found *findings) error {
	selection, err := s.home.planner.Select(ctx)
	if err != nil {
		return err
	}
	if err := s.recall(); err != nil {
		return err
	}
	for _, warning := range selection.Warnings {
		s.home.journal.warn(warning)
	}
	subjects := s.past.Order(selection.Subjects)
	toPlan, err := s.takeInHand(subjects)
	if err != nil {
		return err
	}
	found.covered = s.covered(subjects)
	problems, err := s.home.planner.PlanEach(ctx, toPlan, func(subject *planner.Subject, plan tasks.Plan) error {
		return s.send(ctx, subject, s.past.Trim(subject, plan))
	})
	if err == nil {
		found.problems = slices.Concat(selection.Problems, problems)
	}
	return err
}

func (s *sender) recall() error {
	resumes, err := s.request.resumedRuns(s.parts.history)
	if err != nil {
		return err
	}
	quarantined, err := planner.QuarantinedOn(s.parts.broker, s.parts.history, s.record.Instance)
	if err != nil {
		return err
	}
	sequel := planner.Sequel{Resumes: resumes, Only: s.request.Only, Quarantined: quarantined}
	s.past, err = planner.Recall(s.parts.history, s.record, sequel)
	if err == nil && s.past.Note != "" {
		s.home.journal.event(history.Note, s.past.Note)
	}
	return err
}

// covered is nil unless the run is a whole one of a task that the alarms watch.
func (s *sender) covered(subjects []*planner.Subject) []history.Selected {
	if _, protects := s.request.Job.Task.(tasks.Protector); !protects || !s.record.Whole() {
		return nil
	}
	databases := []history.Selected{}
	for _, subject := range subjects {
		databases = append(databases, history.Selected{Name: subject.Database.Name, NeedsLog: subject.Database.NeedsLogBackups()})
	}
	return databases
}

// takeInHand makes the subjects the run's own, and returns them. Those that an overlapping run has in hand are deferred.
func (s *sender) takeInHand(subjects []*planner.Subject) (taken []*planner.Subject, err error) {
	err = s.parts.broker.Write(func(tx *broker.Tx) error {
		holders := s.holders()
		var toPlan []admission.ToPlan
		for _, subject := range subjects {
			name := subject.Database.Name
			if other := holders[name]; other != 0 {
				busy := tasks.Skip{Reason: fmt.Sprintf("run %d is still at work on it", other), Defers: true}
				if err := s.home.journal.addSkip(tx, name, busy); err != nil {
					return err
				}
				continue
			}
			taken = append(taken, subject)
			toPlan = append(toPlan, admission.ToPlan{Name: name, HasLeftovers: len(subject.Left) > 0})
		}
		s.home.standing.Work.Select(toPlan)
		return nil
	})
	return taken, err
}

// holders maps the databases that the job's other runs have in hand to those runs.
func (s *sender) holders() map[string]int64 {
	holders := map[string]int64{}
	for _, other := range s.parts.runs.beside(s.record) {
		for _, standing := range other.sites.standings() {
			for _, database := range standing.InHand() {
				holders[database] = other.id
			}
		}
	}
	return holders
}

// outgoing is a conversation that has yet to begin.
type outgoing struct {
	conversation *conversation
	steps        []tasks.Step
	rank         broker.Rank
	order        int // in the plan, which breaks ties faster than a stable sort
}

// send opens a conversation for each table of a plan, the highest ranks first.
func (s *sender) send(ctx context.Context, subject *planner.Subject, plan tasks.Plan) error {
	superseded := s.past.Superseded(subject, plan)
	waiting, elsewhere := s.rank(subject, plan.Work)
	plan.Work = elsewhere // so that the others' steps are freed as they are sent

	for {
		batch := waiting[:min(len(waiting), sendBatch)]
		last := len(batch) == len(waiting)
		err := s.parts.broker.Write(func(tx *broker.Tx) error {
			for _, out := range batch {
				if err := s.conversations.begin(tx, out.conversation, out.steps); err != nil {
					return err
				}
			}
			if !last {
				return nil
			}
			return s.completePlan(tx, subject, plan, superseded)
		})
		if err == nil && last {
			return nil
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			discard(waiting)
			return err
		}
		clear(batch)
		waiting = waiting[len(batch):]
	}
}

// rank orders the work for the run's own server, and sets the rest apart.
func (s *sender) rank(subject *planner.Subject, work []tasks.Work) (home []outgoing, elsewhere []tasks.Work) {
	home = make([]outgoing, 0, len(work))
	for i, w := range work {
		if planner.Elsewhere(s.request.Job, w) {
			elsewhere = append(elsewhere, w)
			continue
		}
		c := newConversation(s.home, subject, w)
		home = append(home, outgoing{conversation: c, steps: w.Steps, rank: c.rank(), order: i})
	}
	slices.SortFunc(home, func(a, b outgoing) int {
		return cmp.Or(cmp.Compare(b.rank.Tier, a.rank.Tier), cmp.Compare(b.rank.Score, a.rank.Score), a.order-b.order)
	})
	return home, elsewhere
}

func discard(unsent []outgoing) {
	for _, out := range unsent {
		out.conversation.site.gate.Discard(out.conversation.table)
	}
}

// completePlan places the work for other servers, and records the rest of a database's
// plan. Its rows now carry what earlier runs left, so that is forgotten in the same commit.
func (s *sender) completePlan(tx *broker.Tx, subject *planner.Subject, plan tasks.Plan, superseded []broker.ID) error {
	for _, work := range plan.Work {
		if err := s.conversations.place(tx, subject, work); err != nil {
			return err
		}
	}
	name := subject.Database.Name
	s.home.standing.Planned(name)
	if len(subject.Left) > 0 && s.request.Trigger != Retry {
		plan.Facts = append(plan.Facts, planner.ForgetLeftovers(s.record, name))
	}
	for _, id := range superseded {
		if err := tx.EndWithCleanup(id); err != nil && !errors.Is(err, broker.ErrNotFound) {
			return err
		}
	}
	return s.home.journal.addRemarks(tx, name, remarks{plan.Skips, plan.Warnings, plan.Facts, plan.Backups})
}
