package selftest

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

const interruptedReason = "the self-test was interrupted"

// check is one scenario or probe at work. As with testing.T, a failure ends its
// goroutine, so that a check reads straight through. One that returns has held.
//
// Formats are the check's own words. Their arguments are redacted.
type check struct {
	*test
	ctx    context.Context
	result Result
	// sessions holds one for each database that it has sent something to.
	sessions map[string]*sqlserver.Session
	deferred []func()
}

// try runs a check, and records its result.
func (t *test) try(kind Kind, e entry, limit time.Duration) Result {
	ctx, cancel := context.WithTimeoutCause(t.interrupted, limit, fmt.Errorf("it took more than %s", limit))
	defer cancel()
	c := &check{test: t, ctx: ctx, result: Result{Kind: kind, Name: e.name, Outcome: Held}, sessions: map[string]*sqlserver.Session{}}
	began, ended := time.Now(), make(chan struct{})
	go func() {
		defer close(ended)
		e.run(c)
	}()
	<-ended
	if c.result.Outcome == Failed && t.interrupted.Err() != nil {
		c.result.Outcome, c.result.Detail = NotTried, interruptedReason
	}
	for _, undo := range slices.Backward(c.deferred) {
		undo()
	}
	c.result.Seconds = secondsSince(began)
	t.record(c.result)
	return c.result
}

func secondsSince(began time.Time) float64 { return float64(time.Since(began).Milliseconds()) / 1000 }

// afterwards has something done when the check has ended, the last first. It must not end the check again.
func (c *check) afterwards(undo func()) { c.deferred = append(c.deferred, undo) }

func (c *check) end(outcome Outcome, detail string) {
	c.result.Outcome, c.result.Detail = outcome, detail
	runtime.Goexit()
}

// saw says what a check that holds has seen.
func (c *check) saw(format string, args ...any) {
	c.result.Detail = c.server.redactor.sprintf(format, args...)
}

func (c *check) fail(format string, args ...any) {
	c.end(Failed, c.server.redactor.sprintf(format, args...))
}

// require fails the check unless something holds.
func (c *check) require(holds bool, format string, args ...any) {
	if !holds {
		c.fail(format, args...)
	}
}

// needs leaves the check untried unless something holds.
func (c *check) needs(holds bool, format string, args ...any) {
	if !holds {
		c.end(NotTried, c.server.redactor.sprintf(format, args...))
	}
}

// must fails the check on an error. A denial leaves it untried, unless the login may do everything.
func (c *check) must(err error) {
	c.mustNotBeDenied(err)
	c.require(err == nil, "%v", err)
}

func (c *check) mustNotBeDenied(err error) {
	c.needs(!sqlserver.Denied(err) || c.server.sysadmin, "the login lacks a permission: %v", err)
}

const (
	pollInterval = 20 * time.Millisecond
	// moment is how long a server gets for what it does by itself, such as ending a session that has logged out.
	moment = 10 * time.Second
)

// eventually reports whether something comes to hold within a time.
func (c *check) eventually(limit time.Duration, holds func() bool) bool {
	for giveUp := time.Now().Add(limit); !holds(); time.Sleep(pollInterval) {
		c.must(context.Cause(c.ctx))
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

func (c *check) needsOnlineRebuilds() {
	c.needs(c.server.Enterprise(), "this edition cannot rebuild online")
}

func (c *check) needsAzureDatabase() {
	c.needs(c.server.Edition == sqlserver.AzureDatabase, "it is about Azure SQL Database")
}

// needsSessions is for a check that looks at other sessions than its own.
func (c *check) needsSessions() {
	if c.server.Edition == sqlserver.AzureDatabase {
		c.needs(c.mayInDatabase("VIEW DATABASE STATE"), "the login lacks VIEW DATABASE STATE")
	}
	c.needs(c.server.SeesSessions, "the login lacks VIEW SERVER STATE")
}

func (c *check) needsBackups() {
	c.needs(c.server.Provider() == "", "%s takes the backups itself, and allows none to a disk", ownWords(c.server.Provider()))
	c.needs(c.server.sysadmin, "the login is not a sysadmin, and so could not remove the files and the history again")
	c.needs(c.server.backupRoot != "", "the server has no usable default backup directory; name one with --backup-dir")
	c.needs(c.canWriteBackups(), "the server cannot make a directory for backups, or write there; name another place with --backup-dir")
}

func (c *check) mayInDatabase(permission string) bool {
	return read[bool](c, c.work, "SELECT ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), N'DATABASE', @p1), 0)", permission)
}

func (c *check) mayOnServer(permission string) bool {
	return read[bool](c, c.work, "SELECT ISNULL(HAS_PERMS_BY_NAME(NULL, NULL, @p1), 0)", permission)
}
