package dispatcher

import (
	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// visit is a server, other than the run's own, that its work names. It is tried
// once in a run: a refused login, tried for each table, would lock the account out.
type visit struct {
	// One of site and err is set once the server has been tried.
	site    *site
	err     error
	waiting []waitingWork
}

// waitingWork has a row in history, so that a run which stops or dies meanwhile leaves it to the next.
type waitingWork struct {
	subject *planner.Subject
	work    tasks.Work
	row     int
}

// place begins some work on its server. Nothing else waits while another server is made ready.
func (cs *conversations) place(tx *broker.Tx, subject *planner.Subject, work tasks.Work) error {
	if !planner.Elsewhere(cs.job, work) {
		home := cs.sites.all()[0]
		return cs.begin(tx, newConversation(home, subject, work), work.Steps)
	}
	v := cs.visitTo(work.Server)
	switch {
	case v.site != nil:
		return cs.begin(tx, newConversation(v.site, subject, work), work.Steps)
	case v.err != nil:
		return cs.journal.addSkip(tx, subject.Database.Name, planner.Unplaced(work, v.err))
	}
	object := subject.Object(work)
	row, err := cs.journal.addStep(tx, history.Step{
		Object:  object,
		Reason:  "it waits for " + work.Server,
		Carried: subject.Left.Of(object).Runs,
		Outcome: history.Waiting,
	})
	v.waiting = append(v.waiting, waitingWork{subject: subject, work: work, row: row})
	cs.unfinished.Add(1)
	return err
}

func (cs *conversations) visitTo(server string) *visit {
	if v := cs.visits[server]; v != nil {
		return v
	}
	v := &visit{}
	cs.visits[server] = v
	if cs.sites.home.Stopping() {
		return v
	}
	cs.sites.openVisit(server, func(opened *site, err error) {
		// A write that fails has failed the store, which stops the run.
		_ = cs.journal.broker.Write(func(tx *broker.Tx) error {
			if err := cs.arrive(tx, v, opened, err); err != nil {
				tx.Fail(err)
			}
			return nil
		})
		cs.changed()
	})
	return v
}

// arrive places the work that has waited for a server.
func (cs *conversations) arrive(tx *broker.Tx, v *visit, opened *site, failure error) error {
	if cs.sites.home.Stopping() {
		return nil // the work has not failed, and its rows leave it to the next run
	}
	v.site = opened
	v.err = failure
	for _, w := range v.waiting {
		if err := history.RemoveStep(tx.Tx, cs.run, w.row); err != nil {
			return err
		}
		if err := cs.place(tx, w.subject, w.work); err != nil {
			return err
		}
		cs.unfinished.Add(-1)
	}
	v.waiting = nil
	return nil
}
