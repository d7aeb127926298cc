package dispatcher

import (
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state/history"
)

// feed keeps a run's latest steps and events for its followers.
type feed struct {
	entries []feedEntry
	dropped int
	warned  map[string]bool
}

type feedEntry struct {
	step  *history.Step
	event *history.Event
}

func (f *feed) add(entry feedEntry) {
	const kept = 2048
	if len(f.entries) == 2*kept {
		f.entries, f.dropped = slices.Delete(f.entries, 0, kept), f.dropped+kept
	}
	f.entries = append(f.entries, entry)
}

func (f *feed) since(seen int, u *Update) int {
	for _, entry := range f.entries[max(seen-f.dropped, 0):] {
		if entry.step != nil {
			u.Steps = append(u.Steps, *entry.step)
		} else {
			u.Events = append(u.Events, *entry.event)
		}
	}
	return f.dropped + len(f.entries)
}

// publish shows a step that has ended to the followers and the log.
func (r *Run) publish(step history.Step) {
	step.Job, step.Server, step.Statement, step.Output = r.record.Job, r.record.Server, "", ""
	r.feed.add(feedEntry{step: &step})
	if ended := r.d.options.StepEnded; ended != nil {
		ended(step)
	}
	level := zerolog.InfoLevel
	switch step.Outcome {
	case history.Failed:
		level = zerolog.ErrorLevel
	case history.Deferred:
		level = zerolog.WarnLevel
	}
	line := r.log.WithLevel(level).Str("database", step.Database)
	if step.Table != "" {
		line = line.Str("table", step.Schema+"."+step.Table)
	}
	line.Str("kind", step.Kind).Str("target", step.Target).Str("outcome", string(step.Outcome)).Str("detail", step.Detail).
		Float64("seconds", step.Elapsed().Seconds()).Msg("step ended")
}

// addEvent records an event. A warning is recorded once in a run.
func (r *Run) addEvent(tx *broker.Tx, e history.Event) error {
	if e.Kind == history.Warning {
		if r.feed.warned[e.Text] {
			return nil
		}
		if r.feed.warned == nil {
			r.feed.warned = map[string]bool{}
		}
		r.feed.warned[e.Text] = true
	}
	e.Run, e.At = r.id, time.Now()
	r.feed.add(feedEntry{event: &e})
	level := zerolog.WarnLevel
	if e.Kind == history.Note || e.Kind == history.Released {
		level = zerolog.InfoLevel
	}
	r.log.WithLevel(level).Str("event", string(e.Kind)).Msg(e.Text)
	return history.AddEvent(tx.Tx, e)
}

// event is addEvent in a commit of its own. If that fails, so has the store, which stops the run.
func (r *Run) event(kind history.EventKind, text string) {
	_ = r.d.broker.Write(func(tx *broker.Tx) error {
		r.d.mu.Lock()
		defer r.d.mu.Unlock()
		return r.addEvent(tx, history.Event{Kind: kind, Text: text})
	})
}

// recordHold records that one hold has ended and that the next has begun. Either may be empty.
func (r *Run) recordHold(ended, begun string) {
	if ended != "" {
		r.event(history.Released, ended)
	}
	if begun != "" {
		r.event(history.Held, begun)
	}
}

func (r *Run) warn(text string) { r.event(history.Warning, text) }
