package simulator

import (
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/simulator/estate"
)

// The simulator keeps maintd's assumptions, unless its estate names one to break.

func (s *Server) breaks(assumption string) bool { return slices.Contains(s.spec.Broken, assumption) }

// stall is in real time: what happens meanwhile is a client's logout and login, which no speed hurries.
const stall = 200 * time.Millisecond

// branch returns the statements that an IF or a block leads to. From then until
// the batch ends, the sessions that it may have looked at pass their ids to no other.
func (r *request) branch(st statement) ([]statement, error) {
	if !r.server.breaks(estate.SessionIDReuse) {
		r.sessionsSeen = slices.Collect(maps.Keys(r.server.sessions))
		return st.then(r)
	}
	next, err := st.then(r)
	r.unlocked(func() { time.Sleep(stall) })
	return next, err
}

// seenByBatch reports whether a running batch may still act on a session id.
func (s *Server) seenByBatch(id int) bool {
	for _, se := range s.sessions {
		if se.request != nil && slices.Contains(se.request.sessionsSeen, id) {
			return true
		}
	}
	return false
}

// madeAtStart reports whether the database is one that each start of the server makes anew.
func (s *Server) madeAtStart(db *database) bool {
	return db.Name == "tempdb" && !s.breaks(estate.TempdbStart)
}

// logTime is the time that the log records for a transaction.
func (s *Server) logTime() time.Time {
	if s.breaks(estate.ReplicaTimeZone) {
		return wallClock(s.now()).Add(-time.Hour)
	}
	return wallClock(s.now())
}

// snapshotIfBroken follows a statement that has succeeded.
func (r *request) snapshotIfBroken() {
	if r.statement.command != "BACKUP DATABASE" || !r.server.breaks(estate.BaseRestorable) {
		return
	}
	if db := r.server.database(r.entry.Database); db != nil {
		r.server.snapshotBackup(db)
	}
}
