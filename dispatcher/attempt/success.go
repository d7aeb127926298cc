package attempt

import (
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// This file holds the rule of success: a run succeeds only if each database
// that it covers was done, needed nothing, or is shown to have been done by
// another replica. So work that an error prevented is never a skip, unless its
// object is gone.

// KindOfError says what becomes of work that an error has ended for good.
func KindOfError(err error) Kind {
	switch sqlserver.Classify(err) {
	case sqlserver.Vanished:
		return Skipped
	case sqlserver.Unavailable: // it was needed a moment ago, before a failover or a change of state
		return Deferred
	}
	return Failed
}

// SkipFor stands in a plan for the work that an error has prevented.
func SkipFor(err error) tasks.Skip {
	kind := KindOfError(err)
	return tasks.Skip{Reason: err.Error(), Fails: kind == Failed, Defers: kind == Deferred}
}

// KindOfSkip says what becomes of something that a task has left out.
func KindOfSkip(skip tasks.Skip) Kind {
	switch {
	case skip.Fails:
		return Failed
	case skip.Defers:
		return Deferred
	}
	return Skipped
}
