package sqlserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	driver "github.com/microsoft/go-mssqldb"
)

// Session is one connection, used by one goroutine at a time. Every exchange on
// it ends: a watchdog closes the connection when no reply is going to come.
type Session struct {
	// ID is the server's session id, which the server reuses after logout.
	ID int

	loginTime time.Time
	mark      []byte // its CONTEXT_INFO
	database  string // the one it logged in to, where USE is not allowed
	entered   string // the one it was last asked for
	sees      *bool  // other sessions; nil until that is known

	// working is set from the start of lengthy work until it is known to have
	// ended. workLock is the application lock that shows it to a blind login.
	working  bool
	workLock workLock

	pool    *Pool
	db      *sql.DB
	conn    *sql.Conn
	sockets *sockets
	idle    *time.Timer
	lost    bool
	closed  bool
}

// Exec runs one short batch and returns the text of its messages and errors,
// also when it fails. The error has the numbers of the first statement that
// failed, which may be one that the server ran on its own. A cancelled
// statement returns the context's cause.
func (s *Session) Exec(ctx context.Context, batch string) ([]string, error) {
	return s.exec(ctx, s.pool.brief(), batch)
}

// Work is Exec for one statement that may take hours.
func (s *Session) Work(ctx context.Context, statement string) ([]string, error) {
	sees, err := s.seesSessions(ctx)
	if err != nil {
		return nil, err
	}
	if !sees {
		statement = s.underWorkLock(statement)
	}
	return s.Script(ctx, statement)
}

// underWorkLock has a statement hold an application lock while it runs. Any login
// can see that, so it stands in for the request.
func (s *Session) underWorkLock(statement string) string {
	s.workLock = workLock{resource: markPrefix + "at-work:" + rand.Text()}
	take := "EXEC " + takeLockCall(s.workLock.resource, 0)
	release := "EXEC " + releaseLockCall(s.workLock.resource)
	if strings.HasPrefix(statement, "DBCC") { // it must go on past its errors
		s.workLock.mayLinger = true
		return fmt.Sprintf("%s;\n%s;\n%s", take, statement, release)
	}
	return fmt.Sprintf("%s;\nBEGIN TRY\n%s;\n%s;\nEND TRY BEGIN CATCH %[3]s; THROW; END CATCH", take, statement, release)
}

// workLock is the application lock of a blind login's statement. Its resource is empty if there is none.
type workLock struct {
	resource string
	// mayLinger is set if an error that ends the batch leaves it held.
	mayLinger bool
}

// Script is Work for a user's batch, to which nothing may be added.
func (s *Session) Script(ctx context.Context, batch string) ([]string, error) {
	defer s.beginWork()()
	return s.exec(ctx, lengthy, batch)
}

func (s *Session) beginWork() (end func()) {
	s.working = true
	return func() {
		if !s.lost {
			s.working = false
			s.workLock = workLock{}
		}
	}
}

func (s *Session) exec(ctx context.Context, limits timeLimits, batch string) ([]string, error) {
	sink := &messageSink{}
	err := s.exchange(ctx, limits, func() error {
		_, err := s.conn.ExecContext(context.WithValue(ctx, sinkKey{}, sink), batch)
		return s.explain(ctx, err)
	})
	return sink.take(), err
}

// exchange is the only way to the driver.
func (s *Session) exchange(ctx context.Context, limits timeLimits, talk func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	stop := s.watch(limits)
	err := talk()
	silence := stop()
	if silence == nil {
		return err
	}
	s.lose()
	if errors.Is(err, ErrLost) {
		return fmt.Errorf("%w: %w", ErrLost, silence)
	}
	return err // the reply came at the last moment, or the caller had given up
}

// Call runs a procedure, given with its quoted arguments, and returns its return code.
func (s *Session) Call(ctx context.Context, procedure string) (int, error) {
	messages, err := s.Exec(ctx, "DECLARE @result int; EXEC @result = "+procedure+"; PRINT @result")
	if err != nil {
		return 0, err
	}
	if len(messages) == 0 {
		return 0, errors.New("the server sent no return code")
	}
	return strconv.Atoi(messages[len(messages)-1])
}

// SetLockTimeout holds until the session is released. Negative waits for ever.
func (s *Session) SetLockTimeout(ctx context.Context, timeout time.Duration) error {
	_, err := s.Exec(ctx, LockTimeoutSQL(timeout))
	return err
}

// LockTimeoutSQL is the statement that sets a lock timeout.
func LockTimeoutSQL(timeout time.Duration) string {
	return fmt.Sprintf("SET LOCK_TIMEOUT %d;", max(timeout.Milliseconds(), -1))
}

// Lost reports whether the connection broke, or a cancel went unconfirmed. The
// server may then still be at work: Pool.End sees to that.
func (s *Session) Lost() bool { return s.lost }

const errShutdown = 6005

// explain turns a driver error into this package's, and notes a broken connection.
func (s *Session) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	defer func() {
		if s.lost {
			s.lose()
		}
	}()
	_, fatal := errors.AsType[driver.ServerError](err)
	refusal := serverError(err)
	switch {
	case refusal != nil && !fatal && !slices.ContainsFunc(refusal.All, func(m Message) bool { return m.fatal }):
		s.lost = s.lost || Has(refusal, errShutdown)
		return refusal
	case refusal != nil:
		s.lost = true
		return fmt.Errorf("%w: %w", ErrLost, refusal)
	case ctx.Err() != nil:
		_, unconfirmed := errors.AsType[driver.StreamError](err)
		s.lost = s.lost || unconfirmed || !errors.Is(err, ctx.Err())
		return context.Cause(ctx)
	}
	s.lost = true
	return fmt.Errorf("%w (%w)", ErrLost, err)
}

func (s *Session) lose() {
	s.lost = true
	s.pool.lost.Store(true)
}

// seesSessions reports whether the login sees other sessions, which Azure SQL
// Database decides for each database.
func (s *Session) seesSessions(ctx context.Context) (bool, error) {
	if s.sees != nil {
		return *s.sees, nil
	}
	server := s.pool.server.Load()
	if server.Edition != AzureDatabase {
		s.sees = &server.SeesSessions
		return *s.sees, nil
	}
	answer, err := query(ctx, s, instant, "SELECT ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), N'DATABASE', N'VIEW DATABASE STATE'), 0)",
		func(sees *bool) []any { return []any{sees} })
	if err != nil {
		return false, err
	}
	s.sees = new(slices.Contains(answer, true))
	return *s.sees, nil
}

// Release gives the session back to its pool. After Close it does nothing.
func (s *Session) Release() {
	if s.lost || s.closed || !s.pool.put(s) {
		s.Close()
	}
}

// Close logs out, for a session whose settings are no longer known.
func (s *Session) Close() {
	s.closed = true
	s.sockets.close()
	if s.conn != nil {
		s.conn.Close()
	}
	s.db.Close()
}

// ping takes no context, since a cancel could cost the session.
func (s *Session) ping() error {
	_, err := s.exec(context.Background(), instant, "SET ARITHABORT ON")
	return err
}
