package daemon

import (
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
)

// Outlook says when a job next starts on one server.
type Outlook struct {
	Job      string `json:"job"`
	Part     string `json:"part,omitempty"`
	Server   string `json:"server"`
	Enabled  bool   `json:"enabled"`
	Schedule string `json:"schedule,omitempty"`
	// After names the jobs that it follows.
	After  []string `json:"after,omitempty"`
	Window string   `json:"window,omitempty"`
	Open   bool     `json:"window_open,omitempty"`
	// Opens and Closes bound the window's present or next opening.
	Opens  time.Time `json:"window_opens,omitzero"`
	Closes time.Time `json:"window_closes,omitzero"`
	// Starts are in the zone of the schedule or, without one, of the window.
	Starts []Start `json:"starts"`
}

// Start is a run to come.
type Start struct {
	// Due is before At for a start that waits for its window, or for the daemon.
	Due time.Time `json:"due"`
	At  time.Time `json:"at"`
	// Until is when its window closes or its time limit is reached; zero is never.
	Until time.Time `json:"until,omitzero"`
}

// Upcoming lists the next count starts of each job, as a daemon that ran from
// now on would make them. memory is nil for a state directory never used.
func Upcoming(jobs []config.Job, memory tasks.Memory, now time.Time, count int) ([]Outlook, error) {
	var positions map[string]position
	if memory != nil {
		var err error
		positions, err = recallByKey[position](memory, positionKind)
		if err != nil {
			return nil, err
		}
	}
	outlooks := make([]Outlook, len(jobs))
	for i, job := range jobs {
		o := Outlook{Job: job.Name, Part: job.Part, Server: job.Server.Name, Enabled: job.Enabled, Starts: []Start{}}
		for _, after := range job.After {
			o.After = append(o.After, after.Job)
		}
		zone := time.Local
		if job.Window != nil {
			span, found := job.Window.NextSpan(now)
			o.Open = found && !span.Open.After(now)
			o.Window = job.Window.Name
			o.Opens = span.Open
			o.Closes = span.Close
			zone = job.Window.Zone
		}
		if job.Schedule != nil {
			o.Schedule = job.Schedule.String()
			zone = job.Schedule.Zone
		}
		if job.Enabled {
			e := entry{position: positions[keyOf(job)]}
			e.setJob(job, now)
			o.Starts = e.foresee(now, count, zone)
		}
		outlooks[i] = o
	}
	return outlooks, nil
}

// foresee plays the entry forward.
func (e *entry) foresee(now time.Time, count int, zone *time.Location) []Start {
	starts := []Start{}
	for len(starts) < count && !now.IsZero() {
		e.advance(now)
		if req, ready := e.request(now); ready {
			starts = append(starts, Start{e.Pending.Due.In(zone), now.In(zone), req.Until(now).In(zone)})
			e.Pending = pendingStart{}
		}
		now = e.nextWake(now)
		if !now.IsZero() {
			now = opening(e.job, now)
		}
	}
	return starts
}
