package attempt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

const (
	// Patience is how long work waits for a server that is away.
	Patience  = 5 * time.Minute
	awayDelay = 5 * time.Second

	// UnknownEffect is said of a step that may run only once, and was cut short.
	UnknownEffect = "how much of it took effect is unknown, and it may not be repeated"
)

// busyDelays are the least waits before a locked table is tried again. After them its step is deferred.
var busyDelays = []time.Duration{5 * time.Second, 15 * time.Second}

// judge turns the end of a try into its outcome.
func (t *try) judge(step context.Context, err error) Outcome {
	outcome := Outcome{Err: err, Record: t.record, Result: t.result, Setbacks: t.Earlier}
	outcome.Record.Statement = strings.Join(t.sent, "\n")
	if len(t.sent) == 0 && t.Step.Measures {
		outcome.Record.Statement = t.rendered
	}
	outcome.Record.Output = t.result.Output
	outcome.Result.Output = ""

	if sqlserver.Classify(err) != sqlserver.Away {
		outcome.Setbacks.AwaySince = time.Time{}
	} else if outcome.Setbacks.AwaySince.IsZero() {
		outcome.Setbacks.AwaySince = time.Now()
	}

	switch {
	case err != nil:
		t.judgeFailure(step, &outcome)
	case t.result.Skipped != "":
		outcome.Kind = Skipped
		outcome.Detail = t.result.Skipped
	default:
		outcome.Kind = Done
	}
	return outcome
}

// judgeFailure takes the first case that fits: what must not be repeated comes
// before any reason to try again.
func (t *try) judgeFailure(step context.Context, outcome *Outcome) {
	err := outcome.Err
	class := sqlserver.Classify(err)
	cancelled := followsFromCancel(step, err)
	if cancelled {
		err = fmt.Errorf("cancelled: %w", context.Cause(step))
	}
	outcome.Detail = err.Error()
	outcome.Cancelled = cancelled && !t.record.Started.IsZero()

	_, inTheWay := errors.AsType[InTheWay](err)
	_, pressure := errors.AsType[Pressure](err)
	neverSent := (cancelled || pressure) && !outcome.Cancelled || errors.Is(err, ErrNotReady)

	switch {
	case t.stillThere != nil && !t.Watcher.Stopping():
		outcome.Kind = Stuck
		outcome.Detail += fmt.Sprintf(", and session %d is not known to have ended: %v", t.record.Session, t.stillThere)
	case t.Step.Once && len(t.sent) > 0 && !errors.Is(err, ErrAborted):
		outcome.Kind = Failed
		if cancelled || errors.Is(err, sqlserver.ErrLost) {
			outcome.Detail += "; " + UnknownEffect
		}
	case inTheWay, !cancelled && class == sqlserver.Busy:
		giveWay(outcome)
	case neverSent:
		outcome.Kind = NotSent
		outcome.Detail = ""
	case cancelled:
		outcome.Kind = Postponed
	case class == sqlserver.Away && time.Since(outcome.Setbacks.AwaySince) < Patience:
		outcome.Kind = Postponed
		outcome.Wait = awayDelay
	case class == sqlserver.Transient:
		outcome.Kind = Retried
	case class == sqlserver.Vanished && t.Elsewhere: // it was never seen here, so it is missing
		outcome.Kind = Failed
	default:
		outcome.Kind = KindOfError(err)
		outcome.Corrupt = class == sqlserver.Corrupt
	}
}

// followsFromCancel reports whether the step was cancelled, and err is only the
// result of that. Corruption, or a lasting refusal by the server, stands on its own.
func followsFromCancel(step context.Context, err error) bool {
	cause := context.Cause(step)
	class := sqlserver.Classify(err)
	if cause == nil || class == sqlserver.Corrupt {
		return false
	}
	fromServer := len(sqlserver.Numbers(err)) > 0
	return errors.Is(err, cause) || !fromServer || class == sqlserver.Transient
}

// giveWay is for a step that met a lock, or held one that a user waited for.
func giveWay(outcome *Outcome) {
	earlier := outcome.Setbacks.Busy
	outcome.Busy = true
	outcome.Setbacks.Busy++
	if earlier >= len(busyDelays) {
		outcome.Kind = Deferred
		return
	}
	outcome.Kind = Postponed
	outcome.Wait = busyDelays[earlier]
}
