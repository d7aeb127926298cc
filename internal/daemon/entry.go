package daemon

import (
	"time"

	"github.com/maintd/maintd/calendar"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// positionKind is the kind of fact that holds a position.
const positionKind = "schedule"

// keyOf names a job on one server, or one Part of it. It is the key of its fact.
func keyOf(job config.Job) string     { return job.Server.Name + "\n" + job.Name + "\n" + job.Part }
func keyOfRun(run history.Run) string { return run.Server + "\n" + run.Job + "\n" + run.Part }

// position is how far an entry has got: what a restart must not forget.
type position struct {
	// Schedule is the one that Seen counts by, with its zone.
	Schedule string `json:"schedule,omitempty"`
	// Seen is the time up to which the schedule's starts have been dealt with.
	Seen time.Time `json:"seen"`
	// Pending is the start that waits for the window. A later one takes its place.
	Pending pendingStart `json:"owed,omitzero"`
	// Ended is the last run whose end has been dealt with. Its Outcome stays
	// until the job's other parts have ended too.
	Ended   int64              `json:"ended,omitempty"`
	Outcome history.RunOutcome `json:"outcome,omitempty"`
}

// pendingStart is a start that has come due, and has not been made yet.
type pendingStart struct {
	Due     time.Time          `json:"due"`
	Trigger dispatcher.Trigger `json:"trigger"`
}

func (p pendingStart) exists() bool { return p.Trigger != "" }

func recallByKey[T any](memory tasks.Memory, kind string) (map[string]T, error) {
	return tasks.Recall[T](tasks.Input{Memory: memory}, kind)
}

// entry is an enabled job as the scheduler follows it.
type entry struct {
	job config.Job
	position
	// saved is the position as it is on disk.
	saved position
	// wake is when it next needs a look; zero is never.
	wake time.Time
	// interrupted is the run to carry on, if its ID is set.
	interrupted history.Run
	running     int
	// overlapTold keeps one long run from causing a notification at every start.
	overlapTold bool
}

// setJob gives the entry its settings. A schedule that is new to it counts from now.
func (e *entry) setJob(job config.Job, now time.Time) {
	schedule := ""
	if job.Schedule != nil {
		schedule = job.Schedule.String() + " in " + job.Schedule.Zone.String()
	}
	if e.Schedule != schedule {
		e.Schedule = schedule
		e.Seen = now
	}
	e.job = job
	e.wake = now
}

// advance takes the starts that have come by now, of which at most one is then
// pending. It returns the first that has lost its chance, or zero.
func (e *entry) advance(now time.Time) (missed time.Time) {
	if e.Pending.exists() && expired(e.job, e.Pending.Due, now) {
		missed = e.Pending.Due
		e.Pending = pendingStart{}
	}
	schedule := e.job.Schedule
	if schedule == nil {
		return missed
	}
	// A clock that is set back repeats no start, but must not silence the job for long either.
	if now.Before(e.Seen) && reached(schedule.Next(schedule.Next(now)), e.Seen) {
		e.Seen = now
	}
	first := schedule.Next(e.Seen)
	if !reached(first, now) {
		return missed
	}
	if missed.IsZero() && expired(e.job, first, now) {
		missed = first
	}
	if last := lastStart(schedule, first, now); !expired(e.job, last, now) {
		e.Pending = pendingStart{last, dispatcher.Scheduled}
	}
	e.Seen = now
	return missed
}

// nextWake is the next start of the schedule, or the opening that a pending one waits for.
func (e *entry) nextWake(now time.Time) (wake time.Time) {
	if e.job.Schedule != nil {
		wake = e.job.Schedule.Next(e.Seen)
	}
	if e.Pending.exists() {
		wake = value.Earliest(wake, opening(e.job, now))
	}
	return wake
}

// opening is the first time from t on at which the job may work; zero is never.
func opening(job config.Job, t time.Time) time.Time {
	if job.Window == nil {
		return t
	}
	return job.Window.NextOpen(t)
}

// expired reports whether a start has lost its chance: the opening that holds
// it, or else the first one after it, has closed.
func expired(job config.Job, due, now time.Time) bool {
	if job.Window == nil {
		return reached(deadline(job, due), now)
	}
	span, found := job.Window.NextSpan(due)
	return !found || reached(span.Close, now)
}

// deadline counts a time limit that stands in place of a window from when the
// start was due, so that a late run does not reach into the day. It is zero otherwise.
func deadline(job config.Job, due time.Time) time.Time {
	if job.Window != nil || job.TimeLimit == 0 {
		return time.Time{}
	}
	return due.Add(job.TimeLimit)
}

// lastStart finds the last start up to now, without visiting each one since the first.
func lastStart(s *calendar.Schedule, first, now time.Time) time.Time {
	last := first
	for back := time.Minute; back < now.Sub(first)/2; back *= 2 {
		if recent := s.Next(now.Add(-back)); reached(recent, now) {
			last = recent
			break
		}
	}
	for next := s.Next(last); reached(next, now); next = s.Next(last) {
		last = next
	}
	return last
}

// reached treats the zero time as never.
func reached(t, now time.Time) bool { return !t.IsZero() && !t.After(now) }
