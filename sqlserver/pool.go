package sqlserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// LockTimeout is how long a statement waits for a lock unless its job says
	// otherwise. Users queue behind a waiting schema lock, so it is short.
	LockTimeout = 20 * time.Second

	// An idle session still holds a shared lock on its database.
	idleTimeout = 10 * time.Second

	markPrefix = "maintd:"
	markLength = 128 // all of CONTEXT_INFO, so padding never matters

	// SessionSettings are what filtered indexes, indexed views and computed columns need.
	// In an implicit transaction a rebuild would keep its locks, and be undone at logout.
	SessionSettings = "SET ANSI_NULLS ON; SET ANSI_PADDING ON; SET ANSI_WARNINGS ON; SET ARITHABORT ON; " +
		"SET CONCAT_NULL_YIELDS_NULL ON; SET QUOTED_IDENTIFIER ON; SET NUMERIC_ROUNDABORT OFF; " +
		"SET IMPLICIT_TRANSACTIONS OFF; SET DEADLOCK_PRIORITY LOW;"

	readCommitted   = "READ COMMITTED"
	readUncommitted = "READ UNCOMMITTED"
)

// Pool opens and reuses sessions on one server. It connects on first use.
type Pool struct {
	dsn     DSN
	dialer  Dialer
	token   string
	lost    atomic.Bool
	retried bool

	learning slowMutex
	server   atomic.Pointer[Server]

	// ctx ends when the pool is closed, and with it what goes on in the background.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	peerLogin  func() backgroundLogin
	asking     slowMutex
	timeouts   atomic.Int64 // of exchanges that the server could not be asked about

	stalls stalls
	logins logins

	mu     sync.Mutex
	idle   []*Session
	closed bool
}

// slowMutex is a mutex that is held across the network, so a waiter must be able to give up.
type slowMutex chan struct{}

func (m slowMutex) lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m slowMutex) unlock() { <-m }

// NewPool returns a pool that the caller closes. A nil dialer uses the network.
func NewPool(dsn DSN, dialer Dialer) *Pool {
	if dialer == nil {
		dialer = &net.Dialer{KeepAlive: 30 * time.Second}
	}
	p := &Pool{dsn: dsn, dialer: dialer, token: rand.Text(), learning: make(slowMutex, 1), asking: make(slowMutex, 1)}
	p.peerLogin = sync.OnceValue(p.logInBackground)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Token is part of the mark of each of the pool's sessions. With it, another
// process can tell them from everyone else's: see EndAll.
func (p *Pool) Token() string { return p.token }

// Lost reports whether any of the pool's sessions was ever lost.
func (p *Pool) Lost() bool { return p.lost.Load() }

// Address is the server's host and port, for messages.
func (p *Pool) Address() string { return p.dsn.Address() }

// Get returns a live session in a database, to be released by the caller. The
// empty name means master or, on Azure SQL Database, the DSN's database.
func (p *Pool) Get(ctx context.Context, database string) (*Session, error) {
	return p.get(ctx, database, readCommitted, p.brief())
}

// Catalog is Get for reading catalog views, which must not wait behind a rebuild.
func (p *Pool) Catalog(ctx context.Context, database string) (*Session, error) {
	return p.get(ctx, database, readUncommitted, p.brief())
}

func (p *Pool) get(ctx context.Context, database, isolation string, limits timeLimits) (*Session, error) {
	server, err := p.Server(ctx)
	if err != nil {
		return nil, err
	}
	// This batch doubles as the ping: once it has passed, a broken connection
	// can no longer be blamed on an idle socket.
	enter := LockTimeoutSQL(LockTimeout) + " SET DEADLOCK_PRIORITY LOW; SET TRANSACTION ISOLATION LEVEL " + isolation + ";"
	loginTo := database
	if server.Edition != AzureDatabase {
		enter += " USE " + Name(cmp.Or(database, "master")) + ";"
		loginTo = ""
	}
	for {
		s := p.take(loginTo)
		reused := s != nil
		if !reused {
			s, err = p.open(ctx, loginTo)
			if err != nil {
				return nil, err
			}
		}
		s.entered = database
		_, err := s.exec(ctx, limits, enter)
		if err == nil {
			return s, nil
		}
		lost := s.lost // once released, it may be someone else's
		s.Release()
		switch {
		case !lost || ctx.Err() != nil:
			return nil, err
		case !reused:
			return nil, Mark(Away, fmt.Errorf("cannot reach %s: %w", p.Address(), err))
		}
	}
}

// open logs in and marks the session as this pool's.
func (p *Pool) open(ctx context.Context, database string) (*Session, error) {
	s, err := p.logIn(ctx, database)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.pool = p
	s.database = database
	s.mark = make([]byte, markLength)
	rand.Read(s.mark)
	copy(s.mark, markPrefix+p.token)
	s.mark[markLength-1] |= 1 // the server may drop trailing zeros

	_, err = s.exec(ctx, instant, fmt.Sprintf("%s %s SET CONTEXT_INFO 0x%X;", SessionSettings, LockTimeoutSQL(LockTimeout), s.mark))
	if err == nil {
		_, err = query(ctx, s, instant, "SELECT session_id, login_time FROM sys.dm_exec_sessions WHERE session_id = @@SPID",
			func(*struct{}) []any { return []any{&s.ID, &s.loginTime} })
	}
	if err != nil {
		s.Close()
		return nil, s.setupError(err)
	}
	return s, nil
}

// setupError reports a connection that broke before any work as a server that is away.
func (s *Session) setupError(err error) error {
	err = fmt.Errorf("set up a session on %s: %w", s.pool.Address(), err)
	if s.lost {
		return Mark(Away, err)
	}
	return err
}

func (p *Pool) take(database string) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range slices.Backward(p.idle) {
		if s.database == database {
			p.idle = slices.Delete(p.idle, i, i+1)
			s.idle.Stop()
			return s
		}
	}
	return nil
}

func (p *Pool) put(s *Session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.idle = append(p.idle, s)
	s.idle = time.AfterFunc(idleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, s); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			s.Close()
		}
	})
	return true
}

// Close logs the idle sessions out, and the others when they are released.
func (p *Pool) Close() {
	p.cancel()
	p.asking <- struct{}{}
	p.asking.unlock()
	p.background.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, s := range p.idle {
		s.idle.Stop()
		s.Close()
	}
	p.idle = nil
}
