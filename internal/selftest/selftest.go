// Package selftest tries maintd on one server, in scratch databases of its own.
// Its scenarios run each task and look at the effect, and its probes try the
// assumptions of docs/unconfirmed.md. checks.go lists both.
//
// It sends the same T-SQL to every server of a version and edition.
package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Options say where to run, and what.
type Options struct {
	// DSN holds its password.
	DSN sqlserver.DSN
	// Dialer is nil for the network.
	Dialer sqlserver.Dialer
	Tasks  []tasks.Definition
	// Only names the scenarios and assumptions to try. Empty is all.
	Only []string
	// BackupDirectory is a path on the server. Empty is the server's default.
	BackupDirectory string
	// Say is told what the user should know, and the report must not hold: it names servers and paths.
	Say func(text string)
	// Ended, unless it is nil, hears of each result as it comes.
	Ended func(Result)
}

const (
	// checkLimit is far more than a check takes on a healthy server.
	checkLimit = 90 * time.Second
	// createLimit is for CREATE DATABASE, which takes minutes on Azure.
	createLimit = 5 * time.Minute
	// checksLimit is the time after which no more checks start.
	checksLimit  = 10 * time.Minute
	cleanUpLimit = 3 * time.Minute
)

// test is one run of the self-test.
type test struct {
	options Options
	// interrupted ends with Ctrl-C.
	interrupted context.Context
	server      *server
	id          id
	// lock tells other self-tests that this one lives.
	lock *sqlserver.Lock
	// pool has the checks' own sessions.
	pool *sqlserver.Pool
	// jobs and work are set once the setup has held. work is the database that most checks use.
	jobs *jobs
	work string
	// chain is nil until a check has taken those backups.
	chain *chain
	// writable says whether the server can write backups, and is nil until that was tried.
	writable *bool
	// copies counts the restored databases, each of which has a name of its own.
	copies int

	report Report
}

// Run returns when the checks are over or ctx has ended, and it has cleaned up.
// Its only error is a name in Only that does not exist.
func Run(ctx context.Context, options Options) (Report, error) {
	for _, name := range options.Only {
		if !slices.Contains(Names(), name) {
			return Report{}, fmt.Errorf("no scenario or assumption is called %q; there are %s", name, strings.Join(Names(), ", "))
		}
	}
	t := &test{options: options, interrupted: ctx, id: newID()}
	var err error
	t.server, err = connect(ctx, options)
	if err == nil {
		t.run()
		t.server.close()
	} else {
		t.recordNoConnection(err)
	}
	t.report.Interrupted = ctx.Err() != nil
	return t.report, nil
}

// recordNoConnection keeps the error out of the report: it may quote any host, realm or certificate.
func (t *test) recordNoConnection(err error) {
	result := Result{Kind: Housekeeping, Name: "setup", Outcome: Failed, Detail: "it could not log in and read the server's version"}
	if numbers := sqlserver.Numbers(err); len(numbers) > 0 {
		result.Detail += fmt.Sprintf(" (error %d)", numbers[0])
	}
	switch {
	case t.interrupted.Err() != nil:
		result.Outcome, result.Detail = NotTried, interruptedReason
	case sqlserver.Has(err, errLoginFailed) && t.entersOwnDatabase():
		result.Outcome, result.Detail = NotTried, "the login may not enter master, and so cannot create a database"
	default:
		t.options.Say(err.Error())
	}
	t.record(result)
}

const errLoginFailed = 18456

// entersOwnDatabase reports whether the DSN works as it was given, as that of a contained user does.
func (t *test) entersOwnDatabase() bool {
	if slices.Contains([]string{"", "master"}, t.options.DSN.Database()) {
		return false
	}
	pool := sqlserver.NewPool(t.options.DSN, t.options.Dialer)
	defer pool.Close()
	_, err := pool.Server(t.interrupted)
	return err == nil
}

func (t *test) run() {
	t.report.Server = t.server.description
	t.announce()
	t.pool = t.server.poolOf(t.id)
	t.lock = t.server.lockOf(t.id)
	defer t.lock.Release()

	t.try(Housekeeping, entry{"leftovers", removeLeftovers}, cleanUpLimit)
	setup := t.try(Housekeeping, entry{"setup", setUp}, createLimit+checkLimit)
	obstacle := ""
	if setup.Outcome != Held {
		obstacle = "there is no scratch database: see the setup"
	}
	giveUp := time.Now().Add(checksLimit)
	for _, list := range lists {
		for _, e := range list.entries {
			if len(t.options.Only) > 0 && !slices.Contains(t.options.Only, e.name) {
				continue
			}
			if obstacle == "" {
				obstacle = t.findObstacle(giveUp)
			}
			if obstacle != "" {
				e.run = notTried(obstacle)
			}
			t.try(list.kind, e, checkLimit)
		}
	}
	t.cleanUp()
}

// findObstacle says why no more checks can start, or is empty.
func (t *test) findObstacle(giveUp time.Time) string {
	if time.Now().After(giveUp) {
		return "the self-test has run out of time"
	}
	ctx, cancel := context.WithTimeout(t.interrupted, checkLimit)
	defer cancel()
	err := t.lock.Hold(ctx)
	switch {
	case t.interrupted.Err() != nil:
		return interruptedReason
	case err != nil:
		t.record(Result{Kind: Housekeeping, Name: "connection", Outcome: Failed, Detail: t.server.redactor.sprintf("%v", err)})
		return "the self-test has lost its server"
	}
	return ""
}

// setUp takes the lock before anything is made, so that no other self-test takes that for a leftover.
func setUp(c *check) {
	c.needs(c.server.ContainedGroup == "", "a contained group's listener creates no databases; connect to the instance")
	c.must(c.lock.Hold(c.ctx))
	var err error
	c.jobs, err = openJobs(c.id.stateDirectory(), c.options.Dialer)
	c.must(err)
	c.work = c.createDatabase("work")
	c.saw("the scratch database was created")
}

func (t *test) announce() {
	say := func(format string, args ...any) { t.options.Say(fmt.Sprintf(format, args...)) }
	say("The self-test will create these on %s, and remove them again:", t.options.DSN.Address())
	switch {
	case t.server.Edition == sqlserver.AzureDatabase:
		say("  the database %s, in the tier %s. Azure bills at least an hour for it", t.id.name("work"), azureTier)
	case t.server.backupRoot == "":
		say("  the database %s, a copy of model that grows by about 200 MB", t.id.name("work"))
	default:
		say("  databases named %s..., four at a time at most: copies of model that grow by about 400 MB together", t.id.prefix())
		say("  backups of them in %s, and their history in msdb", t.server.directoryOf(t.id))
		say("One backup is meant to fail with error 3023, and one read of a file with 3201, which may set off an alert.")
	}
	say("It keeps its state in %s. Ctrl-C stops it, and it then cleans up.", t.id.stateDirectory())
}

func (t *test) record(result Result) {
	t.report.add(result)
	if t.options.Ended != nil {
		t.options.Ended(result)
	}
}
