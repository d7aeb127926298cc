package simulator

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/maintd/maintd/simulator/tds"
	"github.com/maintd/maintd/simulator/tsql"
)

// Why a request stops early.
var (
	errAttention = errors.New("cancelled")
	errKilled    = errors.New("killed")
	errDropped   = errors.New("dropped")
)

const firstSessionID = 51

type session struct {
	server    *Server
	id        int
	login     tds.Login
	loginTime time.Time
	socket    net.Conn // nil for a Client
	conn      *tds.Conn
	// alive ends when the session is killed; powered when the server goes down under it.
	alive, powered context.Context
	kill, powerOff context.CancelCauseFunc

	db      *database
	request *request // while one runs
	settings
}

// settings are what a pool's reset puts back.
type settings struct {
	options      map[string]bool // of SET ... ON
	lockTimeout  int             // ms; negative waits for ever
	contextInfo  []byte
	transactions int
	lastError    int
	english      bool // by SET LANGUAGE

	lowPriority      bool // in a deadlock
	readsUncommitted bool
}

// defaultSettings are an ODBC client's.
func defaultSettings() settings {
	return settings{lockTimeout: -1, options: map[string]bool{
		"ANSI_NULLS": true, "ANSI_PADDING": true, "ANSI_WARNINGS": true, "CONCAT_NULL_YIELDS_NULL": true, "QUOTED_IDENTIFIER": true,
	}}
}

// newSession takes the lowest free id, so ids are reused at once.
func (s *Server) newSession(login tds.Login, db *database) *session {
	se := &session{server: s, id: firstSessionID, login: login, db: db, settings: defaultSettings()}
	for s.sessions[se.id] != nil || s.seenByBatch(se.id) {
		se.id++
	}
	se.loginTime = s.nextLoginTime(se.id)
	se.powered, se.powerOff = context.WithCancelCause(context.Background())
	se.alive, se.kill = context.WithCancelCause(se.powered)
	s.sessions[se.id] = se
	s.journal.add(Event{Event: "login", SPID: se.id})
	return se
}

// nextLoginTime tells the sessions that have had one id apart. A real session
// outlasts a tick of datetime, but on a fake clock it may take no time at all.
func (s *Server) nextLoginTime(id int) time.Time {
	const overOneTick = 5 * time.Millisecond
	at := s.now()
	if last := s.loggedIn[id]; !at.After(last) {
		at = asDatetime(last.Add(overOneTick))
	}
	s.loggedIn[id] = at
	return at
}

func (se *session) logout() {
	if s := se.server; s.sessions[se.id] == se {
		se.powerOff(errDropped)
		s.unlock(se, true)
		delete(s.sessions, se.id)
		s.journal.add(Event{Event: "logout", SPID: se.id})
	}
}

// terminate is KILL: a session at work first rolls back.
func (se *session) terminate() {
	se.kill(errKilled)
	if se.socket == nil {
		se.logout()
	} else if se.request == nil {
		se.socket.Close()
	}
}

func (s *Server) serve(socket net.Conn) {
	conn, login, err := tds.Accept(socket, s.options.Encryption, s.tlsCertificate())
	if err != nil {
		return
	}
	s.mu.Lock()
	se, err := s.admit(login)
	if err == nil {
		se.socket, se.conn = socket, conn
	}
	name := s.name()
	major, build := s.version()
	s.mu.Unlock()
	if err != nil {
		for _, e := range tsql.All(err) {
			conn.Message(e.Number, e.Severity, e.Message, name)
		}
		_ = conn.End(tds.Failed)
		return
	}
	defer s.locked(se.logout)
	conn.DatabaseChanged("master", se.db.Name)
	conn.LoginAck(major, build)
	if conn.End(0) == nil {
		se.answer()
	}
}

func (s *Server) admit(login tds.Login) (*session, error) {
	refused := tsql.Errorf(18456, 14, "Login failed for user '%s'.", login.User)
	if (login.User != User || login.Password != Password) && login.Token != Password || s.down || s.refusing {
		s.refusals++
		return nil, refused
	}
	db := s.database(cmp.Or(login.Database, s.spec.DefaultDatabase, "master"))
	switch {
	case db != nil && s.readable(db) == nil:
		return s.newSession(login, db), nil
	case login.Database == "":
		return nil, errors.Join(tsql.Errorf(4064, 11, "Cannot open user default database. Login failed."), refused)
	}
	return nil, errors.Join(tsql.Errorf(4060, 11, "Cannot open database \"%s\" requested by the login. The login failed.", login.Database), refused)
}

// answer runs the client's requests in turn, and reads ahead for an attention.
func (se *session) answer() {
	type incoming struct {
		tds.Request
		ctx context.Context
	}
	requests := make(chan incoming, 1)
	se.server.running.Go(func() {
		defer close(requests)
		cancel := func(error) {}
		for {
			message, err := se.conn.Read()
			if err != nil {
				cancel(errDropped)
				return
			}
			cancel(errAttention) // unless this is one, the last request has ended
			next := incoming{Request: message}
			next.ctx, cancel = context.WithCancelCause(se.alive)
			select {
			case requests <- next:
			case <-se.powered.Done():
				cancel(errDropped)
				return
			}
		}
	})
	for next := range requests {
		se.conn.Begin(next.Request)
		status := tds.Cancelled
		if !next.Attention {
			status = se.run(next.ctx, next.Request)
		}
		if se.conn.End(status) != nil || status&tds.Fatal != 0 || se.alive.Err() != nil {
			return
		}
	}
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// checkOptions refuses work on a filtered index, an indexed view, a computed
// column, or an XML or spatial index, under the wrong SET options.
func (se *session) checkOptions(statement string) error {
	for _, option := range []string{"ANSI_NULLS", "ANSI_PADDING", "ANSI_WARNINGS", "ARITHABORT", "CONCAT_NULL_YIELDS_NULL", "QUOTED_IDENTIFIER", "NUMERIC_ROUNDABORT"} {
		if se.options[option] == (option == "NUMERIC_ROUNDABORT") {
			return tsql.Errorf(1934, 16, "%s failed because the following SET options have incorrect settings: '%s'.", statement, option)
		}
	}
	return nil
}
