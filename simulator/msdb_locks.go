package simulator

import (
	"cmp"

	"github.com/maintd/maintd/simulator/tsql"
)

// LockBackupHistory asks for a lock on msdb's tables of backups, until Close.
// Exclusive is what a large sp_delete_backuphistory comes to hold, and
// SchemaChange what an offline rebuild does, which stops uncommitted reads too.
func (c Client) LockBackupHistory(mode LockMode) <-chan struct{} {
	s, claim := c.session.server, &claim{session: c.session, mode: mode, lasting: true}
	s.locked(func() { s.ask(&s.history, claim) })
	return claim.granted
}

// DeadlockBackupHistory has each backup, as it writes its history, deadlock with
// a session of normal priority that has less to roll back. Only a backup of low
// priority is then the victim.
func (s *Server) DeadlockBackupHistory(deadlocks bool) {
	s.locked(func() { s.history.deadlocks = deadlocks })
}

func (r *request) lockHistoryToRead() error {
	if r.readsUncommitted {
		return r.lock(&r.server.history, SchemaStability)
	}
	return r.lock(&r.server.history, IntentShared)
}

// writeHistory records a finished backup in msdb, if it can.
func (r *request) writeHistory(set *backupSet) error {
	s := r.server
	var deadlock error
	if s.history.deadlocks && r.lowPriority {
		deadlock = injected(1205, Other)
	}
	var err error
	if msdb := s.database("msdb"); msdb.Access == "" { // the server writes it, whatever the login may do
		err = s.available(msdb)
	}
	if err == nil {
		err = cmp.Or(r.lock(&s.history, IntentExclusive), deadlock)
	}
	switch {
	case err == nil:
		s.recordBackup(set)
	case len(tsql.All(err)) > 0:
		return r.failInMsdb(err)
	}
	return err
}

// failInMsdb ends the statement that writes the history, which ends before the backup does.
func (r *request) failInMsdb(cause error) error {
	r.conn.Done(r.report(tsql.All(cause)), -1)
	return injected(errNotRecorded, Other)
}
