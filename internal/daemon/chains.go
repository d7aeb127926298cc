package daemon

import (
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
)

// finish notes the end of a run. Once every part of its job has ended on that
// server, the jobs that follow it there get a pending start.
func (s *scheduler) finish(e *entry, run history.Run) {
	e.Ended = max(e.Ended, run.ID)
	e.Outcome = run.Outcome
	neighbours := s.byServer[e.job.Server.Name]
	parts := slices.DeleteFunc(slices.Clone(neighbours), func(other *entry) bool { return other.job.Name != e.job.Name })
	unfinished := func(part *entry) bool { return part.Outcome == "" || part != e && part.running > 0 }
	if slices.ContainsFunc(parts, unfinished) {
		return
	}
	succeeded := !slices.ContainsFunc(parts, func(part *entry) bool { return part.Outcome != history.Succeeded })
	aborted := slices.ContainsFunc(parts, func(part *entry) bool { return part.Outcome == history.RunAborted })
	for _, part := range parts {
		part.Outcome = ""
	}
	for _, next := range neighbours {
		at := slices.IndexFunc(next.job.After, func(after config.After) bool { return after.Job == e.job.Name })
		switch {
		case at < 0:
		case succeeded, next.job.After[at].Always && !aborted:
			next.Pending = pendingStart{run.Ended, dispatcher.Chained}
			next.wake = s.host.Now()
		default:
			s.logOf(next).Warn().Str("after", e.job.Name).Msg("not started: the job that it follows did not succeed")
		}
	}
}
