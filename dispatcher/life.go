package dispatcher

import (
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// begin lets the run go on in the background.
func (r *Run) begin() {
	r.parts.admission.TakeTurns(r.sites.home)
	go r.live()
}

// live is the run's life, from connecting to its record in history.
func (r *Run) live() {
	defer close(r.done)
	r.journal.logStart()

	var planned findings
	var preparing sync.WaitGroup
	preparing.Go(func() {
		if err := r.prepare(&planned); err != nil {
			r.fail(err)
		}
	})
	supervise(r)
	preparing.Wait()

	r.awaitSteps()
	record := r.conclude(planned)
	r.journal.logEnd(record)
	r.parts.runs.remove(r)
	r.setRecord(record)
	r.parts.admission.EndTurns(r.sites.home)
}

// prepare takes the run through the phases connecting and planning.
func (r *Run) prepare(planned *findings) error {
	home, err := r.sites.openHome(r.request.Trigger.attended(), r.recordServer)
	if err != nil {
		return err
	}
	r.enter(planning)
	s := sender{
		parts:         r.parts,
		request:       r.request,
		record:        r.snapshot(),
		home:          home,
		conversations: r.conversations,
	}
	if err := s.planAndSend(r.ctx, planned); err != nil {
		return err
	}
	r.enter(working)
	r.wakeIfOver()
	return nil
}

// recordServer records which server the run is on, unless the job is running there under another name.
// The token is on disk before any session does work, so that a successor can find them all.
func (r *Run) recordServer(tx *state.Tx, p *planner.Planner) error {
	queue := r.request.Job.Task.Profile().Queue
	record := r.snapshot()
	record.Instance = p.Instance
	if err := r.parts.runs.conflict(r.request, record); err != nil {
		return err
	}
	record.Token = p.Pool.Token()
	record.Readers = p.Limits.Readers(queue)
	record.Cores = p.Limits.Lane(queue).Cores
	r.setRecord(record)
	return history.SaveRun(tx, record)
}

// awaitSteps returns when the cancelled steps are in history, and the run has no
// conversation left. A store that fails meanwhile is reported when the run is concluded.
func (r *Run) awaitSteps() {
	if why := r.whyStopped(); why.cause == aborted {
		_ = r.parts.history.SaveAborting(r.id, why.reason)
	}
	// Until then their messages must stay, since after a crash only they show what had been sent.
	for r.sites.counts().Readers > 0 && r.parts.store.Err() == nil {
		select {
		case <-r.changed:
		case <-r.parts.store.Failed():
		}
	}
	_ = r.parts.broker.Cleanup(r.id)
	r.readers.Wait()
	_ = r.parts.broker.Write(func(*broker.Tx) error {
		r.conversations.forgetAll()
		return nil
	})
}

// conclude frees the servers, and records how the run ended.
func (r *Run) conclude(planned findings) history.Run {
	stop := r.whyStopped()
	cleared, err := r.sites.close(stop)
	if err != nil {
		planned.problems = append(planned.problems, err.Error())
	}
	record := r.snapshot()
	if cleared {
		record.Token = ""
	}

	err = r.journal.addUnplanned(r.sites.home.Work.Unplanned())
	if err == nil {
		record, err = r.parts.concluder.conclude(record, stop, planned, r.request.Job.Receivers)
	}
	if err == nil && record.Outcome == history.Succeeded {
		err = r.parts.concluder.beat(r.request, record)
	}
	if err != nil {
		record.Outcome = history.RunFailed
		record.Detail = err.Error()
		record.Ended = time.Now()
	}
	return record
}
