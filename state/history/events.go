package history

import (
	"time"

	"github.com/maintd/maintd/state"
)

// EventKind sorts events.
type EventKind string

const (
	// Warning is something to know that does not fail the run.
	Warning EventKind = "warning"
	// Note is for information.
	Note EventKind = "note"
	// Held says why work was held back.
	Held EventKind = "held"
	// Released ends the hold that has the same text.
	Released EventKind = "released"
	// Retried is an attempt that did not end its step.
	Retried EventKind = "retried"
)

// Event is something that happened to a run or to one of its steps.
type Event struct {
	Run int64 `json:"run"`
	// Step is the step's number, or 0.
	Step int       `json:"step,omitempty"`
	Kind EventKind `json:"kind"`
	// Started and Reader are set for an attempt, which lasted until At.
	Started time.Time `json:"started,omitzero"`
	At      time.Time `json:"at"`
	Reader  int       `json:"reader,omitempty"`
	Text    string    `json:"text"`
}

// AddEvent records an event.
func AddEvent(tx *state.Tx, e Event) error {
	return exec(tx, "INSERT INTO events (run, step, kind, started, at, reader, text) VALUES (?, ?, ?, ?, ?, ?, ?)",
		e.Run, e.Step, e.Kind, micros(e.Started), micros(e.At), e.Reader, e.Text)
}

// Events lists a run's events, oldest first.
func (l Log) Events(run int64) ([]Event, error) {
	return l.events("run = ?", run)
}

func (l Log) events(where string, args ...any) ([]Event, error) {
	query := "SELECT run, step, kind, started, at, reader, text FROM events WHERE " + where + " ORDER BY id"
	return state.Query(l.store, query, func(e *Event) []any {
		return []any{&e.Run, &e.Step, &e.Kind, storedTime{&e.Started}, storedTime{&e.At}, &e.Reader, &e.Text}
	}, args...)
}
