// Package admission decides which step starts now, and on how many cores.
// Limits, deadlines, pauses, the guards' holds and the replicas' turns all act
// here, in Gate.Admit. It does no I/O, and nothing else counts readers.
//
// No lock here is held while another is taken, or while the broker is called.
package admission

import (
	"slices"

	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/tasks"
)

// Broker is told when a decision may have changed. None of its methods blocks.
type Broker interface {
	// Wake has it ask again about what was told to Wait.
	Wake()
	// Release has it ask again about a run's tables that were told to Hold.
	Release(run int64)
	SetMaxReaders(lane string, limit int)
}

// Directory knows which server answers at which address.
type Directory interface {
	Current(instance string) string
	MayBe(address string, names []string) bool
	Likely(address string, names []string) bool
}

// Fleet is the admission of all servers, with what they share.
type Fleet struct {
	Pauses *Pauses

	broker    Broker
	directory Directory
	turns     *turns
	shared    *sharedLimits
	// servers are those that have runs, by instance. Only Join and Leave touch it.
	servers map[string]*server
}

// New returns a Fleet with no runs.
func New(broker Broker, directory Directory, pauses []Pause) *Fleet {
	return &Fleet{
		Pauses:    &Pauses{list: pauses},
		broker:    broker,
		directory: directory,
		turns:     &turns{directory: directory, byJob: map[string][]*Standing{}},
		shared:    &sharedLimits{busy: map[sharedLimit]int{}},
		servers:   map[string]*server{},
	}
}

// NewStanding admits nothing yet: the run has still to connect, and to Join its server.
func (f *Fleet) NewStanding(terms Terms) *Standing {
	return &Standing{
		Holds:  &Holds{pressure: map[string]pressure{}},
		Work:   newWorkload(terms.Queue),
		terms:  terms,
		pauses: f.Pauses,
		broker: f.broker,
	}
}

// TakeTurns has the job's runs on other replicas reckon with a run, until EndTurns.
func (f *Fleet) TakeTurns(run *Standing) { f.turns.add(run) }

// EndTurns has them look again at the work that has waited for it.
func (f *Fleet) EndTurns(run *Standing) {
	for _, other := range f.turns.remove(run) {
		other.ReconsiderTurns()
	}
}

// Join gives a connected run its gate. The estimator is used if the server has no other run.
// Join and Leave must be called on the store's writer, so that the broker hears of limits in order.
func (f *Fleet) Join(run *Standing, limits Limits, estimator *pacing.Estimator) *Gate {
	s := f.find(run.Instance())
	if s == nil {
		s = newServer(run.Instance(), estimator)
		f.servers[s.instance] = s
	}
	gate := &Gate{run: run, server: s, seat: s.join(run.terms, limits), turns: f.turns, shared: f.shared}
	f.announceLimits(s)
	return gate
}

// Leave takes a run off its server. Its tables must have been closed.
func (f *Fleet) Leave(gate *Gate) {
	s := gate.server
	if runsLeft := s.leave(gate.seat); runsLeft == 0 {
		delete(f.servers, s.instance)
	}
	f.announceLimits(s)
}

// find also finds a server whose runs began before it was proved to be that instance.
func (f *Fleet) find(instance string) *server {
	if s := f.servers[instance]; s != nil {
		return s
	}
	for _, s := range f.servers {
		if f.directory.Current(s.instance) == instance {
			return s
		}
	}
	return nil
}

func (f *Fleet) announceLimits(s *server) {
	for lane, readers := range s.applyLimits() {
		f.broker.SetMaxReaders(lane, readers)
	}
	f.broker.Wake()
}

// LaneName is the broker's name for one of an instance's queues.
func LaneName(instance string, queue tasks.Queue) string { return instance + "/" + string(queue) }

// LaneNames are the broker's names for all the queues of an instance.
func LaneNames(instance string) (names []string) {
	for _, queue := range tasks.Queues {
		names = append(names, LaneName(instance, queue))
	}
	return names
}

// mayUse reports whether a run of one queue may have work in another.
func mayUse(own, other tasks.Queue) bool {
	return own == other || slices.Contains(own.Policy().LeadsTo, other)
}
