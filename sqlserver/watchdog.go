package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// askInterval is how long the server may be silent before the watchdog asks
// about the request, and how often it asks from then on.
const askInterval = 5 * time.Second

// timeLimits say how long an exchange may take.
type timeLimits struct {
	// silence is how long it may go without a sign of life: a byte of its
	// reply or, if asks is set, another session's sight of its request.
	silence time.Duration
	asks    bool
	// total ends it even while it shows signs of life. Zero is never.
	total time.Duration
}

var (
	// instant is for what a healthy server answers at once, as the watchdog's own question.
	instant = timeLimits{silence: loginTimeout}
	// lengthy is for maintenance work. Its silence is reached only where the server cannot be asked.
	lengthy = timeLimits{silence: 24 * time.Hour, asks: true}
)

// brief is for everything else, such as reading a catalog. Where the login
// cannot see its requests, a slow answer looks like a lost one.
func (p *Pool) brief() timeLimits {
	if p.server.Load() == nil {
		return instant // there is no other session yet
	}
	limits := timeLimits{silence: 5 * time.Minute, asks: true, total: 15 * time.Minute}
	if p.retried {
		limits.silence = 30 * time.Second << min(p.timeouts.Load(), 5)
	}
	return limits
}

// WillRetry tells a new pool that its user repeats what fails. It then gives a
// silent read up sooner, and waits twice as long after each that it has.
func (p *Pool) WillRetry() { p.retried = true }

// sighting is what another session sees of a request.
type sighting int

const (
	unknown sighting = iota
	atWork
	gone
)

// ErrSilent is wrapped when a connection is given up for want of a reply.
var ErrSilent = errors.New("no answer")

// watch closes the session's connection if an exchange outlasts its limits,
// or if its request is gone and no reply has come. The exchange ends by calling
// stop, which says why the connection was closed, if it was.
func (s *Session) watch(limits timeLimits) (stop func() error) {
	began := time.Now()
	ended := make(chan struct{})
	verdict := make(chan error, 1)
	timer := time.AfterFunc(askInterval, func() {
		err := s.awaitTrouble(began, limits, ended)
		if err != nil {
			s.sockets.close()
		}
		verdict <- err
	})
	return func() error {
		if timer.Stop() {
			return nil
		}
		close(ended)
		return <-verdict
	}
}

// awaitTrouble returns nil once the exchange has ended.
func (s *Session) awaitTrouble(began time.Time, limits timeLimits, ended <-chan struct{}) error {
	alive := began
	asked := began
	missed := false // the request was gone at the last look, when its reply may have been on its way
	for {
		seen := unknown
		if limits.asks && s.sockets.heard().Before(time.Now().Add(-askInterval/2)) {
			answer := make(chan sighting, 1)
			r := s.request()
			go func() { answer <- s.pool.sight(r) }()
			select {
			case seen = <-answer:
			case <-ended:
				return nil
			}
		}
		now := time.Now()
		heard := s.sockets.heard()
		if heard.After(alive) {
			alive = heard
		}
		switch {
		case seen == gone && missed && !heard.After(asked):
			return fmt.Errorf("%w came, though the server has ended the request", ErrSilent)
		case limits.total > 0 && now.Sub(began) >= limits.total:
			return fmt.Errorf("%w within %s", ErrSilent, limits.total)
		case seen == atWork:
			alive = now
		case now.Sub(alive) >= limits.silence:
			if limits.asks {
				s.pool.timeouts.Add(1)
			}
			return fmt.Errorf("%w within %s", ErrSilent, limits.silence)
		}
		missed = seen == gone
		asked = now
		select {
		case <-time.After(askInterval):
		case <-ended:
			return nil
		}
	}
}

// request names what a session is doing, to another session.
type request struct {
	session   int
	loginTime time.Time
	database  string
	workLock  workLock
}

func (s *Session) request() request {
	return request{s.ID, s.loginTime, s.entered, s.workLock}
}

// sight looks for a request. The pool's watchdogs take turns, and so share one session.
func (p *Pool) sight(r request) sighting {
	ctx, cancel := context.WithTimeout(p.ctx, 2*loginTimeout)
	defer cancel()
	if p.asking.lock(ctx) != nil {
		return unknown
	}
	defer p.asking.unlock()
	seen, err := p.look(ctx, r)
	if err != nil {
		return unknown
	}
	return seen
}

func (p *Pool) look(ctx context.Context, r request) (sighting, error) {
	database := r.database
	azure := p.server.Load().Edition == AzureDatabase
	if !azure && r.workLock.resource == "" {
		database = "" // any database shows every request
	}
	s, err := p.get(ctx, database, readUncommitted, instant)
	if err != nil {
		return unknown, err
	}
	defer s.Release()
	if r.workLock.resource != "" {
		held, err := s.lockHeld(ctx, r.workLock.resource)
		if held && r.workLock.mayLinger {
			return unknown, err
		}
		return sightingOf(held), err
	}
	// The server shows a login that may not see other sessions an empty list.
	if sees, err := s.seesSessions(ctx); err != nil || !sees {
		return unknown, err
	}
	type row struct {
		loginTime time.Time
		working   bool
	}
	rows, err := query(ctx, s, instant, `SELECT s.login_time, CASE WHEN r.session_id IS NULL THEN 0 ELSE 1 END
FROM sys.dm_exec_sessions AS s LEFT JOIN sys.dm_exec_requests AS r ON r.session_id = s.session_id WHERE s.session_id = @p1`,
		func(found *row) []any { return []any{&found.loginTime, &found.working} }, r.session)
	if len(rows) == 0 && azure {
		return unknown, err // some tiers hide other sessions whatever the database allows
	}
	return sightingOf(len(rows) > 0 && rows[0].loginTime.Equal(r.loginTime) && rows[0].working), err
}

func sightingOf(found bool) sighting {
	if found {
		return atWork
	}
	return gone
}
