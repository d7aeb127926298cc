package sqlserver

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/maintd/maintd/backoff"
)

// logIn never repeats a login that was refused, which would lock the account out.
//
// It also tells a database that is not back yet from one that the login may not
// enter, though the server answers both alike. One that has let the pool in
// before is away. Any other gets a few seconds.
func (p *Pool) logIn(ctx context.Context, database string) (*Session, error) {
	const tries = 3
	admittedBefore, refusal := p.logins.earlier(database)
	if refusal != nil {
		return nil, refusal
	}
	dsn := p.dsn
	if database != "" {
		dsn = dsn.with("database", database)
	}
	for try := 1; ; try++ {
		s, err := login(ctx, dsn, p.dialer)
		p.logins.note(database, err)
		if errors.Is(err, errHungUp) && p.server.Load() != nil { // the handshake has worked before
			return nil, Mark(Away, err)
		}
		if database == "" || admittedBefore || !Has(err, CannotOpenDatabase) {
			return s, err
		}
		if try == tries {
			return nil, Mark(Permanent, err)
		}
		if backoff.Sleep(ctx, time.Second) != nil {
			return nil, err
		}
	}
}

// logins remembers the databases that have admitted a pool, with nil, and those that have refused its login.
type logins struct {
	mu      sync.Mutex
	answers map[string]error
}

func (l *logins) note(database string, err error) {
	if err != nil && !LoginRefused(err) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.answers == nil {
		l.answers = map[string]error{}
	}
	l.answers[database] = err
}

func (l *logins) earlier(database string) (admitted bool, refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	refusal, answered := l.answers[database]
	return answered && refusal == nil, refusal
}
