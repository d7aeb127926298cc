package mssql

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"
)

// ErrLocked means that another session holds the application lock.
var ErrLocked = errors.New("another maintd holds the job's lock on the server")

// Lock is an application lock, held by a session that does nothing else. It
// ends with that session, so Hold must be asked before each piece of work.
type Lock struct {
	pool     *Pool
	resource string

	turn     turn
	session  *Session
	verified time.Time // when the last successful check began
}

// NewLock returns a lock that is not held yet, and that the caller releases.
func NewLock(pool *Pool, name string) *Lock {
	if len(name) > 200 { // the server would cut it at 255 characters
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return &Lock{pool: pool, resource: markPrefix + name, turn: make(turn, 1)}
}

// Hold proves that the lock is held now, taking it if it is not. Callers that
// wait together share one round trip.
func (l *Lock) Hold(ctx context.Context) error {
	asked := time.Now()
	if err := l.turn.take(ctx); err != nil {
		return err
	}
	defer l.turn.give()
	if l.session != nil && l.verified.After(asked) {
		return nil
	}
	began := time.Now()
	if l.session == nil || l.session.ping() != nil {
		if err := l.take(ctx); err != nil {
			return err
		}
	}
	l.verified = began
	return nil
}

func (l *Lock) take(ctx context.Context) error {
	if old := l.session; old != nil {
		l.session = nil
		// The server may not have noticed the broken connection, and would keep
		// the lock for it. If this fails, so does the attempt below.
		_ = l.pool.End(TryOnce(), old, func([]Lingering) {})
	}
	s, err := l.pool.Get(ctx, "")
	if err != nil {
		return err
	}
	// The short wait lets the server finish logging the last holder out.
	code, err := s.Call(ctx, "sys.sp_getapplock @Resource = "+Literal(l.resource)+", @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = 500")
	switch {
	case err != nil:
		err = s.setupError(err)
	case code == -1:
		err = ErrLocked
	case code < 0:
		err = fmt.Errorf("sp_getapplock returned %d", code)
	default:
		l.session = s
		return nil
	}
	s.Close()
	return err
}

// Release gives the lock up.
func (l *Lock) Release() {
	l.turn <- struct{}{}
	defer l.turn.give()
	if l.session != nil {
		l.session.Close()
		l.session = nil
	}
}
