package sqlserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/backoff"
)

// Lingering is a session of maintd's that is still on the server.
type Lingering struct {
	Session     int     `json:"session"`
	Working     bool    `json:"working"`
	RollingBack bool    `json:"rolling_back"`
	Percent     float64 `json:"percent"`
	// Problem says why it could not be killed.
	Problem string `json:"problem,omitempty"`

	loginTime time.Time
	mark      []byte
}

var (
	// ErrBlind means that the login cannot see whether a session has ended.
	ErrBlind = errors.New("the login cannot see its other sessions; " +
		"grant it VIEW SERVER STATE (on Azure SQL Database, VIEW DATABASE STATE)")
	// ErrUnkillable is wrapped when a session does no work, but stays on the server.
	ErrUnkillable = errors.New("an idle session is left")
	// ErrNotEnded is wrapped when a session is still there at an Ending's Until.
	ErrNotEnded = errors.New("it has not ended yet")
)

// Ending says how to wait for sessions to end.
type Ending struct {
	// Report is told of those that are left, again and again. It may be nil.
	Report func([]Lingering)
	// Until ends the wait even for a rollback. Zero is never.
	Until time.Time
	// Hurried reports a server that cannot be reached, rather than wait for it.
	Hurried bool
}

// waitsForServer reports whether the caller still waits for a server that does not answer.
func (e Ending) waitsForServer(ctx context.Context) bool { return !e.Hurried && ctx.Err() == nil }

func (e Ending) report(left []Lingering) {
	if e.Report != nil {
		e.Report(left)
	}
}

// End makes sure that a lost session does no more work on the server, killing
// it if need be. It reports while it waits, for as long as a rollback takes:
// ctx only ends the wait for a server that cannot be reached, or that the login
// cannot see into.
func (p *Pool) End(ctx context.Context, s *Session, ending Ending) error {
	if !s.closed { // so that several may wait for it at once
		s.Close()
	}
	err := p.end(ctx, s.database, ending, func(l Lingering) bool {
		if bytes.HasPrefix(l.mark, []byte(markPrefix)) {
			return bytes.Equal(l.mark, s.mark)
		}
		// A user's script may have replaced the mark.
		return l.Session == s.ID && l.loginTime.Equal(s.loginTime)
	})
	switch blind := errors.Is(err, ErrBlind); {
	case errors.Is(err, ErrUnkillable), blind && !s.working:
		return nil
	case blind && s.workLock.resource != "":
		return p.awaitWorkLock(ctx, s.request(), ending)
	}
	return err
}

// awaitWorkLock returns once a blind login's lost statement has ended. A statement
// ends by itself when the server finds its connection closed.
func (p *Pool) awaitWorkLock(ctx context.Context, r request, ending Ending) error {
	var stopped time.Time
	pauses := backoff.Pauses{First: firstPause, Longest: longestPause}
	for {
		seen, err := p.look(context.WithoutCancel(ctx), r)
		waits := ending.waitsForServer(ctx)
		if !waits && stopped.IsZero() {
			stopped = time.Now()
		}
		switch {
		case err == nil && seen == gone:
			return nil
		case err != nil && (!waits || !Passing(err)):
			return err
		case !waits && time.Since(stopped) >= askInterval:
			return ErrBlind
		case err == nil:
			problem := fmt.Sprintf("run KILL %d yourself, since %v", r.session, ErrBlind)
			ending.report([]Lingering{{Session: r.session, Working: true, Problem: problem}})
		}
		time.Sleep(pauses.Next())
	}
}

// EndAll is End for every session of the pool that had the token. Azure SQL
// Database shows one database's sessions at a time; elsewhere pass "".
func (p *Pool) EndAll(ctx context.Context, database, token string, ending Ending) error {
	return p.end(ctx, database, ending, markedWith(token))
}

// Leftovers lists the sessions of the pool that had the token, and changes nothing.
func (p *Pool) Leftovers(ctx context.Context, token string) ([]Lingering, error) {
	s, err := p.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	defer s.Release()
	return p.find(ctx, s, markedWith(token))
}

func markedWith(token string) func(Lingering) bool {
	return func(l Lingering) bool { return bytes.HasPrefix(l.mark, []byte(markPrefix+token)) }
}

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// lostRepliesForgiven is how often a caller who will not wait for the server has a lost reply asked for again.
	lostRepliesForgiven = 1
)

func (p *Pool) end(ctx context.Context, database string, ending Ending, ours func(Lingering) bool) error {
	problems := map[int]string{}
	lostReplies := 0
	pauses := backoff.Pauses{First: firstPause, Longest: longestPause}
	for {
		pause := pauses.Next()
		left, err := p.killOnce(context.WithoutCancel(ctx), database, ours, problems)
		late := !ending.Until.IsZero() && time.Now().After(ending.Until) && pause > firstPause
		switch {
		case err == nil && len(left) == 0:
			return nil
		case err == nil && pause == longestPause && !slices.ContainsFunc(left, Lingering.worthAwaiting):
			return fmt.Errorf("%w: session %d: %s", ErrUnkillable, left[0].Session, left[0].Problem)
		case err == nil && late:
			return fmt.Errorf("session %d: %w", left[0].Session, ErrNotEnded)
		case err == nil:
			ending.report(left)
		case Classify(err) == Transient && lostReplies < lostRepliesForgiven:
			lostReplies++
		case !ending.waitsForServer(ctx), late, !Passing(err):
			return err
		}
		time.Sleep(pause)
	}
}

func (l Lingering) worthAwaiting() bool { return l.Working || l.Problem == "" }

// killOnce finds our sessions, and kills those that it has not tried to yet.
// problems has an entry for each that it has: empty, or why that failed.
func (p *Pool) killOnce(ctx context.Context, database string, ours func(Lingering) bool, problems map[int]string) ([]Lingering, error) {
	s, err := p.get(ctx, database, readCommitted, instant)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	left, err := p.find(ctx, s, ours)
	for i, l := range left {
		// One that has just ended is not matched either, so a problem counts from the next look.
		problem, tried := problems[l.Session]
		left[i].Problem = problem
		if tried || l.RollingBack {
			continue
		}
		messages, refusal := s.exec(ctx, instant, p.guardedKill(l))
		switch {
		case s.lost:
			return nil, refusal
		case Denied(refusal):
			problem = fmt.Sprintf("the login may not kill it; run KILL %d yourself, "+
				"and grant the login ALTER ANY CONNECTION (on Azure SQL Database, KILL DATABASE CONNECTION)", l.Session)
			left[i].Problem = problem
		case refusal != nil:
			problem = fmt.Sprintf("it could not be killed: %v; run KILL %d yourself", refusal, l.Session)
		case slices.Contains(messages, notMatched):
			problem = fmt.Sprintf("it could not be killed, as the server did not confirm that it is still maintd's; "+
				"check that, and run KILL %d yourself", l.Session)
		}
		problems[l.Session] = problem
	}
	return left, err
}

const notMatched = "not matched"

// guardedKill checks the session once more in the batch that kills it, since
// its id may have gone to someone else in the meantime.
func (p *Pool) guardedKill(l Lingering) string {
	return fmt.Sprintf("IF EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE session_id = %d AND login_time = CAST(%s AS datetime)"+
		" AND program_name = %s AND ISNULL(context_info, 0x) = 0x%X) KILL %[1]d ELSE PRINT %[5]s",
		l.Session, Literal(l.loginTime.Format("2006-01-02T15:04:05.000")), Literal(p.dsn.programName()), l.mark, Literal(notMatched))
}

func (p *Pool) find(ctx context.Context, s *Session, ours func(Lingering) bool) ([]Lingering, error) {
	// The server shows a login that may not see other sessions an empty list.
	if sees, err := s.seesSessions(ctx); err != nil || !sees {
		return nil, cmp.Or(err, ErrBlind)
	}
	all, err := query(ctx, s, instant, `SELECT s.session_id, s.login_time, s.context_info,
 CASE WHEN r.session_id IS NULL THEN 0 ELSE 1 END,
 CASE WHEN r.command = N'KILLED/ROLLBACK' THEN 1 ELSE 0 END, ISNULL(r.percent_complete, 0)
FROM sys.dm_exec_sessions AS s LEFT JOIN sys.dm_exec_requests AS r ON r.session_id = s.session_id
WHERE s.program_name = @p1 AND s.session_id <> @@SPID`, func(l *Lingering) []any {
		return []any{&l.Session, &l.loginTime, &l.mark, &l.Working, &l.RollingBack, &l.Percent}
	}, p.dsn.programName())
	return slices.DeleteFunc(all, func(l Lingering) bool { return !ours(l) }), err
}
