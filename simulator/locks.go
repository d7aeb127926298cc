package simulator

import (
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/simulator/tsql"
)

// LockMode is a lock's strength, named as in wait types.
type LockMode string

// The lock modes.
const (
	SchemaStability LockMode = "SCH_S"
	IntentShared    LockMode = "IS"
	IntentExclusive LockMode = "IX"
	Shared          LockMode = "S"
	Exclusive       LockMode = "X"
	SchemaChange    LockMode = "SCH_M"
)

func (a LockMode) allows(b LockMode) bool {
	either := func(mode LockMode) bool { return a == mode || b == mode }
	switch {
	case either(SchemaChange):
		return false
	case either(SchemaStability):
		return true
	case either(Exclusive):
		return false
	}
	return either(IntentShared) || a == b
}

// claim is a lock that is held or waited for.
type claim struct {
	session *session
	mode    LockMode
	// polite lets later claims pass while it waits, as WAIT_AT_LOW_PRIORITY does.
	polite bool
	// lasting outlives the statement.
	lasting bool

	since   float64
	held    bool
	granted chan struct{}
}

// lockQueue holds the claims on one resource, in order of arrival.
type lockQueue struct{ claims []*claim }

// blocker is the session that a claim must wait for, or nil: a holder, or else someone ahead in the queue.
func (q *lockQueue) blocker(c *claim) *session {
	var waiter *session
	ahead, converting := true, slices.ContainsFunc(q.claims, func(o *claim) bool { return o.session == c.session && o.held })
	for _, other := range q.claims {
		ahead = ahead && other != c
		switch {
		case other.session == c.session || other.mode.allows(c.mode):
		case other.held:
			return other.session
		case ahead && !other.polite && !converting && waiter == nil:
			waiter = other.session
		}
	}
	return waiter
}

func (q *lockQueue) grant() {
	for _, c := range q.claims {
		if !c.held && q.blocker(c) == nil {
			c.held = true
			close(c.granted)
		}
	}
}

// ask queues a claim on a resource, which is any comparable value: a *table, for one.
func (s *Server) ask(resource any, c *claim) {
	if s.locks[resource] == nil {
		s.locks[resource] = &lockQueue{}
	}
	q := s.locks[resource]
	c.since, c.granted, q.claims = s.clock.Seconds(), make(chan struct{}), append(q.claims, c)
	q.grant()
}

// withdraw drops some of a resource's claims.
func (s *Server) withdraw(resource any, drop func(*claim) bool) {
	if q := s.locks[resource]; q != nil {
		q.claims = slices.DeleteFunc(q.claims, drop)
		if q.grant(); len(q.claims) == 0 {
			delete(s.locks, resource)
		}
	}
}

// unlock drops the claims of a session's statement or, with all, of the session.
func (s *Server) unlock(se *session, all bool) {
	for resource := range s.locks {
		s.withdraw(resource, func(c *claim) bool { return c.session == se && (all || !c.lasting) })
	}
}

var errLockTimeout = tsql.Errorf(1222, 16, "Lock request time out period exceeded.")

// lock takes a lock until the statement ends, within the session's lock timeout.
func (r *request) lock(resource any, mode LockMode) error {
	return r.wait(resource, &claim{mode: mode, lasting: mode == SchemaChange && r.transactions > 0}, r.lockPatience())
}

// lockPatience is the session's lock timeout in real time; negative is for ever.
func (r *request) lockPatience() time.Duration {
	if r.lockTimeout < 0 {
		return -1
	}
	return r.server.clock.Real(float64(r.lockTimeout) / 1000)
}

// wait makes a claim, and returns errLockTimeout if it is not granted within patience.
func (r *request) wait(resource any, c *claim, patience time.Duration) (err error) {
	c.session = r.session
	if r.server.ask(resource, c); c.held {
		return nil
	}
	var timeout <-chan time.Time
	if patience >= 0 {
		timeout = time.After(patience)
	}
	r.unlocked(func() {
		select {
		case <-c.granted:
		case <-timeout:
			err = errLockTimeout
		case <-r.ctx.Done():
			err = context.Cause(r.ctx)
		}
	})
	if err != nil {
		r.server.withdraw(resource, func(other *claim) bool { return other == c })
	}
	return err
}

// lockWait is a row of sys.dm_os_waiting_tasks.
type lockWait struct {
	*claim
	blocker      int
	milliseconds int64
}

func (s *Server) lockWaits() (waits []lockWait) {
	for _, q := range s.locks {
		for _, c := range q.claims {
			if !c.held {
				waits = append(waits, lockWait{c, q.blocker(c).id, int64(1000 * (s.clock.Seconds() - c.since))})
			}
		}
	}
	return waits
}
