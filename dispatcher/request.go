package dispatcher

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Trigger says what started a run.
type Trigger string

const (
	// Manual and Retry runs fail at once if their server cannot be reached; the others wait for it.
	Manual    Trigger = "manual"
	Retry     Trigger = "retry"
	Scheduled Trigger = "schedule"
	Chained   Trigger = "after"
	Resumed   Trigger = "resume"
)

func (t Trigger) attended() bool { return t == Manual || t == Retry }

// Request asks for one run.
type Request struct {
	Job          config.Job
	Trigger      Trigger
	IgnoreWindow bool
	// Resumes is the interrupted run that a Resumed one carries on: it has the
	// same deadline, and does not repeat the tables that were finished.
	Resumes history.Run
	// Deadline, unless it is zero, ends the run before its window or time limit would.
	Deadline time.Time
	// Only is the one table of a Retry: see planner.Quarantine.
	Only history.Object
}

// Until is when the time is up for a run that starts now, or zero for never.
func (req Request) Until(now time.Time) time.Time {
	until := value.Earliest(req.Deadline, req.Resumes.WindowClose)
	if req.Job.Window != nil {
		span, _ := req.Job.Window.At(now)
		until = value.Earliest(span.Close, until)
	}
	if req.Job.TimeLimit != 0 {
		until = value.Earliest(until, now.Add(req.Job.TimeLimit))
	}
	return until
}

func (req Request) deadline(run history.Run) admission.Deadline {
	deadline := admission.Deadline{At: run.WindowClose, Reason: "the window closed"}
	limit := req.Job.TimeLimit
	if limit > 0 && (req.Job.Window == nil || deadline.At.Equal(run.Started.Add(limit))) {
		deadline.Reason = "the time limit was reached"
	}
	return deadline
}

// record describes a run that starts now.
func (req Request) record(now time.Time) history.Run {
	job := req.Job
	record := history.Run{
		Job:         job.Name,
		Part:        job.Part,
		Task:        job.TaskName,
		Server:      job.Server.Name,
		Trigger:     string(req.Trigger),
		Partial:     req.Trigger == Manual && job.Partial(),
		Started:     now,
		WindowClose: req.Until(now),
		Spec:        string(tasks.Encode(job.Spec)),
	}
	if job.Window != nil {
		span, _ := job.Window.At(now)
		record.WindowOpen = span.Open
	}
	return record
}

// resumedRuns lists the runs that this one carries on, the latest first. One that
// resumed another may have stopped before it planned, so those before it count too.
func (req Request) resumedRuns(log history.Log) (ids []int64, err error) {
	if req.Trigger != Resumed {
		return nil, nil
	}
	run, found := req.Resumes, true
	for found {
		if trigger := Trigger(run.Trigger); !trigger.attended() {
			ids = append(ids, run.ID)
			if trigger != Resumed {
				break
			}
		}
		run, found, err = log.Previous(run)
	}
	return ids, err
}

// WindowError refuses a run outside its window.
type WindowError struct {
	Job, Window string
	// Opens is zero if the window never opens again.
	Opens time.Time
}

func (e *WindowError) Error() string {
	next := "never opens again"
	if !e.Opens.IsZero() {
		next = "opens next on " + e.Opens.Format("Mon 2006-01-02 at 15:04 MST")
	}
	return fmt.Sprintf("job %s is outside its window %s, which %s; add --ignore-window to run it now", e.Job, e.Window, next)
}

// CheckWindow returns a *WindowError if the job may not start now.
func CheckWindow(job config.Job, now time.Time) error {
	if job.Window == nil {
		return nil
	}
	if _, open := job.Window.At(now); open {
		return nil
	}
	return &WindowError{job.Name, job.Window.Name, job.Window.NextOpen(now).In(job.Window.Zone)}
}
