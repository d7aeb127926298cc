package dispatcher

import (
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/state/history"
)

// stop is why a run starts nothing more. It is the cause of the run's context.
type stop struct {
	cause stopCause
	// reason is shown to users. It is empty for a run that has finished.
	reason string
	// err is what the stop wraps, if anything.
	err error
	// keepPaused has an abort leave the work that a later run would resume.
	keepPaused bool
}

type stopCause int

const (
	finished stopCause = iota
	// outOfTime is the deadline, or the end of the run's patience with a guard.
	outOfTime
	failed
	aborted
	shutDown
	// died and diedAborting are found by the next owner of the state.
	died
	diedAborting
)

var stopReasons = map[stopCause]string{
	shutDown:     "maintd was stopped",
	died:         "maintd died during the run",
	diedAborting: "maintd died while it aborted the run",
}

func stopFor(cause stopCause) *stop { return &stop{cause: cause, reason: stopReasons[cause]} }

func failure(err error) *stop { return &stop{cause: failed, reason: err.Error(), err: err} }

func abort(keepPaused bool) *stop {
	return &stop{cause: aborted, reason: attempt.ErrAborted.Error(), err: attempt.ErrAborted, keepPaused: keepPaused}
}

func (s *stop) Error() string { return s.reason }
func (s *stop) Unwrap() error { return s.err }

// outcome is the run's, unless its steps say worse.
func (s *stop) outcome() history.RunOutcome {
	switch s.cause {
	case finished:
		return history.Succeeded
	case outOfTime:
		return history.Incomplete
	case aborted, diedAborting:
		return history.RunAborted
	case shutDown, died:
		return history.Interrupted
	}
	return history.RunFailed
}
