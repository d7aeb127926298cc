package dispatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// pauseKind is the kind of the one fact that lists the pauses.
const pauseKind = "pauses"

// Pause holds new steps back, across restarts. An empty Job or Server means
// all, but log backups are paused only by their job's name.
type Pause struct {
	Job    string `json:"job,omitempty"`
	Server string `json:"server,omitempty"`
	// Until is zero for a pause that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

func (p Pause) over(now time.Time) bool { return !p.Until.IsZero() && !now.Before(p.Until) }

// Pauses lists the pauses in force.
func Pauses(log history.Log) ([]Pause, error) {
	facts, err := log.Recall("", "", pauseKind)
	if len(facts) == 0 {
		return []Pause{}, err
	}
	pauses, err := tasks.Decode[[]Pause](facts[0].Value)
	return slices.DeleteFunc(pauses, func(p Pause) bool { return p.over(time.Now()) }), err
}

// Pause adds a pause, in place of one for the same job and server. Running steps go on.
func (d *Dispatcher) Pause(p Pause) error {
	return d.changePauses(func(old Pause) bool { return old.Job == p.Job && old.Server == p.Server }, p)
}

// Resume lifts the pauses of a job and a server, or of all where they are empty. A wider pause stays in force.
func (d *Dispatcher) Resume(job, server string) error {
	return d.changePauses(func(p Pause) bool { return (job == "" || p.Job == job) && (server == "" || p.Server == server) })
}

func (d *Dispatcher) changePauses(lift func(Pause) bool, add ...Pause) error {
	defer d.broker.Wake()
	return d.store.Write(func(tx *state.Tx) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.pauses = append(slices.DeleteFunc(d.pauses, func(p Pause) bool { return p.over(time.Now()) || lift(p) }), add...)
		return history.SaveFacts(tx, tasks.Fact{Kind: pauseKind, Value: tasks.Encode(d.pauses)})
	})
}

// paused says what pause holds the run back, or is empty.
func (r *Run) paused(now time.Time) string {
	for _, p := range r.d.pauses {
		if p.over(now) || p.Job == "" && r.queue == tasks.LogBackups || !(Selector{Job: p.Job, Server: p.Server}).Matches(r.record) {
			continue
		}
		if p.Until.IsZero() {
			return "paused until `maintd resume`"
		}
		return fmt.Sprintf("paused until %s", p.Until.Local().Format("2006-01-02 15:04 MST"))
	}
	return ""
}
