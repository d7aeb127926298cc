package dispatcher

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

var errStepFailed = errors.New("a step failed")

// consume is the initiator: it writes an answer into history, and sends what
// follows from it, in the commit that acknowledges the step.
func (d *Dispatcher) consume(tx *broker.Tx, n broker.Notice) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.runs[n.Tag]
	if r == nil || r.tables[n.Conversation] == nil {
		return nil
	}
	t := r.tables[n.Conversation]
	if n.Delivery != nil || n.Kind == broker.Poisoned {
		if err := r.recordAnswer(tx, t, n); err != nil {
			return err
		}
	}
	switch {
	case n.Kind == broker.Poisoned, n.Kind == broker.Ended && len(t.pending) > 0:
		r.retire(t)
		return history.EndWaiting(tx.Tx, r.id, int64(t.id), history.Deferred, "its conversation ended before its turn")
	case n.Gone:
		r.retire(t)
	case len(t.pending) > 0:
		return tx.SetRank(t.id, t.rank())
	case t.failed:
		return tx.EndWithError(t.id, errStepFailed)
	default:
		return tx.End(t.id)
	}
	return nil
}

func (r *Run) retire(t *table) {
	t.pace.Remove()
	delete(r.tables, t.id)
	t.db.open--
	t.countTurn(-1)
	if t.db.expiry == t {
		t.db.expiry = nil
	}
	if len(t.pending) == 0 || t.failed {
		r.finished++
	}
	if len(r.tables) == 0 || r.pastDeadline(time.Now()) {
		r.signal()
	}
}

func (r *Run) recordAnswer(tx *broker.Tx, t *table, n broker.Notice) error {
	row, step, m, err := r.readAnswer(tx, t, n)
	if err != nil {
		return err
	}
	r.free(t, m)
	if m.Outcome == history.Waiting && m.Detail == "" {
		return nil // it never reached the server
	}
	if err := history.SaveAttempt(tx.Tx, r.id, row.Number, m.Outcome, m.Detail, row.Attempt); err != nil {
		return err
	}
	if err := r.keep(tx, t.db, m.Result.Skips, m.Result.Warnings, m.Result.Facts, m.Result.Backups); err != nil {
		return err
	}
	if t.demotion = 0; m.Busy {
		t.busy, t.demotion = t.busy+1, tierBusy
	}
	if m.Outcome == history.Waiting {
		if r.ctx.Err() != nil || n.Gone {
			return nil
		}
		return r.addEvent(tx, history.Event{Step: row.Number, Kind: history.Retried, Started: row.Started, Reader: row.Reader,
			Text: fmt.Sprintf("%s: %s; it will be tried again", t, m.Detail)})
	}

	t.pending, r.advanced = t.pending[1:], time.Now()
	t.begun, t.failed = t.begun || m.Outcome == history.Done, t.failed || m.Outcome == history.Failed
	if m.Result.Urgency > 0 {
		t.urgency = m.Result.Urgency
	}
	r.publish(row)
	return errors.Join(r.saveTiming(tx, row, step), r.alert(tx, row, m, n), r.follow(tx, t, m.Result))
}

// readAnswer makes a history row of a notice, which has no body if the reader
// panicked or if crashes used up the deliveries.
func (r *Run) readAnswer(tx *broker.Tx, t *table, n broker.Notice) (row history.Step, step tasks.Step, m resultMessage, err error) {
	var sent broker.Message
	if n.Delivery != nil {
		sent = n.Delivery.Message
	} else if waiting, err := tx.Messages(t.id); err == nil {
		sent = waiting[0]
	} else {
		return row, step, m, err
	}
	message, err := tasks.Decode[stepMessage](sent.Body)
	if err != nil {
		return row, step, m, err
	}
	if m, err = tasks.Decode[resultMessage](n.Body); err != nil {
		m = resultMessage{Outcome: history.Waiting, Detail: fmt.Sprint(n.Err)}
		if n.Kind == broker.Ended {
			m.Outcome = history.Failed
		}
	}
	if m.Attempt.Attempts = sent.Deliveries; n.Kind == broker.Refunded {
		m.Attempt.Attempts--
	}
	if n.Kind == broker.Poisoned {
		m.Outcome = history.Failed
		m.Detail = fmt.Sprintf("%s; quarantined after %d failed deliveries: see `maintd conversations show %d`", m.Detail, sent.Deliveries, t.id)
	}
	return history.Step{
		Run: r.id, Number: message.Number, Conversation: int64(t.id), Object: t.Object, Kind: message.Kind, Target: message.Target,
		Reason: message.Reason, Pages: message.Pages, Outcome: m.Outcome, Detail: m.Detail, Attempt: m.Attempt,
	}, message.Step, m, nil
}

// free gives a step's reader and cores back, and tells pacing what it came to.
func (r *Run) free(t *table, m resultMessage) {
	rd := t.reader
	if rd == nil {
		return
	}
	t.reader = nil
	delete(r.active, rd)
	if len(r.active) == 0 && (r.ctx.Err() != nil || r.pastDeadline(time.Now())) {
		r.signal()
	}
	r.occupy(t.lane, -1, -rd.Cores)
	outcome := pacing.Dropped
	switch {
	case rd.Cores == 0:
		t.pace.Skip()
		return
	case m.Outcome == history.Done:
		outcome = pacing.Done
	case m.Outcome == history.Waiting && m.Cancelled && rd.BlockedBy == 0:
		outcome = pacing.Cancelled
	case m.Outcome == history.Waiting:
		outcome = pacing.Retry
	}
	// The job's delay is not the step's time.
	t.pace.Finish(cmp.Or(m.Attempt.Ended, time.Now()), outcome, r.sizes(t.Object, m.Result.Next)...)
}

func (r *Run) saveTiming(tx *broker.Tx, row history.Step, step tasks.Step) error {
	if row.Outcome != history.Done {
		return nil
	}
	size := r.size(row.Object, step)
	return history.SaveTiming(tx.Tx, r.instance,
		history.Timing{Kind: size.Kind, Object: size.Object, Pages: size.Pages, Cores: row.Cores, Elapsed: row.Elapsed()}, row.Ended)
}

// follow sends the work that a result leads to.
func (r *Run) follow(tx *broker.Tx, t *table, result tasks.Result) error {
	for _, work := range result.More {
		if work.Queue == tasks.Expiry && r.awaitsExpiry(t.Database) {
			continue
		}
		if err := r.begin(tx, r.newTable(t.db, work), work.Steps); err != nil {
			return err
		}
	}
	return r.sendSteps(tx, t, result.Next, 0)
}

// awaitsExpiry reports whether an earlier run of the job has yet to start on a
// database's expiry. That will judge all its backups, so slow ones do not pile up.
func (r *Run) awaitsExpiry(database string) bool {
	return slices.ContainsFunc(r.server.runs, func(other *Run) bool {
		db := other.dbs[database]
		return other != r && r.sameJob(other) && other.ctx.Err() == nil && db != nil && db.expiry != nil && db.expiry.reader == nil
	})
}

// alert tells of poison and corruption at once, but of each only once in a run.
func (r *Run) alert(tx *broker.Tx, row history.Step, m resultMessage, n broker.Notice) error {
	kind, summary := notify.Corruption, "found corruption in"
	if n.Kind == broker.Poisoned {
		kind, summary = notify.Poison, "quarantined"
	}
	if !m.Corrupt && n.Kind != broker.Poisoned || r.told[kind] {
		return nil
	}
	r.told[kind] = true
	return r.d.tell(tx, r.request.Job.Receivers, r.record, kind, fmt.Sprintf("%s %s", summary, row.Object), []string{row.Detail})
}

func (d *Dispatcher) tell(tx *broker.Tx, to notify.Receivers, run history.Run, kind notify.Kind, what string, details []string) error {
	return d.options.Notifier.Queue(tx, to, notify.Event{
		Kind: kind, Job: run.Job, Server: run.Server, Run: run.ID, Time: time.Now(),
		Summary: fmt.Sprintf("%s on %s %s", run.Job, run.Server, what), Details: strings.Split(strings.Join(details, "\n"), "\n"),
	})
}
