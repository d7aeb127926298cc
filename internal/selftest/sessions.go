package selftest

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
)

// master is the name by which a pool enters the database that its DSN starts in.
const master = ""

// open returns another session, which ends with the check at the latest.
func (c *check) open(database string) *sqlserver.Session {
	s, err := c.pool.Catalog(c.ctx, database)
	c.must(err)
	c.afterwards(s.Close)
	return s
}

// session returns the check's usual one in a database. It reads what is
// uncommitted, so that the locks which the check holds do not keep it waiting.
func (c *check) session(database string) *sqlserver.Session {
	if c.sessions[database] == nil {
		c.sessions[database] = c.open(database)
	}
	return c.sessions[database]
}

// leave logs the usual session out of a database.
func (c *check) leave(database string) {
	c.session(database).Close()
	delete(c.sessions, database)
}

// exec sends a batch.
func (c *check) exec(database, format string, args ...any) {
	c.execOn(c.session(database), fmt.Sprintf(format, args...))
}

func (c *check) execOn(s *sqlserver.Session, batch string) (messages []string) {
	messages, err := s.Script(c.ctx, batch)
	c.must(err)
	return messages
}

// readAll returns a query's rows. Its arguments are @p1, @p2 and so on.
func readAll[Row any](c *check, database, query string, fields func(*Row) []any, args ...any) []Row {
	rows, err := sqlserver.Query(c.ctx, c.session(database), query, fields, args...)
	c.must(err)
	return rows
}

// readRow is readAll for a query that must have one row.
func readRow[Row any](c *check, database, query string, fields func(*Row) []any, args ...any) Row {
	rows := readAll(c, database, query, fields, args...)
	c.require(len(rows) == 1, "the server gave %d rows, and not one, for: %s", len(rows), ownWords(query))
	return rows[0]
}

// read is readRow for one value.
func read[Value any](c *check, database, query string, args ...any) Value {
	return readRow(c, database, query, only[Value], args...)
}

func only[Value any](value *Value) []any { return []any{value} }

// request is work that runs while its check goes on.
type request struct {
	cancel context.CancelFunc
	ended  chan struct{}
	// err may be read once it has ended.
	err error
}

func (c *check) send(s *sqlserver.Session, batch string) *request {
	return c.inBackground(func(ctx context.Context) error {
		_, err := s.Script(ctx, batch)
		return err
	})
}

func (c *check) inBackground(work func(context.Context) error) *request {
	ctx, cancel := context.WithCancel(c.ctx)
	r := &request{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.err = work(ctx)
	}()
	c.afterwards(func() { _ = r.stop() })
	return r
}

// wait ends with the check's time at the latest.
func (r *request) wait() error {
	<-r.ended
	return r.err
}

func (r *request) stop() error {
	r.cancel()
	return r.wait()
}

func (r *request) over() bool { return closed(r.ended) }

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Table hints that keep a lock until the transaction ends.
const (
	// asReader lets an online rebuild do all its work, and keeps it from the lock with which it ends.
	asReader = "REPEATABLEREAD"
	// asOnlyUser keeps everyone else out.
	asOnlyUser = "TABLOCKX"
)

func (t table) lockSQL(hint string) string {
	return fmt.Sprintf("SELECT TOP (1) 1 FROM %s WITH (%s)", t.name, hint)
}

// waitSQL is a batch that runs for as long as someone has a lock on the table.
func (t table) waitSQL() string { return noLockTimeout + t.lockSQL(asOnlyUser) }

const noLockTimeout = "SET LOCK_TIMEOUT -1; "

// holder is a session that keeps a lock. A statement that waits for it stays
// at work for as long as the check likes, however fast the server is.
type holder struct {
	*sqlserver.Session
	database string
}

func (c *check) hold(t table, hint string) holder {
	s := c.open(t.database)
	c.execOn(s, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN TRANSACTION; "+t.lockSQL(hint))
	return holder{s, t.database}
}

func (c *check) release(h holder) { c.execOn(h.Session, "COMMIT") }

// blockedBy lists the self-test's sessions that wait for another's lock.
func (c *check) blockedBy(database string, blocker *sqlserver.Session) []int {
	return readAll(c, database, `SELECT w.session_id FROM sys.dm_os_waiting_tasks AS w
JOIN sys.dm_exec_sessions AS s ON s.session_id = w.session_id
WHERE w.blocking_session_id = @p1 AND w.session_id <> @p1 AND w.wait_type LIKE N'LCK%' AND s.program_name = @p2`, only[int], blocker.ID, c.id.program())
}

// awaitBlocked returns the session that comes to wait for the holder, or 0 if the work that should has ended.
func (c *check) awaitBlocked(h holder, ended <-chan struct{}) (session int) {
	c.eventually(checkLimit, func() bool {
		if blocked := c.blockedBy(h.database, h.Session); len(blocked) > 0 {
			session = blocked[0]
		}
		return session != 0 || closed(ended)
	})
	return session
}

// sendBlocked sends a batch on a session of its own, and returns once that waits for the holder.
func (c *check) sendBlocked(h holder, batch string) (*sqlserver.Session, *request) {
	s := c.open(h.database)
	r := c.send(s, batch)
	if c.awaitBlocked(h, r.ended) == 0 {
		c.must(r.wait())
		c.fail("a statement ended without waiting for a lock that it needs")
	}
	return s, r
}

func (c *check) hasRequest(session int) bool {
	return read[int](c, c.work, "SELECT COUNT(*) FROM sys.dm_exec_requests WHERE session_id = @p1", session) > 0
}

// marks lists the CONTEXT_INFO of the self-test's sessions, and of its jobs'.
func (c *check) marks() []string {
	const query = "SELECT ISNULL(context_info, 0x) FROM sys.dm_exec_sessions WHERE program_name = @p1"
	return readAll(c, c.work, query, only[string], c.id.program())
}
