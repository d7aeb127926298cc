package mssql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	driver "github.com/microsoft/go-mssqldb"
)

// Session is one connection, used by one goroutine at a time.
type Session struct {
	// ID is the server's session id, which the server reuses after logout.
	ID int

	loginTime time.Time
	mark      []byte // its CONTEXT_INFO
	database  string // the one it logged in to, where USE is not allowed

	pool    *Pool
	db      *sql.DB
	conn    *sql.Conn
	sockets *sockets
	idle    *time.Timer
	lost    bool
	closed  bool
}

// Exec runs one batch and returns the text of its messages and errors, also
// when it fails. The error has the numbers of the first statement that failed,
// which may be one that the server ran on its own. A cancelled statement
// returns the context's cause.
func (s *Session) Exec(ctx context.Context, batch string) ([]string, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	sink := &messageSink{}
	_, err := s.conn.ExecContext(context.WithValue(ctx, sinkKey{}, sink), batch)
	return sink.take(), s.explain(ctx, err)
}

// Query reads all rows of a SELECT. fields lists where each column of a row goes.
// Arguments are @p1, @p2 and so on. It must be one statement: the driver stops
// reading at an error, and hangs in the next request if much was left.
func Query[Row any](ctx context.Context, s *Session, query string, fields func(*Row) []any, args ...any) ([]Row, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	rows, err := s.conn.QueryContext(ctx, query, args...)
	if err != nil {
		if err = s.explain(ctx, err); !s.lost {
			// The driver is still reading the reply, into a buffer that Close would
			// hand to another connection. The next request waits for it.
			_ = s.ping()
		}
		return nil, err
	}
	defer rows.Close()
	var all []Row
	for rows.Next() {
		all = append(all, *new(Row))
		if err := rows.Scan(fields(&all[len(all)-1])...); err != nil {
			if ctx.Err() != nil {
				return nil, s.explain(ctx, err)
			}
			return nil, fmt.Errorf("read the server's answer: %w", err)
		}
	}
	return all, s.explain(ctx, errors.Join(rows.Err(), rows.Close()))
}

// Row reads the first row of a SELECT into fields, or returns sql.ErrNoRows.
func (s *Session) Row(ctx context.Context, query string, fields ...any) error {
	rows, err := Query(ctx, s, query, func(*struct{}) []any { return fields })
	if err == nil && len(rows) == 0 {
		return sql.ErrNoRows
	}
	return err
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
// server may then still be at work: Pool.End settles that.
func (s *Session) Lost() bool { return s.lost }

const errShutdown = 6005

// explain turns a driver error into this package's, and notes a broken connection.
func (s *Session) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	defer func() {
		if s.lost {
			s.pool.lost.Store(true)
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

// promptly runs a batch that does no work, and gives up on a server gone mute.
func (s *Session) promptly(ctx context.Context, batch string) error {
	mute := time.AfterFunc(LockTimeout+loginTimeout, s.sockets.close)
	defer mute.Stop()
	_, err := s.Exec(ctx, batch)
	return err
}

// ping takes no context, since a cancel could cost the session.
func (s *Session) ping() error {
	return s.promptly(context.Background(), "SET DEADLOCK_PRIORITY LOW")
}
