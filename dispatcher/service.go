package dispatcher

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/monitor"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// service is what the broker calls for the lanes of all servers. A step goes through admit, handle and consume.
type service struct {
	broker *broker.Broker
	runs   *liveRuns

	mu sync.Mutex
	// admitted carries each step from admit, on the store's writer, to the reader's goroutine.
	admitted map[broker.ID]admitted
}

// admitted is a step that a reader is about to be given.
type admitted struct {
	run          *Run
	conversation *conversation
	setbacks     attempt.Setbacks
	decision     admission.Decision
}

// serve has an instance's lanes served.
func (s *service) serve(instance string, limits admission.Limits) error {
	for _, queue := range tasks.Queues {
		err := s.broker.Serve(broker.Service{
			Queue:      admission.LaneName(instance, queue),
			Contract:   contract,
			MaxReaders: limits.Lane(queue).Readers,
			Admit:      s.admit,
			Handle:     s.handle,
			Consume:    s.consume,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *service) admit(candidate broker.Candidate) broker.Verdict {
	r := s.runs.get(candidate.Tag)
	if r == nil || r.hasStopped() {
		return broker.Wait("its run is stopping")
	}
	c := r.conversations.open[candidate.ID]
	decision := c.site.gate.Admit(c.table, candidate.Rank, time.Now())
	switch decision := decision.(type) {
	case admission.Wait:
		return broker.Wait(decision.Reason)
	case admission.Hold:
		return broker.Hold(decision.Reason)
	case admission.Requeue:
		return broker.Requeue(decision.Rank)
	}
	r.readers.Add(1)
	s.put(candidate.ID, admitted{run: r, conversation: c, setbacks: c.earlier(), decision: decision})
	return broker.Start()
}

func (s *service) put(id broker.ID, step admitted) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitted[id] = step
}

func (s *service) take(id broker.ID) admitted {
	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.admitted[id]
	delete(s.admitted, id)
	return step
}

// handle is a reader: it runs one step and answers.
func (s *service) handle(ctx context.Context, delivery broker.Delivery) broker.Answer {
	a := s.take(delivery.Conversation)
	defer a.run.readers.Done()
	message, err := tasks.Decode[stepMessage](delivery.Body)
	if err != nil {
		return replyMessage{Outcome: attempt.Outcome{Kind: attempt.Failed, Detail: err.Error()}}.answer()
	}
	var reply replyMessage
	switch decision := a.decision.(type) {
	case admission.Defer:
		a.warnTooLong(message.Step, decision.TooLong)
		reply.Outcome = attempt.Outcome{Kind: attempt.Deferred, Detail: decision.Reason, Setbacks: a.setbacks}
	case admission.Start:
		a.warnTooLong(message.Step, decision.TooLong)
		reply = a.try(ctx, message.Step, delivery.Reader, decision.Cores)
	}
	return reply.answer()
}

func (s *service) consume(tx *broker.Tx, notice broker.Notice) error {
	r := s.runs.get(notice.Tag)
	if r == nil {
		return nil
	}
	defer r.wakeIfOver()
	return r.conversations.receive(tx, notice)
}

func (a admitted) warnTooLong(step tasks.Step, tooLong string) {
	if tooLong != "" {
		a.run.journal.warn(fmt.Sprintf("%s (%s %s) is %s", a.conversation.object(), step.Kind, step.Target, tooLong))
	}
}

// try makes one attempt under the monitor's eyes. The run, the delivery and the guards may each cancel it.
func (a admitted) try(delivery context.Context, step tasks.Step, readerNumber, cores int) replyMessage {
	r, c := a.run, a.conversation
	ctx, cancel := context.WithCancelCause(r.ctx)
	defer cancel(nil)
	defer context.AfterFunc(delivery, func() { cancel(context.Cause(delivery)) })()
	if cause := context.Cause(delivery); cause != nil { // the delivery may not be on disk
		cancel(cause)
	}
	watched := monitor.Step{
		Database: c.subject.Database,
		Queue:    c.table.Queue(),
		Writes:   c.subject.Profile.Writes,
		Stop:     step.Stop,
		Cancel:   cancel,
	}
	reader := c.site.watch.NewReader(watched, monitor.Status{
		Number:  readerNumber,
		Object:  c.object(),
		Kind:    step.Kind,
		Target:  step.Target,
		Cores:   cores,
		Started: time.Now(),
	})
	defer reader.Close()

	try := c.site.planner.Attempt(c.subject, c.object(), step, cores)
	try.Reader = readerNumber
	try.Earlier = a.setbacks
	try.Watcher = reader
	try.Elsewhere = c.site.mark.Visit
	outcome := try.Try(r.ctx, ctx)
	if outcome.Kind == attempt.Failed && sqlserver.LoginRefused(outcome.Err) {
		r.fail(outcome.Err) // trying it for every table would lock the account out
	}
	return replyMessage{Outcome: outcome, Blocked: reader.Status(time.Now()).BlockedBy != 0}
}
