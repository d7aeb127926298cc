package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// end frees the server and records how the run ended.
func (r *Run) end(cause error) {
	stop, halted := errors.AsType[*halt](cause)
	if !halted {
		stop = &halt{outcome: history.RunFailed, reason: cause.Error()}
	}
	if stop.outcome == history.RunAborted {
		r.recordAbort()
	}
	if r.server != nil {
		r.awaitAnswers()
		_ = r.d.broker.Cleanup(r.id) // a store that failed is reported below
		r.working.Wait()
		r.clearServer(stop)
	} else if r.planner != nil {
		r.close()
	}

	err := r.recordUnplanned()
	record := r.snapshot()
	if err == nil {
		record, err = r.d.conclude(record, stop, r.problems, r.covered())
	}
	if err == nil && record.Outcome == history.Succeeded {
		err = r.beat(record)
	}
	if err != nil {
		record.Outcome, record.Detail, record.Ended = history.RunFailed, err.Error(), time.Now()
	}
	line := r.log.Info()
	if record.Outcome != history.Succeeded {
		line = r.log.Warn().Str("detail", record.Detail)
	}
	line.Str("outcome", string(record.Outcome)).Interface("tables", record.Tables).Float64("seconds", record.Elapsed().Seconds()).Msg("run ended")

	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	r.record = record
	delete(r.d.runs, r.id)
	r.yieldTurn()
}

// recordAbort makes sure that the run is not resumed if its owner dies before it has ended.
func (r *Run) recordAbort() {
	record := r.snapshot()
	record.Detail = abortedReason
	_ = r.d.store.Write(func(tx *state.Tx) error { return history.SaveRun(tx, record) }) // a store that failed is reported at the end
}

// awaitAnswers returns when the cancelled steps are in history. Until then their
// messages must stay, since after a crash only they show what had been sent.
func (r *Run) awaitAnswers() {
	for !r.idle() {
		select {
		case <-r.changed:
		case <-r.d.store.Failed():
			return
		}
	}
}

// clearServer leaves nothing of the run on its server, or says what may be left.
func (r *Run) clearServer(stop *halt) {
	if stop.outcome == history.RunAborted && !stop.keepPaused {
		discarded, err := r.abandon(context.WithoutCancel(r.ctx))
		for _, line := range discarded {
			r.event(history.Note, line)
		}
		r.problem(err)
	}
	if r.queue != tasks.Maintenance && stop == errFinished {
		r.sweepBriefly(func(history.Run) bool { return true })
	}
	r.d.detach(r)
	r.close()
	if r.pool.Lost() {
		if err := r.d.sweep(r.ctx, r.job, r.snapshot(), sqlserver.Ending{Report: r.setLingering}); err != nil {
			r.warn("a session of this run may still be on the server; the next run, or `maintd run --abort`, ends it: " + err.Error())
			return
		}
	}
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	r.record.Token = ""
}

func (r *Run) problem(err error) {
	if err != nil {
		r.d.mu.Lock()
		defer r.d.mu.Unlock()
		r.problems = append(r.problems, err.Error())
	}
}

// abandonTimeout bounds what one database adds to an abort, which somebody is waiting for.
const abandonTimeout = sqlserver.LockTimeout + 10*time.Second

// abandon discards the resumable work that the job's task has left in its databases.
func (p *planner) abandon(ctx context.Context) (discarded []string, err error) {
	if _, ok := p.job.Task.(tasks.Abandoner); !ok {
		return nil, nil
	}
	residue, err := p.memory.Recall(p.instance, "", tasks.Residue)
	if len(residue) == 0 {
		return nil, err
	}
	var databases []tasks.Database
	if err = p.connect(ctx); err == nil {
		databases, err = tasks.ReadDatabases(ctx, p.pool)
	}
	for _, db := range databases {
		task, ok := p.job.TaskFor(p.facts, db).(tasks.Abandoner)
		if ok && p.job.Databases.Includes(p.facts, db) && hasFact(residue, db.Name) {
			err = errors.Join(err, contain(func() error {
				ctx, cancel := context.WithTimeoutCause(ctx, abandonTimeout, fmt.Errorf("it was not discarded in %s within %s", db.Name, abandonTimeout))
				defer cancel()
				lines, err := task.Abandon(ctx, p.input(db))
				discarded = append(discarded, lines...)
				return err
			}))
		}
	}
	if err != nil {
		err = fmt.Errorf("paused work may be left on the server: %w", err)
	}
	return discarded, err
}

// recordUnplanned gives a row to each database that the run stopped before it had read.
func (r *Run) recordUnplanned() error {
	return r.d.broker.Write(func(tx *broker.Tx) (err error) {
		r.d.mu.Lock()
		defer r.d.mu.Unlock()
		for name, db := range r.dbs {
			if !db.planned && err == nil {
				err = r.addRow(tx, history.Step{Object: history.Object{Database: name}, Outcome: history.Waiting, Reason: "the database was not planned in full"})
			}
		}
		return err
	})
}

// conclude ends a run in history, whether its owner lived to see it or not: the
// steps that still wait are settled, and the next run is told what they were.
func (d *Dispatcher) conclude(run history.Run, stop *halt, problems []string, covered []history.Selected) (history.Run, error) {
	waiting := history.Deferred
	if stop.outcome == history.RunAborted {
		waiting = history.Aborted
	}
	totals, tables, err := d.history.Sum(run.ID, waiting)
	if err != nil {
		return run, err
	}
	run.Totals, run.Ended, run.SessionsLeft = totals, time.Now(), run.Token != ""
	run.Outcome, run.Detail = verdict(stop, totals.Tables, problems)
	facts, err := d.leftoverFacts(run, tables)
	if err != nil {
		return run, err
	}
	if covered != nil {
		coverage, err := d.history.Coverage(run)
		if err != nil {
			return run, err
		}
		fact, err := coverage.After(run, covered, tables)
		if err != nil {
			return run, err
		}
		facts = append(facts, fact)
	}
	failures, err := d.history.Steps(history.Filter{Run: run.ID, Outcome: string(history.Failed), Limit: 10})
	if err != nil {
		return run, err
	}
	return run, d.broker.Write(func(tx *broker.Tx) error {
		return errors.Join(
			history.EndWaiting(tx.Tx, run.ID, 0, waiting, stop.reason),
			history.SaveFacts(tx.Tx, facts...),
			history.SaveRun(tx.Tx, run),
			d.identities.Settle(tx.Tx, run.Instance),
			d.tellEnd(tx, run, stop, failures),
		)
	})
}

// verdict finds a run's outcome, and says why it is not a success.
func verdict(stop *halt, tables history.Counts, problems []string) (history.RunOutcome, string) {
	outcome, reasons := stop.outcome, problems
	if outcome == history.Incomplete && tables.Deferred == 0 && tables.Done+tables.Skipped > 0 {
		outcome = history.Succeeded // the last step ended as the window closed
	} else if stop.reason != "" {
		reasons = append([]string{stop.reason}, problems...)
	}
	if tables.Failed > 0 {
		reasons = append(reasons, fmt.Sprintf("%d failed", tables.Failed))
	}
	if tables.Deferred > 0 {
		reasons = append(reasons, fmt.Sprintf("%d left for the next run", tables.Deferred))
	}
	switch {
	case outcome == history.RunAborted, outcome == history.Interrupted:
	case tables.Failed > 0 || len(problems) > 0:
		outcome = history.RunFailed
	case tables.Deferred > 0 && outcome == history.Succeeded:
		outcome = history.Incomplete
	}
	return outcome, strings.Join(reasons, "; ")
}

func (d *Dispatcher) tellEnd(tx *broker.Tx, run history.Run, stop *halt, failures []history.Step) error {
	// Of a dead owner's run, only the path of its config is known.
	spec, _ := tasks.Decode[config.Spec]([]byte(run.Spec))
	to := notify.ReceiversIn(spec.Path)
	if live := d.Runs(Selector{Run: run.ID}); len(live) > 0 {
		to = live[0].request.Job.Receivers
	}
	details := []string{run.Detail}
	for _, step := range failures {
		details = append(details, fmt.Sprintf("%s: %s", step.Object, cmp.Or(step.Detail, step.Kind)))
	}
	switch {
	case run.Outcome == history.RunFailed, run.Tables.Failed > 0 && run.Outcome != history.RunAborted:
		return d.tell(tx, to, run, notify.Failure, "failed", details)
	case run.Outcome == history.Incomplete, stop == errDied:
		return d.tell(tx, to, run, notify.Unfinished, "left work unfinished", details)
	}
	return nil
}
