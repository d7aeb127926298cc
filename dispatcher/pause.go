package dispatcher

import (
	"slices"
	"time"

	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// pauseKind is the kind of the one fact that lists the pauses.
const pauseKind = "pauses"

// Pause holds new steps back, across restarts.
type Pause = admission.Pause

// Pauses lists the pauses in force.
func Pauses(log history.Log) ([]Pause, error) {
	facts, err := log.Recall("", "", pauseKind)
	if len(facts) == 0 {
		return []Pause{}, err
	}
	pauses, err := tasks.Decode[[]Pause](facts[0].Value)
	return slices.DeleteFunc(pauses, func(p Pause) bool { return p.Over(time.Now()) }), err
}

// Pause adds a pause, in place of one for the same job and server. Running steps go on.
func (d *Dispatcher) Pause(p Pause) error {
	return d.changePauses(func(pauses *admission.Pauses) []Pause { return pauses.Add(p) })
}

// Resume lifts the pauses of a job and a server, or of all where they are empty. A wider pause stays in force.
func (d *Dispatcher) Resume(job, server string) error {
	return d.changePauses(func(pauses *admission.Pauses) []Pause { return pauses.Lift(job, server) })
}

func (d *Dispatcher) changePauses(change func(*admission.Pauses) []Pause) error {
	defer d.parts.broker.Wake()
	return d.parts.store.Write(func(tx *state.Tx) error {
		inForce := change(d.parts.admission.Pauses)
		return history.SaveFacts(tx, tasks.Fact{Kind: pauseKind, Value: tasks.Encode(inForce)})
	})
}
