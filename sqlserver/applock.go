package sqlserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrLocked means that another session holds the application lock.
var ErrLocked = errors.New("another maintd holds the job's lock on the server")

// Lock is an application lock, held by a session that does nothing else. It
// ends with that session, so Hold must be asked before each piece of work.
//
// The server may keep a session whose connection is lost, and not every login
// can kill it. So the holder also takes a lock that names its owner. While a
// lost session of the same owner has the lock, it keeps others off all the same.
type Lock struct {
	pool                    *Pool
	resource, ownerResource string

	mu       slowMutex
	session  *Session
	borrowed bool      // from a lost session
	verified time.Time // when the last successful check began
}

// NewLock returns a lock that is not held yet, and that the caller releases.
// The owner sees to it that only one of its runs wants the lock at a time.
func NewLock(pool *Pool, name, owner string) *Lock {
	if len(name) > 200 { // the server would cut it at 255 characters
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	ownerResource := fmt.Sprintf("%sowner:%x", markPrefix, sha256.Sum256([]byte(owner+"\n"+name)))
	return &Lock{pool: pool, resource: markPrefix + name, ownerResource: ownerResource, mu: make(slowMutex, 1)}
}

// Hold proves that the lock is held now, taking it if it is not. Callers that
// wait together share one round trip.
func (l *Lock) Hold(ctx context.Context) error {
	asked := time.Now()
	if err := l.mu.lock(ctx); err != nil {
		return err
	}
	defer l.mu.unlock()
	if l.connected() && l.verified.After(asked) {
		return nil
	}
	began := time.Now()
	if !l.connected() || l.confirm() != nil {
		if err := l.takeAfresh(ctx); err != nil {
			return err
		}
	}
	l.verified = began
	return nil
}

func (l *Lock) connected() bool { return l.session != nil && !l.session.lost }

// confirm takes no context, since a cancel could cost the session.
func (l *Lock) confirm() error {
	if l.borrowed {
		return l.take(context.Background(), 0)
	}
	return l.session.ping()
}

func (l *Lock) takeAfresh(ctx context.Context) (err error) {
	if old := l.session; old != nil {
		// The server may not have noticed the broken connection, and would keep the lock for it.
		if err := l.pool.End(ctx, old, Ending{Hurried: true}); Passing(err) {
			old.lose()
			return Mark(Away, err)
		}
	}
	l.session, err = l.pool.Get(ctx, "")
	if err != nil {
		return err
	}
	// The short wait lets the server finish logging the last holder out.
	err = l.take(ctx, 500*time.Millisecond)
	if err == nil {
		return nil
	}
	l.session.Close()
	if !l.session.lost { // else it may hold the lock, and the next try ends it
		l.session = nil
	}
	return err
}

func (l *Lock) take(ctx context.Context, wait time.Duration) error {
	const timedOut = -1
	s := l.session
	code, err := s.Call(ctx, takeLockCall(l.resource, wait)+"; IF @result >= 0 EXEC "+takeLockCall(l.ownerResource, wait))
	l.borrowed = false
	if err == nil && code == timedOut {
		l.borrowed, err = s.lockHeld(ctx, l.ownerResource)
	}
	switch {
	case err != nil:
		return s.setupError(err)
	case code >= 0, l.borrowed:
		return nil
	case code == timedOut:
		return ErrLocked
	}
	return fmt.Errorf("sp_getapplock returned %d", code)
}

// Release gives the lock up.
func (l *Lock) Release() {
	l.mu <- struct{}{}
	defer l.mu.unlock()
	if l.session != nil {
		l.session.Close()
		l.session = nil
	}
}

func takeLockCall(resource string, wait time.Duration) string {
	return fmt.Sprintf("sys.sp_getapplock @Resource = %s, @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = %d",
		Literal(resource), wait.Milliseconds())
}

func releaseLockCall(resource string) string {
	return "sys.sp_releaseapplock @Resource = " + Literal(resource) + ", @LockOwner = 'Session'"
}

// lockHeld reports whether another session holds an application lock in this session's database.
func (s *Session) lockHeld(ctx context.Context, resource string) (bool, error) {
	free, err := query(ctx, s, instant, "SELECT APPLOCK_TEST(N'public', @p1, N'Exclusive', N'Session')",
		func(free *bool) []any { return []any{free} }, resource)
	return slices.Contains(free, false), err
}

// SameServer proves whether two pools lead to one server: only then does a
// session of the other see a lock that a session of this one holds.
func (p *Pool) SameServer(ctx context.Context, other *Pool) (bool, error) {
	here, err := p.Get(ctx, "")
	if err != nil {
		return false, err
	}
	defer here.Close() // which gives the lock up
	resource := markPrefix + "same-server:" + rand.Text()
	if code, err := here.Call(ctx, takeLockCall(resource, 0)); err != nil || code < 0 {
		return false, cmp.Or(err, fmt.Errorf("sp_getapplock returned %d", code))
	}
	there, err := other.Get(ctx, "")
	if err != nil {
		return false, err
	}
	defer there.Release()
	seen, err := there.lockHeld(ctx, resource)
	if err != nil || seen {
		return seen, err
	}
	return false, here.ping() // a lock that was lost meanwhile proves nothing
}
