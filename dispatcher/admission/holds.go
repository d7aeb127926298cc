package admission

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Standstill is why none of a run's work on a server can start.
type Standstill struct {
	Cause  Cause
	Reason string
	Since  time.Time
}

// Cause says what holds a run's work back.
type Cause int

const (
	NotHeld Cause = iota
	HeldByPause
	HeldByGuard
	HeldByServer
	HeldByQueue
)

// Fails reports whether the run fails if this lasts.
func (c Cause) Fails() bool { return c == HeldByServer || c == HeldByQueue }

// Holds is the one record of what holds a run's work back on a server, other than a pause.
type Holds struct {
	mu       sync.Mutex
	away     string
	pressure map[string]pressure // by database
	// standstill is as it was last looked at, which gives it a beginning.
	standstill Standstill
}

// pressure is why a guard holds a database's steps back.
type pressure struct {
	first, latest string
}

// Away says why the server takes no work, or is empty.
func (h *Holds) Away() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.away
}

// setAway reports whether the server has just come back.
func (h *Holds) setAway(reason string) (back bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	back = reason == "" && h.away != ""
	h.away = reason
	if back {
		h.standstill = Standstill{}
	}
	return back
}

// Pressure says why a guard holds a database's steps back, or is empty.
func (h *Holds) Pressure(database string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.pressure[database].latest
}

// SetPressure holds a database's steps back, and reports whether that is new.
func (h *Holds) SetPressure(database, reason string) (began bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, held := h.pressure[database]
	if !held {
		p.first = reason
	}
	p.latest = reason
	h.pressure[database] = p
	return !held
}

// ClearPressure lets a database's steps go on. It returns the reason with which their hold began, if they had one.
func (h *Holds) ClearPressure(database string) (first string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, held := h.pressure[database]
	delete(h.pressure, database)
	if held && h.standstill.Cause == HeldByGuard {
		h.standstill = Standstill{} // the next may begin before the next look, and has its own patience
	}
	return p.first
}

// pressed lists the databases that a guard holds, by name.
func (h *Holds) pressed() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.pressure))
}

// Standstill is the one last noted.
func (h *Holds) Standstill() Standstill {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.standstill
}

// Note takes in a fresh look at the run. A cause that lasts keeps its beginning.
func (h *Holds) Note(found Standstill, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	found.Since = now
	if found.Cause == h.standstill.Cause {
		found.Since = h.standstill.Since
	}
	h.standstill = found
}
