package admission

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/maintd/maintd/tasks"
)

// Terms are what admission is told of a run. They never change.
type Terms struct {
	ID  int64
	Job string
	// Server and Address are as the config has them.
	Server, Address string
	// Queue is where most of its work goes.
	Queue    tasks.Queue
	Started  time.Time
	Deadline Deadline
	// FinishOnClose lets running steps outlast the deadline.
	FinishOnClose bool
	// Stopping reports whether the run starts nothing more.
	Stopping func() bool
}

// Deadline is when a run's time is up. The zero Deadline never comes.
type Deadline struct {
	At     time.Time
	Reason string
}

// Passed reports whether the time is up.
func (d Deadline) Passed(now time.Time) bool { return !d.At.IsZero() && !now.Before(d.At) }

// Standing is how a run stands on one server, from before it connects until it ends.
type Standing struct {
	Holds *Holds
	Work  *Workload

	terms  Terms
	pauses *Pauses
	broker Broker

	reached    atomic.Pointer[reached]
	awaitsTurn atomic.Bool
}

// reached is who a run's server has proved to be.
type reached struct {
	instance   string
	serverName string
}

// Connected notes the server's instance, and its @@SERVERNAME.
func (s *Standing) Connected(instance, serverName string) {
	s.reached.Store(&reached{instance, serverName})
}

// Instance is empty until the run has connected.
func (s *Standing) Instance() string {
	if server := s.reached.Load(); server != nil {
		return server.instance
	}
	return ""
}

// Stopping reports whether the run starts nothing more.
func (s *Standing) Stopping() bool { return s.terms.Stopping() }

// ServerAway holds the run's work until ServerBack.
func (s *Standing) ServerAway(err error) { s.Holds.setAway(err.Error()) }

// ServerBack lets it go on.
func (s *Standing) ServerBack() {
	if back := s.Holds.setAway(""); back {
		s.broker.Wake()
	}
}

// Planned notes that all of a database's work has been sent.
func (s *Standing) Planned(database string) {
	if lastWithLeftovers := s.Work.planned(database); lastWithLeftovers {
		s.broker.Wake()
	}
}

// Reconsider has the tables that are held admitted afresh.
func (s *Standing) Reconsider() { s.broker.Release(s.terms.ID) }

// ReconsiderTurns does so if any of them may wait for another replica.
func (s *Standing) ReconsiderTurns() {
	if s.awaitsTurn.Swap(false) {
		s.Reconsider()
	}
}

// Paused says what pause holds the run back, or is empty.
func (s *Standing) Paused(now time.Time) string {
	return s.pauses.reasonFor(s.terms, s.Instance(), now)
}

// HeldDatabases lists those with work that a guard holds back, by name.
func (s *Standing) HeldDatabases() []string {
	return slices.DeleteFunc(s.Holds.pressed(), func(name string) bool { return !s.Work.hasTablesIn(name) })
}

// guardReasons says, for each of the held databases, what holds it.
func (s *Standing) guardReasons() (reasons []string) {
	for _, name := range s.HeldDatabases() {
		if reason := s.Holds.Pressure(name); reason != "" {
			reasons = append(reasons, name+": "+reason)
		}
	}
	return reasons
}

// FindStandstill looks at all that admission knows of. A disabled queue is the broker's to tell.
func (s *Standing) FindStandstill(now time.Time) Standstill {
	if reason := s.Holds.Away(); reason != "" {
		return Standstill{Cause: HeldByServer, Reason: reason}
	}
	if reason := s.Paused(now); reason != "" {
		return Standstill{Cause: HeldByPause, Reason: reason}
	}
	if reasons := s.guardReasons(); len(reasons) > 0 && s.Work.Counts().Readers == 0 {
		return Standstill{Cause: HeldByGuard, Reason: reasons[0]}
	}
	return Standstill{}
}

// Reasons lists all that holds any of the run's work back.
func (s *Standing) Reasons() []string {
	reasons := s.guardReasons()
	if standstill := s.Holds.Standstill(); standstill.Cause != NotHeld && standstill.Cause != HeldByGuard {
		reasons = append(reasons, standstill.Reason)
	}
	return reasons
}

// InHand lists the databases that a later run of the job must leave to this one.
func (s *Standing) InHand() []string {
	if s.Stopping() {
		return s.Work.withOwnTables()
	}
	return slices.Concat(s.Work.withOwnTables(), s.Work.Unplanned())
}

// Awaits reports whether the run will yet start on work for a database in a lane that coalesces.
func (s *Standing) Awaits(database string, queue tasks.Queue) bool {
	return !s.Stopping() && s.Work.awaits(database, queue)
}

// LetsOverlap reports whether a later run of the job may start beside this one. A
// scheduled one needs only this run's list of databases, and leaves out those in
// hand. One that somebody waits for starts once this one has none in hand.
func (s *Standing) LetsOverlap(attended bool, now time.Time) bool {
	switch {
	case s.Paused(now) != "":
		return false
	case attended:
		return s.Work.Selected() && len(s.Work.Unplanned()) == 0 && len(s.Work.withOwnTables()) == 0
	}
	return s.Work.Selected() || s.Stopping()
}
