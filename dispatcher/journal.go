package dispatcher

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// journal writes a run's steps and events to history, to the log and to its followers.
type journal struct {
	run       history.Run // as it began
	receivers notify.Receivers
	broker    *broker.Broker
	notifier  *notify.Notifier
	stepEnded func(history.Step)
	log       zerolog.Logger
	feed      *feed

	// Only the store's writer touches the rest: the methods that take a Tx, and publish.
	steps   int // numbered so far
	warned  map[string]bool
	alerted map[notify.Kind]bool
}

func newJournal(p *parts, job config.Job, run history.Run) *journal {
	return &journal{
		run:       run,
		receivers: job.Receivers,
		broker:    p.broker,
		notifier:  p.Notifier,
		stepEnded: p.StepEnded,
		log:       p.Log.With().Int64("run", run.ID).Str("job", run.Job).Str("server", run.Server).Logger(),
		feed:      &feed{},
		warned:    map[string]bool{},
		alerted:   map[notify.Kind]bool{},
	}
}

// addStep gives a step the run's next number, and records it.
func (j *journal) addStep(tx *broker.Tx, step history.Step) (number int, err error) {
	j.steps++
	step.Run = j.run.ID
	step.Number = j.steps
	step.Sent = time.Now()
	if step.Outcome != history.Waiting {
		j.publish(step)
	}
	return step.Number, history.AddStep(tx.Tx, step)
}

func (j *journal) addSkip(tx *broker.Tx, database string, skip tasks.Skip) error {
	_, err := j.addStep(tx, history.Step{
		Object:  history.Object{Database: database, Schema: skip.Schema, Table: skip.Table},
		Target:  skip.Target,
		Outcome: attempt.KindOfSkip(skip).InHistory(),
		Detail:  skip.Reason,
	})
	return err
}

// addUnplanned gives a row, in a commit of its own, to each database that the run stopped before it had read.
func (j *journal) addUnplanned(databases []string) error {
	return j.broker.Write(func(tx *broker.Tx) error {
		for _, name := range databases {
			row := history.Step{
				Object:  history.Object{Database: name},
				Outcome: history.Waiting,
				Reason:  "the database was not planned in full",
			}
			if _, err := j.addStep(tx, row); err != nil {
				return err
			}
		}
		return nil
	})
}

// remarks are what a plan or a result holds besides work.
type remarks struct {
	skips    []tasks.Skip
	warnings []string
	facts    []tasks.Fact
	backups  recovery.Changes
}

func (j *journal) addRemarks(tx *broker.Tx, database string, r remarks) error {
	for _, skip := range r.skips {
		if err := j.addSkip(tx, database, skip); err != nil {
			return err
		}
	}
	for _, warning := range r.warnings {
		if err := j.addEvent(tx, history.Event{Kind: history.Warning, Text: warning}); err != nil {
			return err
		}
	}
	return errors.Join(history.SaveFacts(tx.Tx, r.facts...), r.backups.Save(tx.Tx))
}

// addRetry records that a step will come again.
func (j *journal) addRetry(tx *broker.Tx, step history.Step) error {
	text := fmt.Sprintf("%s: %s; it will be tried again", step.Object, step.Detail)
	event := history.Event{Step: step.Number, Kind: history.Retried, Started: step.Started, Reader: step.Reader, Text: text}
	return j.addEvent(tx, event)
}

// addEvent records an event. A warning is recorded once in a run.
func (j *journal) addEvent(tx *broker.Tx, e history.Event) error {
	if e.Kind == history.Warning {
		if j.warned[e.Text] {
			return nil
		}
		j.warned[e.Text] = true
	}
	e.Run = j.run.ID
	e.At = time.Now()
	j.feed.add(feedEntry{event: &e})
	level := zerolog.WarnLevel
	if e.Kind == history.Note || e.Kind == history.Released {
		level = zerolog.InfoLevel
	}
	j.log.WithLevel(level).Str("event", string(e.Kind)).Msg(e.Text)
	return history.AddEvent(tx.Tx, e)
}

// event is addEvent in a commit of its own. If that fails, so has the store, which stops the run.
func (j *journal) event(kind history.EventKind, text string) {
	_ = j.broker.Write(func(tx *broker.Tx) error { return j.addEvent(tx, history.Event{Kind: kind, Text: text}) })
}

func (j *journal) warn(text string) { j.event(history.Warning, text) }

// alert tells the job's receivers of trouble, but of each kind only once in a run.
func (j *journal) alert(tx *broker.Tx, kind notify.Kind, what, detail string) error {
	if j.alerted[kind] {
		return nil
	}
	j.alerted[kind] = true
	return j.notifier.Queue(tx, j.receivers, notice(j.run, kind, what, detail))
}

// notice says what a run did. The details may have several lines.
func notice(run history.Run, kind notify.Kind, what, details string) notify.Event {
	return notify.Event{
		Kind:    kind,
		Job:     run.Job,
		Server:  run.Server,
		Run:     run.ID,
		Time:    time.Now(),
		Summary: fmt.Sprintf("%s on %s %s", run.Job, run.Server, what),
		Details: strings.Split(details, "\n"),
	}
}

// publish shows a step that has ended to the followers and the log.
func (j *journal) publish(step history.Step) {
	step.Job = j.run.Job
	step.Server = j.run.Server
	step.Statement = ""
	step.Output = ""
	j.feed.add(feedEntry{step: &step})
	if j.stepEnded != nil {
		j.stepEnded(step)
	}
	level := zerolog.InfoLevel
	switch step.Outcome {
	case history.Failed:
		level = zerolog.ErrorLevel
	case history.Deferred:
		level = zerolog.WarnLevel
	}
	line := j.log.WithLevel(level).Str("database", step.Database)
	if step.Table != "" {
		line = line.Str("table", step.Schema+"."+step.Table)
	}
	line.Str("kind", step.Kind).
		Str("target", step.Target).
		Str("outcome", string(step.Outcome)).
		Str("detail", step.Detail).
		Float64("seconds", step.Elapsed().Seconds()).
		Msg("step ended")
}

func (j *journal) logStart() {
	j.log.Info().Str("task", j.run.Task).Str("trigger", j.run.Trigger).Msg("run started")
}

func (j *journal) logEnd(run history.Run) {
	line := j.log.Info()
	if run.Outcome != history.Succeeded {
		line = j.log.Warn().Str("detail", run.Detail)
	}
	line.Str("outcome", string(run.Outcome)).
		Interface("tables", run.Tables).
		Float64("seconds", run.Elapsed().Seconds()).
		Msg("run ended")
}
