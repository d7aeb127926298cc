package config

import (
	"time"

	"github.com/maintd/maintd/calendar"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Job is one job on one server, with defaults and overrides applied.
type Job struct {
	Name string
	// Part is empty, or the name of a window that overrides give to some
	// databases. Such a job is several Jobs, with no database in common.
	Part   string
	Server Server
	// Peers are the job's other enabled servers. The slice is shared: do not change it.
	Peers    []Server
	TaskName string
	// Task has the job's own options. TaskFor has each database's.
	Task      tasks.Task
	Databases tasks.Databases
	// Priority is from 1 to 10; higher goes first.
	Priority int
	// Schedule and Window are nil if the job has none.
	Schedule *calendar.Schedule
	Window   *calendar.Window
	// TimeLimit is 0 if there is none.
	TimeLimit time.Duration
	// FinishOnClose lets running steps outlast the window or time limit.
	FinishOnClose        bool
	DisableQueueOnPoison bool
	Guards               Guards
	After                []After
	// Enabled is false for a job that the daemon does not start.
	Enabled bool
	// Heartbeat is called after each success, unless it is nil.
	Heartbeat *notify.Endpoint
	// Receivers hear of its trouble.
	Receivers notify.Receivers
	// Spec is stored with a run, to find the job again.
	Spec Spec

	// excluded is set where the server, or the job on just this server, is disabled.
	excluded   bool
	exceptions *exceptions
	// neighbours are the config's jobs on this server, this one among them.
	neighbours []*Job
	config     *Config
}

// Fleet lists the servers of the job's config file. The slice is shared: do not change it.
func (j Job) Fleet() []Server {
	if j.Spec.Path == "" {
		return nil
	}
	return j.config.Servers
}

// Fellows lists the rest of the job: its other parts, and its other servers.
func (j Job) Fellows() (fellows []Job) {
	for _, other := range j.config.Jobs {
		if other.Name == j.Name && !other.excluded && (other.Server.Name != j.Server.Name || other.Part != j.Part) {
			fellows = append(fellows, other)
		}
	}
	return fellows
}

// Partial reports whether the command line has given a configured job other databases or options.
func (j Job) Partial() bool {
	return j.Spec.AdHoc.Task == "" && len(j.Spec.AdHoc.Databases)+len(j.Spec.AdHoc.Set) > 0
}

// Guards are the thresholds at which new steps are held back. Zero turns one off.
type Guards struct {
	// Blocking is how long a step may block a user's query.
	Blocking                 time.Duration
	LogPercent               float64
	SendQueueMB, RedoQueueMB int64
}

// After starts a job when another ends on the same server.
type After struct {
	Job string `yaml:"job" help:"The job to follow."`
	// Always follows a run that failed too, though never one that was aborted.
	Always bool `yaml:"always" help:"Follow a failed or incomplete run too. An aborted run is never followed."`
}

// UnmarshalText reads the short form, a job's name.
func (a *After) UnmarshalText(text []byte) error {
	*a = After{Job: string(text)}
	return nil
}

// TaskFor returns the task with the options for a database that Databases
// selects. It is nil if the database is disabled, or belongs to another Part.
func (j Job) TaskFor(server sqlserver.Server, db tasks.Database) tasks.Task {
	if j.exceptions == nil {
		return j.Task
	}
	return j.exceptions.taskFor(j, server, db)
}

// Siblings returns the tasks of the config's other jobs, enabled or not, that
// cover a database on this server.
func (j Job) Siblings(server sqlserver.Server, db tasks.Database) []tasks.Task {
	var siblings []tasks.Task
	for _, other := range j.neighbours {
		if other.Name == j.Name || !other.Databases.Includes(server, db) {
			continue
		}
		if task := other.TaskFor(server, db); task != nil {
			siblings = append(siblings, task)
		}
	}
	return siblings
}
