package tasks

// Queue names one of a server's lanes. Each has its own readers and table locks.
type Queue string

const (
	Maintenance Queue = "maintenance"
	Backups     Queue = "backup"
	LogBackups  Queue = "log-backup"
	// LogVerification and Expiry keep what follows a backup out of the next one's way.
	LogVerification Queue = "log-verify"
	Expiry          Queue = "expiry"
)

// Queues lists the lanes that every server has.
var Queues = []Queue{Maintenance, Backups, LogBackups, LogVerification, Expiry}

// Policy is how a lane's work is treated. Code outside a task asks the policy, and never the queue's name.
type Policy struct {
	// Limit is the server's setting that gives the lane its readers.
	Limit Limit
	// YieldsToUsers has the blocking guard cancel a step that users wait for.
	YieldsToUsers bool
	// Deferrable work may be left for the next run if it would not end in time,
	// and then goes first. Other work always starts, and a table that has begun may finish.
	Deferrable bool
	// AwaitsRollbacks has a run wait, before it starts, for all the sessions that earlier runs left on
	// the server. Without it, a run waits only for those of its own task, and ends the rest afterwards.
	AwaitsRollbacks bool
	// Overlaps lets a job start beside its own earlier run, on the databases that that run has finished.
	Overlaps bool
	// Punctual work waits for nothing that is not its own: not for a general
	// pause, a window's reader limit, another database's lost session or a slow replica.
	Punctual bool
	// Follows marks work that completes a step of another lane. It waits for no replica's turn.
	Follows bool
	// Coalesces drops new work while an earlier run's work on that database has yet to start here.
	Coalesces bool
	// RelievesLogs marks the work without which logs grow. For it, "user" also selects
	// the system databases with such logs, and a default window that stops it draws a warning.
	RelievesLogs bool
	// LeadsTo lists the other lanes in which a run of this one may have work.
	LeadsTo []Queue
}

// Limit names a server's setting for the number of readers.
type Limit int

const (
	// MaxReaders also shares max_cores among the steps.
	MaxReaders Limit = iota
	MaxBackups
	MaxLogBackups
)

var policies = map[Queue]Policy{
	Maintenance: {
		Limit:           MaxReaders,
		YieldsToUsers:   true,
		Deferrable:      true,
		AwaitsRollbacks: true,
	},
	Backups: {
		Limit:    MaxBackups,
		Overlaps: true,
		LeadsTo:  []Queue{LogVerification, Expiry},
	},
	LogBackups: {
		Limit:        MaxLogBackups,
		Overlaps:     true,
		Punctual:     true,
		RelievesLogs: true,
		LeadsTo:      []Queue{Backups, LogVerification, Expiry}, // a log backup that lacks a base becomes a full one
	},
	LogVerification: {
		Limit:   MaxLogBackups,
		Follows: true,
	},
	Expiry: {
		Limit:     MaxLogBackups,
		Follows:   true,
		Coalesces: true, // one expiry judges all the backups of a database
	},
}

// Policy says how the queue's work is treated.
func (q Queue) Policy() Policy { return policies[q] }
