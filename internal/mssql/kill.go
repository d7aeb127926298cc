package mssql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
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

// ErrBlind means that the login cannot see whether a session has ended.
var ErrBlind = errors.New("the login cannot see its other sessions; grant it VIEW SERVER STATE (on Azure SQL Database, VIEW DATABASE STATE)")

// End makes sure that a lost session is gone from the server, killing it if
// need be. It reports while it waits, for as long as a rollback takes: ctx only
// ends the wait for a server that cannot be reached.
func (p *Pool) End(ctx context.Context, s *Session, report func([]Lingering)) error {
	if !s.closed { // so that several may wait for it at once
		s.Close()
	}
	return p.end(ctx, s.database, report, func(l Lingering) bool {
		if bytes.HasPrefix(l.mark, []byte(markPrefix)) {
			return bytes.Equal(l.mark, s.mark)
		}
		// A user's script may have replaced the mark.
		return l.Session == s.ID && l.loginTime.Equal(s.loginTime)
	})
}

// TryOnce is the context with which End and EndAll report a server that cannot
// be reached, rather than wait for it. It has ended already.
func TryOnce() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// EndAll is End for every session of the pool that had the token. Azure SQL
// Database shows one database's sessions at a time; elsewhere pass "".
func (p *Pool) EndAll(ctx context.Context, database, token string, report func([]Lingering)) error {
	return p.end(ctx, database, report, markedWith(token))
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

func (p *Pool) end(ctx context.Context, database string, report func([]Lingering), ours func(Lingering) bool) error {
	killed := map[int]error{}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		left, err := p.killOnce(context.WithoutCancel(ctx), database, ours, killed)
		switch class := Classify(err); {
		case err == nil && len(left) == 0:
			return nil
		case err == nil:
			report(left)
		case ctx.Err() != nil, class != Away && class != Transient:
			return err
		}
		time.Sleep(pause)
	}
}

// killOnce finds our sessions, and kills those not yet in killed.
func (p *Pool) killOnce(ctx context.Context, database string, ours func(Lingering) bool, killed map[int]error) ([]Lingering, error) {
	s, err := p.Get(ctx, database)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	left, err := p.find(ctx, s, ours)
	for i, l := range left {
		if _, tried := killed[l.Session]; !tried && !l.RollingBack {
			_, refusal := s.Exec(ctx, p.guardedKill(l))
			if s.lost {
				return nil, refusal
			}
			killed[l.Session] = refusal
		}
		if refusal := killed[l.Session]; Denied(refusal) {
			left[i].Problem = fmt.Sprintf("the login may not kill it; run KILL %d yourself, and grant the login ALTER ANY CONNECTION (on Azure SQL Database, KILL DATABASE CONNECTION)", l.Session)
		}
	}
	return left, err
}

// guardedKill checks the session once more in the batch that kills it, since
// its id may have gone to someone else in the meantime.
func (p *Pool) guardedKill(l Lingering) string {
	return fmt.Sprintf("IF EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE session_id = %d AND login_time = CAST(%s AS datetime) AND program_name = %s AND context_info = 0x%X) KILL %[1]d",
		l.Session, Literal(l.loginTime.Format("2006-01-02T15:04:05.000")), Literal(p.dsn.programName()), l.mark)
}

// seesSessions must be asked, since the server shows a login that may not see others an empty list.
func (p *Pool) seesSessions(ctx context.Context, s *Session) (sees bool, err error) {
	if server, _ := p.Server(ctx); server.Edition != AzureDatabase {
		return server.SeesSessions, nil
	}
	err = s.Row(ctx, "SELECT ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), N'DATABASE', N'VIEW DATABASE STATE'), 0)", &sees)
	return sees, err
}

func (p *Pool) find(ctx context.Context, s *Session, ours func(Lingering) bool) ([]Lingering, error) {
	if sees, err := p.seesSessions(ctx, s); err != nil || !sees {
		return nil, cmp.Or(err, ErrBlind)
	}
	all, err := Query(ctx, s, `SELECT s.session_id, s.login_time, s.context_info,
 CASE WHEN r.session_id IS NULL THEN 0 ELSE 1 END,
 CASE WHEN r.command = N'KILLED/ROLLBACK' THEN 1 ELSE 0 END, ISNULL(r.percent_complete, 0)
FROM sys.dm_exec_sessions AS s LEFT JOIN sys.dm_exec_requests AS r ON r.session_id = s.session_id
WHERE s.program_name = @p1 AND s.session_id <> @@SPID`, func(l *Lingering) []any {
		return []any{&l.Session, &l.loginTime, &l.mark, &l.Working, &l.RollingBack, &l.Percent}
	}, p.dsn.programName())
	return slices.DeleteFunc(all, func(l Lingering) bool { return !ours(l) }), err
}
