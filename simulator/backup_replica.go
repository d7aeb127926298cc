package simulator

import (
	"math/big"
	"slices"
	"time"
)

// primaryOf returns the server whose clock a database's log has: s itself, unless it knows of a primary.
func (s *Server) primaryOf(db *database) *Server {
	at := slices.IndexFunc(db.log.replicas, func(other *Server) bool { return db.Group != "" && other.name() == s.group(db).Primary })
	if at < 0 {
		return s
	}
	return db.log.replicas[at]
}

// redone lists the transactions that this replica has applied.
func (s *Server) redone(db *database) []commit {
	commits := db.log.commits
	if !s.secondary(db) {
		return commits
	}
	lag := time.Duration(s.group(db).Replica(s.name()).LagSeconds) * time.Second
	reached := s.primaryOf(db).logTime().Add(-lag)
	for lag > 0 && len(commits) > 0 && commits[len(commits)-1].at.After(reached) {
		commits = commits[:len(commits)-1]
	}
	return commits
}

// endOfLogBackup is the first LSN that one which starts now does not hold.
func (s *Server) endOfLogBackup(db *database) *big.Int {
	log := db.log
	if redone := len(s.redone(db)); redone < len(log.commits) {
		return slices.MaxFunc([]*big.Int{log.commits[redone].lsn, log.start}, (*big.Int).Cmp)
	}
	return log.advance()
}

// ofLastCommit reads from the last transaction that this replica has applied, or is NULL.
func (s *Server) ofLastCommit(db *database, read func(commit) any) any {
	if redone := s.redone(db); len(redone) > 0 {
		return read(redone[len(redone)-1])
	}
	return nil
}
