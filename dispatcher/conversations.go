package dispatcher

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// conversation is a run's side of the work on one table. The steps themselves stay on disk.
type conversation struct {
	schema, name string
	subject      *planner.Subject
	site         *site
	table        *admission.Table

	// Only the store's writer touches the rest.
	id       broker.ID
	setbacks *attempt.Setbacks // nil until its first attempt
	failed   bool
}

func newConversation(site *site, subject *planner.Subject, work tasks.Work) *conversation {
	object := subject.Object(work)
	table := site.gate.Add(admission.Entry{
		Object:     object,
		Queue:      subject.Queue(work),
		Work:       work,
		Carried:    subject.Left.Of(object).Runs,
		WorstFirst: subject.Profile.WorstFirst,
	})
	return &conversation{schema: work.Schema, name: work.Table, subject: subject, site: site, table: table}
}

func (c *conversation) object() history.Object {
	return history.Object{Database: c.subject.Database.Name, Schema: c.schema, Table: c.name}
}

func (c *conversation) earlier() attempt.Setbacks {
	if c.setbacks == nil {
		return attempt.Setbacks{}
	}
	return *c.setbacks
}

func (c *conversation) rank() broker.Rank { return c.site.gate.Rank(c.table) }

// pending reports whether it has steps that have not ended.
func (c *conversation) pending() bool { return c.site.gate.Pending(c.table) }

// conversations are those that a run has open. Only the store's writer calls its methods, so it has no lock.
// This file has what it sends, receive.go what it does with the answers, and visits.go the work for other servers.
type conversations struct {
	run      int64
	job      config.Job
	deadline time.Time
	journal  *journal
	sites    *sites
	// beside lists the job's other runs on the server.
	beside func() []*sites
	// changed has the run look whether it is over.
	changed func()

	open   map[broker.ID]*conversation
	visits map[string]*visit // by server
	// unfinished counts the open conversations and the work that waits for its server. Anyone may
	// read it: what follows from some work is counted before that work stops being counted.
	unfinished atomic.Int64
}

// begin opens a table's conversation and sends its steps.
func (cs *conversations) begin(tx *broker.Tx, c *conversation, steps []tasks.Step) (err error) {
	if len(steps) == 0 {
		return nil
	}
	lane := c.table.Lane()
	opening := broker.Conversation{
		Queue:           lane,
		Group:           lane + "/" + sqlserver.Name(c.subject.Database.Name, c.schema, c.name),
		Tag:             cs.run,
		Priority:        cs.job.Priority,
		Rank:            c.rank(),
		Label:           c.object().String(),
		DisableOnPoison: cs.job.DisableQueueOnPoison,
	}
	if c.table.Queue().Policy().Deferrable {
		opening.Lifetime = cs.deadline
	}
	c.id, err = tx.Begin(opening)
	if err != nil {
		return err
	}
	cs.open[c.id] = c
	cs.unfinished.Add(1)
	c.site.gate.Open(c.table)
	return cs.send(tx, c, steps, c.subject.Left.Of(c.object()).Attempts)
}

// send appends steps to a conversation. The first has so many deliveries counted already.
func (cs *conversations) send(tx *broker.Tx, c *conversation, steps []tasks.Step, deliveries int) error {
	for _, step := range steps {
		number, err := cs.journal.addStep(tx, history.Step{
			Conversation: int64(c.id),
			Object:       c.object(),
			Kind:         step.Kind,
			Target:       step.Target,
			Reason:       step.Reason,
			Pages:        step.Pages,
			Carried:      c.table.Carried(),
			Outcome:      history.Waiting,
		})
		if err != nil {
			return err
		}
		message := broker.Message{Type: stepType, Body: tasks.Encode(stepMessage{number, step}), Deliveries: deliveries}
		if err := tx.Send(c.id, message); err != nil {
			return err
		}
		deliveries = 0
	}
	return nil
}

// follow sends the work that a result leads to.
func (cs *conversations) follow(tx *broker.Tx, c *conversation, result tasks.Result) error {
	for _, work := range result.More {
		if cs.awaitedBeside(c.object().Database, c.subject.Queue(work)) {
			continue
		}
		if err := cs.place(tx, c.subject, work); err != nil {
			return err
		}
	}
	return cs.send(tx, c, result.Next, 0)
}

// awaitedBeside reports whether another run of the job has yet to start on work
// that will do this work too. It keeps slow work from piling up.
func (cs *conversations) awaitedBeside(database string, queue tasks.Queue) bool {
	if !queue.Policy().Coalesces {
		return false
	}
	return slices.ContainsFunc(cs.beside(), func(other *sites) bool { return other.home.Awaits(database, queue) })
}

// forget drops a conversation that is over, if it is one of the run's.
func (cs *conversations) forget(id broker.ID) {
	if c := cs.open[id]; c != nil {
		delete(cs.open, id)
		cs.unfinished.Add(-1)
		c.site.gate.Close(c.table, c.failed || !c.pending())
	}
}

// forgetAll drops those that the run leaves unfinished.
func (cs *conversations) forgetAll() {
	for _, c := range cs.open {
		c.site.gate.Close(c.table, false)
	}
	cs.open = nil
}
