package simulator

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/maintd/maintd/simulator/machine"
)

// Kinds of statement in the journal.
const (
	UpdateStatistics = "update-statistics"
	Rebuild          = "rebuild"
	Reorganize       = "reorganize"
	PhysicalStats    = "physical-stats"
	Backup           = "backup"
	Verify           = "verify"
	DBCC             = "dbcc"
	Query            = "query"
	Other            = "other"
)

// Event is a line of the journal.
type Event struct {
	T float64 `json:"t"` // simulated seconds
	// Event is login, logout, start or end.
	Event    string `json:"event"`
	SPID     int    `json:"spid"`
	Database string `json:"database,omitempty"`
	Object   string `json:"object,omitempty"`
	SQL      string `json:"sql,omitempty"`
	Kind     string `json:"kind,omitempty"`
	// Outcome is ok, error, cancelled, killed or dropped.
	Outcome string `json:"outcome,omitempty"`
	Error   int    `json:"error,omitempty"`
}

// Maintenance reports whether the event is about a statement that does work.
func (e Event) Maintenance() bool { return e.Kind != "" && e.Kind != Query && e.Kind != Other }

type journal struct {
	clock   machine.Clock
	encoder *json.Encoder
	record  bool

	mu     sync.Mutex
	events []Event
	grown  chan struct{} // closed by the next event, if someone waits
	err    error
}

func newJournal(options Options, clock machine.Clock) *journal {
	j := &journal{clock: clock, record: options.Record}
	if options.Journal != nil {
		j.encoder = json.NewEncoder(options.Journal)
		j.encoder.SetEscapeHTML(false)
	}
	return j
}

func (j *journal) add(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.T = j.clock.Seconds()
	if j.encoder != nil && j.err == nil {
		j.err = j.encoder.Encode(e)
	}
	if j.record {
		j.events = append(j.events, e)
	}
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
}

func (j *journal) failure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

// Events returns the journal so far, if Options.Record is set.
func (s *Server) Events() []Event {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return slices.Clip(s.journal.events)
}

// Await shows match each recorded event in turn, past and future, and returns the first that it accepts.
func (s *Server) Await(ctx context.Context, match func(Event) bool) (Event, error) {
	for j, seen := s.journal, 0; ; {
		j.mu.Lock()
		if j.grown == nil {
			j.grown = make(chan struct{})
		}
		fresh, grown := j.events[seen:], j.grown
		j.mu.Unlock()
		if i := slices.IndexFunc(fresh, match); i >= 0 {
			return fresh[i], nil
		}
		seen += len(fresh)
		select {
		case <-grown:
		case <-ctx.Done():
			return Event{}, ctx.Err()
		}
	}
}

// Seconds is the simulated time, as in the journal.
func (s *Server) Seconds() float64 { return s.clock.Seconds() }
