package admission

import (
	"slices"
	"sync"
	"time"
)

// Pause holds new steps back, across restarts. An empty Job or Server means
// all, but log backups are paused only by their job's name.
type Pause struct {
	Job    string `json:"job,omitempty"`
	Server string `json:"server,omitempty"`
	// Until is zero for a pause that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

// Over reports whether the pause has run out.
func (p Pause) Over(now time.Time) bool { return !p.Until.IsZero() && !now.Before(p.Until) }

func (p Pause) covers(run Terms, instance string) bool {
	job := p.Job == run.Job || p.Job == "" && !run.Queue.Policy().Punctual
	server := p.Server == "" || p.Server == run.Server || p.Server == instance
	return job && server
}

func (p Pause) reason() string {
	if p.Until.IsZero() {
		return "paused until `maintd resume`"
	}
	return "paused until " + p.Until.Local().Format("2006-01-02 15:04 MST")
}

// Pauses are the pauses in force.
type Pauses struct {
	mu   sync.Mutex
	list []Pause
}

// Add puts a pause in place of one for the same job and server, and returns those now in force.
func (p *Pauses) Add(pause Pause) []Pause {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.list = slices.DeleteFunc(p.list, func(old Pause) bool {
		return old.Over(time.Now()) || old.Job == pause.Job && old.Server == pause.Server
	})
	p.list = append(p.list, pause)
	return slices.Clone(p.list)
}

// Lift removes the pauses of a job and a server, or of all where they are empty, and returns those still in force.
func (p *Pauses) Lift(job, server string) []Pause {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.list = slices.DeleteFunc(p.list, func(old Pause) bool {
		return old.Over(time.Now()) || (job == "" || old.Job == job) && (server == "" || old.Server == server)
	})
	return slices.Clone(p.list)
}

// reasonFor says what pause holds a run back, or is empty.
func (p *Pauses) reasonFor(run Terms, instance string, now time.Time) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pause := range p.list {
		if !pause.Over(now) && pause.covers(run, instance) {
			return pause.reason()
		}
	}
	return ""
}
