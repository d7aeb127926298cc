package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

// exam is the checks of one server.
type exam struct {
	chart
	Options
	target config.Server
	past   past

	pool      *sqlserver.Pool
	facts     sqlserver.Server
	instance  string
	sysadmin  bool
	databases []tasks.Database
	// jobs are the enabled ones. tasksIn has what they do in each database, by its name.
	jobs    []config.Job
	tasksIn map[string][]jobTask
}

// jobTask is a job's task, with its options for one database.
type jobTask struct {
	job    string
	task   tasks.Task
	guards config.Guards
}

func (e *exam) run(ctx context.Context) {
	e.current = "connection"
	dsn, err := e.target.Connect()
	if err != nil {
		e.add(Problem, "the password cannot be read", "set the variable or write the file, both here and for the daemon", lines(err)...)
		return
	}
	e.pool = sqlserver.NewPool(dsn, e.Dialer)
	defer e.pool.Close()
	if err := e.connect(ctx); err != nil {
		e.add(Problem, "cannot work with "+dsn.Address(), connectionFix(err), lines(err)...)
		return
	}
	e.add(OK, fmt.Sprintf("%s answers at %s", e.facts.Name, dsn.Address()), "")
	e.checkEncryption(dsn)
	e.checkVersion()

	check := func(name, passed string, look func(context.Context) error) {
		e.check(name, passed, func() error { return look(ctx) })
	}
	check("permissions", "the login has what the jobs and guards need", e.checkPermissions)
	check("guards", "the server answers their queries", e.checkGuards)
	e.checkJobs(ctx)
	e.checkBackups(ctx)
	check("corruption", "none is on record", e.checkCorruption)
	check("sessions", "no run has left one behind", e.checkSessions)
	check("rebuilds", "none is paused", e.checkRebuilds)
}

func (e *exam) connect(ctx context.Context) (err error) {
	e.facts, err = e.pool.Server(ctx)
	if err != nil {
		return err
	}
	directory, err := identity.Load(e.past)
	if err != nil {
		return err
	}
	e.instance = directory.Instance(e.pool.Address(), e.facts)
	e.sysadmin, err = e.pool.Sysadmin(ctx)
	if err != nil {
		return err
	}
	e.databases, err = inventory.ReadDatabases(ctx, e.pool)
	if err != nil {
		return err
	}
	jobs, err := e.JobsOn(ctx, e.target, e.pool)
	e.jobs = slices.DeleteFunc(slices.Clone(jobs), func(j config.Job) bool { return !j.Enabled })
	e.tasksIn = map[string][]jobTask{}
	for _, job := range e.jobs {
		for _, db := range e.databases {
			if !job.Databases.Includes(e.facts, db) {
				continue
			}
			if task := job.TaskFor(e.facts, db); task != nil {
				e.tasksIn[db.Name] = append(e.tasksIn[db.Name], jobTask{job.Name, task, job.Guards})
			}
		}
	}
	return err
}

func connectionFix(err error) string {
	switch {
	case sqlserver.LoginRefused(err):
		return "correct the user or the password; the server's error log says why it refused them"
	case sqlserver.Classify(err) == sqlserver.Away:
		return "check the host and port, that the server is up with TCP/IP enabled, and the firewalls between"
	}
	return "do as the error says; docs/connections.md explains DSNs, encryption and logins"
}

func (e *exam) checkEncryption(dsn sqlserver.DSN) {
	e.current = "tls"
	switch {
	case !dsn.Encrypted():
		e.add(Warning, "the DSN allows traffic in the clear", "remove its encrypt setting")
	case !dsn.Verified():
		e.add(Warning, "any certificate is accepted, so another machine could pose as the server",
			"in the DSN, replace trustservercertificate with certificate=CA.pem, or pin it with servercertificate=SERVER.pem")
	default:
		e.add(OK, "traffic is encrypted, and the certificate is verified", "")
	}
}

// firstGoodBuilds are 2016 SP2 and 2017 CU9, by major version.
var firstGoodBuilds = map[int]int{13: 5026, 14: 3030}

func (e *exam) checkVersion() {
	e.current = "version"
	version := e.facts.Product()
	if !e.facts.Azure() {
		version += fmt.Sprint(", build ", e.facts.Build)
	}
	if !e.facts.Azure() && e.facts.Build < firstGoodBuilds[e.facts.Major] {
		e.add(Warning, version+", does not tell when a database was last checked", "install its latest service pack and cumulative update")
	} else {
		e.add(OK, version, "")
	}
}

const errNoUser = 916

// shutOut reports whether an error says that the login has no user in a database.
func shutOut(err error) bool { return sqlserver.Has(err, errNoUser, sqlserver.CannotOpenDatabase) }
