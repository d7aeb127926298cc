package checkdb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Run sends one DBCC command, and remembers what came of it.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	c, err := tasks.Decode[check](x.Step.Intent)
	if err != nil {
		return tasks.Result{}, err
	}
	changed, err := speakEnglish(ctx, x.Session)
	if changed {
		defer x.Session.Close()
	}
	if err != nil {
		return tasks.Result{}, err
	}
	sent := c
	messages, err := t.send(ctx, x, sent)
	if c.effective().PhysicalOnly && sqlserver.Has(err, errTableLocked) && damage(messages, err) == "" {
		// Only a full check can wait for the table, and still say if it has to pass over it.
		sent.Depth.PhysicalOnly = false
		messages, err = t.send(ctx, x, sent)
	}
	result := tasks.Result{Output: output(messages)}
	if evidence := damage(messages, err); evidence != "" {
		// Recorded at once: backups must be kept even if this run is aborted now.
		statement := sent.statement(x.Database.Name, x.Grant.Cores)
		found := x.Fact(tasks.Corruption, sent.key(), tasks.Encode(finding{x.Now, sent.effective(), statement}))
		err := fmt.Errorf("corruption found in database %s: %s", sqlserver.Name(x.Database.Name), evidence)
		return result, sqlserver.Mark(sqlserver.Corrupt, errors.Join(err, x.Memory.Record(found)))
	}
	if snapshotFailed(messages, err) {
		const advice = "could not check: DBCC's snapshot ran out of space or failed; " +
			"free space on the data volumes, or check at a quieter time"
		return result, sqlserver.Mark(sqlserver.Exhausted, fmt.Errorf("%s: %w", advice, err))
	}
	if err == nil {
		err = leftUnchecked(messages, c, x.Database.Name)
	}
	if err != nil {
		return result, couldNotCheck(ctx, x, c, err)
	}
	if c.Partial {
		result.Warnings = []string{sqlserver.Name(x.Database.Name) + " has a filegroup offline, so this does not count as a good check"}
		return result, nil
	}
	return passed(x.Input, c, result)
}

const errTableLocked = 5245

// send returns the messages that are not routine.
//
// PHYSICAL_ONLY hides that DBCC passed over a table after a deadlock. So such a
// check never waits for a lock: it then loses no deadlock, and a timeout is an
// error. A lock that it needs to begin at all is asked for again each second.
func (t *Task) send(ctx context.Context, x tasks.Execution, c check) ([]string, error) {
	timeout := time.Duration(t.LockTimeout)
	physical := c.effective().PhysicalOnly
	giveUp := time.Now().Add(timeout)
	if physical {
		timeout = 0
	}
	if err := x.Session.SetLockTimeout(ctx, timeout); err != nil {
		return nil, err
	}
	for {
		messages, err := x.Exec(sqlserver.WithoutMessages(ctx, routine), c.statement(x.Database.Name, x.Grant.Cores))
		messages, err = withoutFalseError(x.Database, messages, err)
		notBegun := sqlserver.Has(err, sqlserver.LockTimedOut) && damage(messages, err) == ""
		if !physical || !notBegun || !time.Now().Before(giveUp) {
			return messages, err
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return nil, err
		}
	}
}

// speakEnglish is needed since some of what DBCC says comes with no number to go by.
func speakEnglish(ctx context.Context, s *sqlserver.Session) (changed bool, err error) {
	var language int
	if err := s.Row(ctx, "SELECT @@LANGID", &language); err != nil || language == 0 {
		return false, err
	}
	_, err = s.Exec(ctx, "SET LANGUAGE us_english;")
	return true, err
}

// couldNotCheck lets a check count as skipped only if its own subject is gone.
func couldNotCheck(ctx context.Context, x tasks.Execution, c check, err error) error {
	err = fmt.Errorf("could not check: %w", err)
	switch {
	case sqlserver.Denied(err):
		return sqlserver.Mark(sqlserver.Permanent, fmt.Errorf("%w; add the login to the database's db_owner role", err))
	case sqlserver.Has(err, errTableLocked), strings.Contains(err.Error(), deadlocked): // it passed over a locked table
		return sqlserver.Mark(sqlserver.Busy, err)
	case sqlserver.Classify(err) != sqlserver.Vanished || sqlserver.Has(err, 911, 2520): // no such database
		return err
	case c.Scope == oneTable:
		if gone, _ := c.Object.Gone(ctx, x.Session); gone {
			return err
		}
	}
	return sqlserver.Mark(sqlserver.Permanent, err)
}

// passed adds the facts that follow from a good check.
func passed(in tasks.Input, c check, result tasks.Result) (tasks.Result, error) {
	var more []tasks.Fact
	var standing []finding
	var err error
	switch c.Scope {
	case systemCatalog:
		more, err = nextRound(in, c)
	case wholeDatabase:
		more, standing, err = clearFindings(in, c.Depth)
	}
	if len(standing) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"%s passed, but its backups are kept until a later whole check passes "+
				"that is as thorough as the one that found corruption on %s: %s",
			sqlserver.Name(in.Database.Name), standing[0].Began.Format(time.DateOnly), standing[0].Command))
	}
	result.Facts = append(more, in.Fact(c.kind(), c.key(), tasks.Encode(in.Now)))
	return result, err
}
