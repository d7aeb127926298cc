package admission

import (
	"maps"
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

// Run is how a run stands on one server, from before it connects until it ends.
type Run struct {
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
func (r *Run) Connected(instance, serverName string) { r.reached.Store(&reached{instance, serverName}) }

// Instance is empty until the run has connected.
func (r *Run) Instance() string {
	if server := r.reached.Load(); server != nil {
		return server.instance
	}
	return ""
}

// ServerAway holds the run's work until ServerBack.
func (r *Run) ServerAway(err error) { r.Holds.setAway(err.Error()) }

// ServerBack lets it go on.
func (r *Run) ServerBack() {
	if back := r.Holds.setAway(""); back {
		r.broker.Wake()
	}
}

// Planned notes that all of a database's work has been sent.
func (r *Run) Planned(database string) {
	if lastWithLeftovers := r.Work.planned(database); lastWithLeftovers {
		r.broker.Wake()
	}
}

// Reconsider has the tables that are held admitted afresh.
func (r *Run) Reconsider() { r.broker.Release(r.terms.ID) }

// ReconsiderTurns does so if any of them waits for another replica.
func (r *Run) ReconsiderTurns() {
	if r.awaitsTurn.Swap(false) {
		r.Reconsider()
	}
}

// Paused says what pause holds the run back, or is empty.
func (r *Run) Paused(now time.Time) string { return r.pauses.reasonFor(r.terms, r.Instance(), now) }

// HeldDatabases lists those with work that a guard holds back, by name.
func (r *Run) HeldDatabases() []string {
	names := slices.Sorted(maps.Keys(r.Holds.pressures()))
	return slices.DeleteFunc(names, func(name string) bool { return !r.Work.hasTablesIn(name) })
}

// guardReasons says, for each of the held databases, what holds it.
func (r *Run) guardReasons() (reasons []string) {
	for _, name := range r.HeldDatabases() {
		if reason := r.Holds.Pressure(name); reason != "" {
			reasons = append(reasons, name+": "+reason)
		}
	}
	return reasons
}

// FindStandstill looks at all that admission knows of. A disabled queue is the broker's to tell.
func (r *Run) FindStandstill(now time.Time) Standstill {
	if reason := r.Holds.Away(); reason != "" {
		return Standstill{Cause: HeldByServer, Reason: reason}
	}
	if reason := r.Paused(now); reason != "" {
		return Standstill{Cause: HeldByPause, Reason: reason}
	}
	if reasons := r.guardReasons(); len(reasons) > 0 && r.Work.Counts().Readers == 0 {
		return Standstill{Cause: HeldByGuard, Reason: reasons[0]}
	}
	return Standstill{}
}

// Reasons lists all that holds any of the run's work back.
func (r *Run) Reasons() []string {
	reasons := r.guardReasons()
	if standstill := r.Holds.Standstill(); standstill.Cause != NotHeld && standstill.Cause != HeldByGuard {
		reasons = append(reasons, standstill.Reason)
	}
	return reasons
}

// InHand lists the databases that a later run of the job must leave to this one.
func (r *Run) InHand() []string {
	if r.terms.Stopping() {
		return r.Work.withOwnTables()
	}
	return slices.Concat(r.Work.withOwnTables(), r.Work.Unplanned())
}

// Awaits reports whether the run will yet start on work for a database in a lane that coalesces.
func (r *Run) Awaits(database string, queue tasks.Queue) bool {
	return !r.terms.Stopping() && r.Work.awaits(database, queue)
}

// LetsOverlap reports whether a later run of the job may start beside this one. A
// scheduled one needs only this run's list of databases, and leaves out those in
// hand. One that somebody waits for starts once this one has none in hand.
func (r *Run) LetsOverlap(attended bool, now time.Time) bool {
	switch {
	case r.Paused(now) != "":
		return false
	case attended:
		return r.Work.Selected() && len(r.Work.Unplanned()) == 0 && len(r.Work.withOwnTables()) == 0
	}
	return r.Work.Selected() || r.terms.Stopping()
}
