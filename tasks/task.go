// Package tasks says what a maintenance task is, and selects the databases and
// tables that it works on. Each task is a package below this one.
package tasks

import (
	"context"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
)

// Definition introduces a task to the config and the command line.
type Definition struct {
	Name string
	Help string
	// New returns a pointer to the task's options, holding their defaults. The
	// config decodes into it by `yaml` tags; `help` tags describe each option.
	New func() Task
}

// Task is one kind of maintenance with its options. After Validate it is
// shared between goroutines and must not change.
type Task interface {
	// Validate checks the options, and returns every OptionError, joined.
	// Relative paths in options are relative to dir.
	Validate(dir string) error
	Profile() Profile
	// Plan reads one database's catalog and says what to do. It changes nothing.
	// Its error fails the run, unless its class says to skip or to try again.
	Plan(ctx context.Context, in Input) (Plan, error)
	// Statement renders a step as T-SQL, for `maintd plan`.
	Statement(in Input, step Step, grant Grant) string
	// Run carries out one step. The class of its error decides what follows;
	// the Result's output and facts are kept either way.
	Run(ctx context.Context, x Execution) (Result, error)
}

// Profile is what the dispatcher must know about a task as a whole.
type Profile struct {
	// Queue is where most of its work goes.
	Queue Queue
	// Databases is the selection when the job gives none: "user" or "all".
	Databases string
	// Finishes lets running steps outlast the window, unless the job says otherwise.
	Finishes bool
	// Writes has the availability group role checked before each step, and
	// the log and replica guards applied.
	Writes bool
	// FromMaster runs the steps in master rather than in their database.
	FromMaster bool
	// WholeDatabases says that it never works on single tables, whatever its options, so that its runs count databases.
	WholeDatabases bool
	// WorstFirst orders work by Urgency rather than for the shortest total time.
	WorstFirst bool
	// MustMatch lists patterns that fail the run if no Plan has them in Matched.
	MustMatch []string
}

// Input is all that a task knows about one database of a run.
type Input struct {
	Job    string
	Server sqlserver.Server
	// Instance is what the state knows the server by: its @@SERVERNAME, with a
	// number after it if another server had that name first.
	Instance string
	Database Database
	// Pool reaches the server. Peers reach the job's other servers, if they are up.
	Pool  *sqlserver.Pool
	Peers []*sqlserver.Pool
	// Directory knows who the peers are. Without it, they go by their names.
	Directory Directory
	// Now is when planning began or, in an Execution, when the step did.
	// RunStarted is when the run did.
	Now, RunStarted time.Time
	MaxAge          MaxAge
	// Window is the whole time that the job gets at a stretch; 0 is unlimited.
	Window time.Duration
	// NextRun is when the job's schedule starts it again; zero if it has none.
	NextRun time.Time
	// Siblings returns the tasks of the config's other jobs that cover this
	// database on this server.
	Siblings func() []Task
	Memory   Memory
	// Backups is the catalog of the backups that maintd has taken.
	Backups recovery.Catalog
	// Preview is set by `maintd plan`: the steps are shown and never run, so
	// a task may add those that it would otherwise return in Result.Next.
	Preview bool
}

// MaxAge is how old a database's last backups and good check may be.
type MaxAge = recovery.MaxAge

// Execution is one attempt at a step.
type Execution struct {
	Input
	Schema, Table string
	Step          Step
	Grant         Grant
	// LogPercent is the log guard's threshold, or 0 if it is off.
	LogPercent float64
	// Session is pinned to this attempt, and released by the dispatcher.
	Session *sqlserver.Session
	// Sent tells `maintd status` and the history of a statement. Exec calls it.
	Sent func(statement string)
}

// Exec sends one statement that belongs in the history and may take hours, and returns its messages.
func (x Execution) Exec(ctx context.Context, statement string) ([]string, error) {
	x.Sent(statement)
	return x.Session.Work(ctx, statement)
}

// Grant is what admission allows a step.
type Grant struct {
	// Cores is the MAXDOP to state, at least 1.
	Cores int
}

// Inspector is a task that looks at what an unsuccessful attempt left behind.
type Inspector interface {
	// Inspect is called, on a fresh session, once a cancelled or lost statement
	// is known to have stopped. It reports done if the statement had finished
	// after all; the Result then counts as Run's.
	Inspect(ctx context.Context, x Execution) (result Result, done bool, err error)
}

// Abandoner is a task that leaves work on the server for a later run to resume.
type Abandoner interface {
	// Abandon discards that work when a run is aborted, and says what it
	// discarded. It is called for each database that has facts of kind Residue.
	Abandon(ctx context.Context, in Input) ([]string, error)
}
