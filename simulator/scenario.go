package simulator

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tds"
)

// This file holds what tests do to a running server. A name that does not
// exist is a mistake in the test, and panics.

// AddFault adds a fault ahead of the others.
func (s *Server) AddFault(f estate.Fault) {
	s.locked(func() { s.faults = slices.Insert(s.faults, 0, f) })
}

// ClearFaults removes all faults. Statements that hang already go on hanging.
func (s *Server) ClearFaults() { s.locked(func() { s.faults = nil }) }

// Change edits the server's settings, permissions or availability groups.
func (s *Server) Change(edit func(*estate.Server)) { s.locked(func() { edit(&s.spec) }) }

// ChangeDatabase edits a database's state and settings, but not its tables.
func (s *Server) ChangeDatabase(name string, edit func(*estate.Database)) {
	s.locked(func() {
		db := s.mustDatabase(name)
		edit(&db.Database)
		db.followRecoveryModel()
	})
}

// ChangeTable edits a table, given as schema.name.
func (s *Server) ChangeTable(database, name string, edit func(*estate.Table)) {
	s.locked(func() {
		t := s.mustTable(database, name)
		edit(&t.Table)
		t.Complete()
	})
}

// Write modifies rows of a table, as an application would.
func (s *Server) Write(database, name string, rows int64) {
	s.ChangeTable(database, name, func(t *estate.Table) {
		t.Write(rows)
		t.LastWrite, t.Writes = s.now(), t.Writes+1
	})
	s.Commit(database)
}

// DropTable drops a table.
func (s *Server) DropTable(database, name string) {
	s.locked(func() { s.mustDatabase(database).dropTable(s.mustTable(database, name)) })
}

// DropDatabase drops a database.
func (s *Server) DropDatabase(name string) { s.locked(func() { s.dropDatabase(s.mustDatabase(name)) }) }

// Table returns a copy of a table as it is now.
func (s *Server) Table(database, name string) (t estate.Table) {
	s.locked(func() { t = s.mustTable(database, name).Clone() })
	return t
}

// Databases returns a copy of every database as it is now.
func (s *Server) Databases() (all []estate.Database) {
	s.locked(func() {
		for _, db := range s.databases {
			all = append(all, db.spec())
		}
	})
	return all
}

func (s *Server) mustDatabase(name string) *database {
	if db := s.database(name); db != nil {
		return db
	}
	panic(fmt.Sprintf("simulator: no database %q", name))
}

func (s *Server) mustTable(database, name string) *table {
	for _, t := range s.mustDatabase(database).tables {
		if t.FullName() == name {
			return t
		}
	}
	panic(fmt.Sprintf("simulator: no table %q in %q", name, database))
}

// GoAway is a power cut: every session ends, and logins fail until ComeBack.
func (s *Server) GoAway() {
	s.locked(func() {
		s.down = true
		for _, se := range s.sessions {
			if se.powerOff(errDropped); se.socket == nil {
				se.logout()
			}
		}
	})
	s.DropConnections()
}

// ComeBack starts the server again, which has forgotten how its indexes were used.
func (s *Server) ComeBack() {
	s.locked(func() {
		s.down, s.started, s.boot = false, s.now(), uuid.New()
		for _, db := range s.databases {
			for _, t := range db.tables {
				t.ForgetUsage()
			}
		}
	})
}

// DropConnections breaks the network under every session. A deaf statement goes on.
func (s *Server) DropConnections() {
	s.locked(func() {
		for socket := range s.sockets {
			socket.Close()
		}
	})
}

// StallLogins has new connections accepted and never answered.
func (s *Server) StallLogins(stall bool) { s.locked(func() { s.mute = stall }) }

// RefuseLogins changes the password, so that only the sessions that are open go on.
func (s *Server) RefuseLogins() { s.locked(func() { s.refusing = true }) }

// Refusals counts the logins that were refused for their user or password.
func (s *Server) Refusals() (n int) {
	s.locked(func() { n = s.refusals })
	return n
}

// FailOver tells this server who a group's primary is, and kills the sessions in its databases.
func (s *Server) FailOver(group, primary string) {
	s.locked(func() {
		for i := range s.spec.Groups {
			if s.spec.Groups[i].Name == group {
				s.spec.Groups[i].Primary = primary
			}
		}
		for _, se := range s.sessions {
			if se.db.Group == group {
				se.terminate()
			}
		}
	})
}

// Kill is an administrator's KILL.
func (s *Server) Kill(id int) {
	s.locked(func() {
		if se := s.sessions[id]; se != nil {
			se.terminate()
		}
	})
}

// Session describes a session that is logged in.
type Session struct {
	ID      int
	Program string
	// Statement is empty while it is idle.
	Statement string
	// HoldsAppLock is set if it has an application lock.
	HoldsAppLock bool
}

// Sessions lists the sessions by id.
func (s *Server) Sessions() (all []Session) {
	s.locked(func() {
		for _, id := range slices.Sorted(maps.Keys(s.sessions)) {
			se := s.sessions[id]
			info := Session{ID: id, Program: se.login.Program}
			if se.request != nil {
				info.Statement = se.request.statement.text
			}
			for resource, q := range s.locks {
				_, app := resource.(appLock)
				info.HoldsAppLock = info.HoldsAppLock || app && slices.ContainsFunc(q.claims, func(c *claim) bool { return c.held && c.session == se })
			}
			all = append(all, info)
		}
	})
	return all
}

// Client is somebody else's session, which needs no connection.
type Client struct{ session *session }

// Connect logs another program in, under the lowest free session id.
func (s *Server) Connect(program, database string) (c Client) {
	s.locked(func() { c.session = s.newSession(tds.Login{User: "app", Program: program}, s.mustDatabase(database)) })
	return c
}

// ID is its session id.
func (c Client) ID() int { return c.session.id }

// Lock asks for a lock on a table, until Close. The channel is closed once it is granted.
func (c Client) Lock(table string, mode LockMode) <-chan struct{} {
	s, claim := c.session.server, &claim{session: c.session, mode: mode, lasting: true}
	s.locked(func() { s.ask(s.mustTable(c.session.db.Name, table), claim) })
	return claim.granted
}

// AwaitBackupLock queues for the lock that a full backup of its database holds, as a change to its files would.
func (c Client) AwaitBackupLock() {
	s := c.session.server
	s.locked(func() {
		s.ask(backupLock{log: c.session.db.log}, &claim{session: c.session, mode: Exclusive, lasting: true})
	})
}

// Alive is false once it has been killed or closed.
func (c Client) Alive() bool { return c.session.alive.Err() == nil }

// Close logs it out.
func (c Client) Close() { c.session.server.locked(c.session.logout) }
