package dispatcher

import (
	"errors"
	"fmt"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

var errStepFailed = errors.New("a step failed")

// receive writes an answer into history, and sends what follows from it, in the commit that acknowledges the step.
func (cs *conversations) receive(tx *broker.Tx, n broker.Notice) error {
	c := cs.open[n.Conversation]
	if c == nil {
		return nil
	}
	if n.Delivery != nil || n.Kind == broker.Poisoned {
		a, err := readAnswer(tx, n, c.earlier())
		if err != nil {
			return err
		}
		if err := cs.record(tx, c, a); err != nil {
			return err
		}
	}
	pending := c.pending()
	switch {
	case n.Kind == broker.Poisoned, n.Kind == broker.Ended && pending:
		cs.forget(c.id)
		return history.EndWaiting(tx.Tx, cs.run, int64(c.id), history.Deferred, "its conversation ended before its turn")
	case n.Gone:
		cs.forget(c.id)
		return nil
	case pending:
		return tx.SetRank(c.id, c.rank())
	case c.failed:
		return tx.EndWithError(c.id, errStepFailed)
	}
	return tx.End(c.id)
}

// answer is a step with what came of it.
type answer struct {
	step stepMessage
	replyMessage
	// poisoned is set if the step has put its conversation in quarantine, and gone if nothing more will be delivered.
	poisoned, gone bool
}

// readAnswer copes with a notice that has no reply, because the reader panicked or crashes used up the deliveries.
func readAnswer(tx *broker.Tx, n broker.Notice, earlier attempt.Setbacks) (answer, error) {
	a := answer{poisoned: n.Kind == broker.Poisoned, gone: n.Gone}
	sent, err := sentMessage(tx, n)
	if err != nil {
		return a, err
	}
	a.step, err = tasks.Decode[stepMessage](sent.Body)
	if err != nil {
		return a, err
	}
	a.replyMessage, err = tasks.Decode[replyMessage](n.Body)
	if err != nil {
		a.Outcome = attempt.Outcome{Kind: attempt.Retried, Detail: fmt.Sprint(n.Err), Setbacks: earlier}
		if n.Kind == broker.Ended {
			a.Kind = attempt.Failed
		}
	}
	a.Record.Attempts = sent.Deliveries
	if n.Kind == broker.Refunded {
		a.Record.Attempts--
	}
	if a.poisoned {
		a.Kind = attempt.Failed
		const text = "; quarantined after %d failed deliveries: see `maintd conversations show %d`"
		a.Detail += fmt.Sprintf(text, sent.Deliveries, n.Conversation)
	}
	return a, nil
}

func sentMessage(tx *broker.Tx, n broker.Notice) (broker.Message, error) {
	if n.Delivery != nil {
		return n.Delivery.Message, nil
	}
	waiting, err := tx.Messages(n.Conversation)
	if err != nil {
		return broker.Message{}, err
	}
	return waiting[0], nil
}

func (cs *conversations) record(tx *broker.Tx, c *conversation, a answer) error {
	c.site.gate.Finish(c.table, c.object(), a.Outcome, a.Blocked)
	c.setbacks = new(a.Setbacks)
	if a.Kind == attempt.NotSent {
		return nil
	}
	row := a.row(cs.run, c)
	if err := history.SaveAttempt(tx.Tx, cs.run, row.Number, row.Outcome, row.Detail, row.Attempt); err != nil {
		return err
	}
	result := a.Result
	remarks := remarks{result.Skips, result.Warnings, result.Facts, result.Backups}
	if err := cs.journal.addRemarks(tx, c.object().Database, remarks); err != nil {
		return err
	}
	if !a.Kind.Final() {
		if a.gone || cs.sites.home.Stopping() {
			return nil
		}
		return cs.journal.addRetry(tx, row)
	}

	if row.Outcome == history.Failed {
		c.failed = true
	}
	cs.journal.publish(row)
	return errors.Join(saveTiming(tx, c, a), cs.alert(tx, a, c.object()), cs.follow(tx, c, result))
}

func (a answer) row(run int64, c *conversation) history.Step {
	return history.Step{
		Run:          run,
		Number:       a.step.Number,
		Conversation: int64(c.id),
		Object:       c.object(),
		Kind:         a.step.Kind,
		Target:       a.step.Target,
		Reason:       a.step.Reason,
		Pages:        a.step.Pages,
		Outcome:      a.Kind.InHistory(),
		Detail:       a.Detail,
		Attempt:      a.Record,
	}
}

func saveTiming(tx *broker.Tx, c *conversation, a answer) error {
	if a.Kind != attempt.Done {
		return nil
	}
	size := c.site.planner.Limits.Size(c.object(), a.step.Step)
	timing := history.Timing{
		Kind:    size.Kind,
		Object:  size.Object,
		Pages:   size.Pages,
		Cores:   a.Record.Cores,
		Elapsed: a.Record.Elapsed(),
	}
	return history.SaveTiming(tx.Tx, c.site.mark.Instance, timing, a.Record.Ended)
}

// alert tells of poison and corruption at once.
func (cs *conversations) alert(tx *broker.Tx, a answer, table history.Object) error {
	switch {
	case a.poisoned:
		return cs.journal.alert(tx, notify.Poison, "quarantined "+table.String(), a.Detail)
	case a.Corrupt:
		return cs.journal.alert(tx, notify.Corruption, "found corruption in "+table.String(), a.Detail)
	}
	return nil
}
