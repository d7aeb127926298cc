package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// busyDelays are the least waits before a locked table is tried again. After them its step is deferred.
var busyDelays = []time.Duration{5 * time.Second, 15 * time.Second}

const (
	awayDelay      = 5 * time.Second
	unknownOutcome = "how much of it took effect is unknown, and it may not be repeated"
)

// judge turns the end of an attempt into the broker's answer.
func (a *attempt) judge(err error) broker.Answer {
	m := &a.report
	m.Attempt.Statement = strings.Join(a.statements, "\n")
	if len(a.statements) == 0 && a.step.Measures {
		m.Attempt.Statement = a.reader.Statement
	}
	m.Attempt.Output, m.Result.Output = m.Result.Output, ""
	a.table.noteAway(sqlserver.Classify(err) == sqlserver.Away)
	switch {
	case err != nil:
		return a.judgeFailure(err)
	case m.Result.Skipped != "":
		return a.finish(history.Skipped, m.Result.Skipped)
	}
	return a.finish(history.Done, "")
}

// judgeFailure takes the first case that fits: what must not be repeated comes
// before any reason to try again.
func (a *attempt) judgeFailure(err error) broker.Answer {
	m, class, cancelled := &a.report, sqlserver.Classify(err), a.cancelExplains(err)
	if cancelled {
		m.Cancelled, err = !m.Attempt.Started.IsZero(), fmt.Errorf("cancelled: %w", context.Cause(a.reader.ctx))
	}
	_, inTheWay := errors.AsType[blockingError](err)
	_, pressure := errors.AsType[pressureError](err)
	neverSent := (cancelled || pressure) && !m.Cancelled || errors.Is(err, errNotHeld)

	switch {
	case a.unproved != nil && a.ctx.Err() == nil:
		// The old statement may still be running, so nothing more goes to this table.
		return broker.End(a.result(history.Failed, fmt.Sprintf("%v, and session %d is not known to have ended: %v", err, m.Attempt.Session, a.unproved)), err)
	case a.step.Once && len(a.statements) > 0 && !isAbort(err):
		if cancelled || errors.Is(err, sqlserver.ErrLost) {
			err = fmt.Errorf("%w; %s", err, unknownOutcome)
		}
		return a.finish(history.Failed, err.Error())
	case inTheWay, !cancelled && class == sqlserver.Busy:
		return a.giveWay(err)
	case neverSent:
		return a.postpone("", 0)
	case cancelled:
		return a.postpone(err.Error(), 0)
	case class == sqlserver.Away && time.Since(a.table.awaySince) < patience:
		return a.postpone(err.Error(), awayDelay)
	case class == sqlserver.Transient: // the only failure that counts towards poison
		return broker.Retry(a.result(history.Waiting, err.Error()), err)
	}
	if sqlserver.LoginRefused(err) {
		a.stop(err) // trying it for every table would lock the account out
	}
	m.Corrupt = class == sqlserver.Corrupt
	return a.finish(outcomeOf(err), err.Error())
}

// cancelExplains reports whether the step was cancelled, and err only follows
// from that. Corruption, or a lasting refusal by the server, stands on its own.
func (a *attempt) cancelExplains(err error) bool {
	cause, class := context.Cause(a.reader.ctx), sqlserver.Classify(err)
	return cause != nil && class != sqlserver.Corrupt && (errors.Is(err, cause) || len(sqlserver.Numbers(err)) == 0 || class == sqlserver.Transient)
}

func isAbort(err error) bool {
	stop, halted := errors.AsType[*halt](err)
	return halted && stop.outcome == history.RunAborted
}

// noteAway keeps the time since which the table's attempts have all found the server away.
func (t *table) noteAway(away bool) {
	if !away {
		t.awaySince = time.Time{}
	} else if t.awaySince.IsZero() {
		t.awaySince = time.Now()
	}
}

// giveWay answers for a step that met a lock, or held one that a user waited for.
func (a *attempt) giveWay(err error) broker.Answer {
	a.report.Busy = true
	if a.table.busy < len(busyDelays) {
		return a.postpone(err.Error(), busyDelays[a.table.busy])
	}
	return a.finish(history.Deferred, err.Error())
}

// finish answers for a step that does not come again.
func (a *attempt) finish(outcome history.Outcome, detail string) broker.Answer {
	return broker.Reply(a.result(outcome, detail))
}

// postpone has the step come again, with this delivery not counted. Without a
// detail, history gets no attempt either.
func (a *attempt) postpone(detail string, delay time.Duration) broker.Answer {
	return broker.Later(a.result(history.Waiting, detail), delay)
}

func (a *attempt) result(outcome history.Outcome, detail string) []byte {
	a.report.Outcome, a.report.Detail = outcome, detail
	return tasks.Encode(a.report)
}
