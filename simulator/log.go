package simulator

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
)

// transactionLog is what decides which backups of a database are possible, and
// how they chain. The replicas of an availability group share one.
type transactionLog struct {
	family uuid.UUID
	forks
	// end is the last LSN given out. LSNs are never changed in place.
	end     *big.Int
	commits []commit

	// start is where the next log backup begins, and nil without a chain.
	start    *big.Int
	newChain bool
	// base is the full backup that a differential one builds on.
	base *backupSet
	// lastLogBackup is zero if there was none.
	lastLogBackup time.Time
	// replicas are the servers that share it.
	replicas []*Server
	// lastGoodCheck is the primary's, which reaches the other replicas through the log.
	lastGoodCheck time.Time
}

// forks are the recovery branches at the start and the end of a stretch of
// log. point is where they part, and nil if they are one.
type forks struct {
	first, last uuid.UUID
	point       *big.Int
}

// commit is an application's transaction, at a time on the server's wall clock.
type commit struct {
	lsn *big.Int
	at  time.Time
	// before and after are the table that a statement changed. before is nil if it was
	// created, and both are if a test made the transaction up.
	before, after *estate.Table
}

// pagesPerCommit is what a transaction changes, and logs.
const pagesPerCommit = pagesPerMB

// logOf starts a new database's log, or finds that of its other replicas.
func (s *Server) logOf(db *database) *transactionLog {
	key := [2]string{db.Group, db.Name}
	if group := s.group(db); group != nil {
		key[0] = group.Origin()
	}
	if log := s.network.logs[key]; log != nil {
		log.replicas = append(log.replicas, s)
		return log
	}
	fork := uuid.New()
	if db.Group != "" { // so that replicas agree on it, also when each is a process of its own
		fork = guid("fork", key[0], key[1])
	}
	log := &transactionLog{family: fork, forks: forks{first: fork, last: fork}, end: cmp.Or(db.FirstLSN, big.NewInt(34_000000100_00001))}
	if db.Group != "" {
		if s.network.logs == nil {
			s.network.logs = map[[2]string]*transactionLog{}
		}
		s.network.logs[key], log.replicas = log, []*Server{s}
	}
	return log
}

// advance writes a log record, and returns its LSN.
func (l *transactionLog) advance() *big.Int {
	l.end = new(big.Int).Add(l.end, big.NewInt(8_00000))
	return l.end
}

// pagesSince counts what was changed from an LSN on.
func (l *transactionLog) pagesSince(lsn *big.Int) int64 {
	return int64(len(l.commits)-len(commitsBefore(l.commits, lsn))) * pagesPerCommit
}

func commitsBefore(commits []commit, lsn *big.Int) []commit {
	n, _ := slices.BinarySearchFunc(commits, lsn, func(c commit, lsn *big.Int) int { return c.lsn.Cmp(lsn) })
	return commits[:n:n]
}

// unsavedLogPages is the log that no backup holds yet.
func (db *database) unsavedLogPages() int64 {
	return db.log.pagesSince(cmp.Or(db.log.start, db.log.end)) + int64(float64(db.LogMB*pagesPerMB)*db.LogUsedPercent/100)
}

// followRecoveryModel breaks the chain of a database in simple recovery.
func (db *database) followRecoveryModel() {
	if db.Recovery == estate.Simple {
		db.log.start = nil
	}
}

// Commit has an application commit a transaction, and returns how many the database now holds.
func (s *Server) Commit(database string) (commits int) {
	s.locked(func() {
		db := s.mustDatabase(database)
		s.commit(db, nil, nil)
		commits = len(db.log.commits)
	})
	return commits
}

func (s *Server) commit(db *database, before, after *estate.Table) {
	db.log.commits = append(db.log.commits, commit{db.log.advance(), s.primaryOf(db).logTime(), before, after})
}

// replay makes the database hold just these transactions: it undoes those that
// are not among them, and redoes those that it lacks.
func (db *database) replay(commits []commit) {
	held, shared := db.log.commits, 0
	for shared < min(len(held), len(commits)) && held[shared] == commits[shared] {
		shared++
	}
	for _, c := range slices.Backward(held[shared:]) {
		if c.after != nil {
			db.replaceTable(c.after.Schema, c.after.Name, c.before)
		}
	}
	for _, c := range commits[shared:] {
		if c.after != nil {
			db.replaceTable(c.after.Schema, c.after.Name, c.after)
		}
	}
	db.log.commits = commits
}

// Commits counts a database's transactions, which shows how far a restore came.
func (s *Server) Commits(database string) (commits int) {
	s.locked(func() { commits = len(s.mustDatabase(database).log.commits) })
	return commits
}

// ShiftClock moves the server's clock, but not the journal's.
func (s *Server) ShiftClock(by time.Duration) { s.locked(func() { s.skew += by }) }

// Now is the time on the server's clock, in its zone.
func (s *Server) Now() (now time.Time) {
	s.locked(func() { now = s.now() })
	return now
}
