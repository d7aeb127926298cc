package daemon

import (
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/value"
)

// miss is a start that did not take position.
type miss struct {
	job, server string
	due         time.Time
	reason      string
}

// logMiss logs a start that did not take position.
func (s *scheduler) logMiss(e *entry, due time.Time, reason string) miss {
	s.logOf(e).Warn().Time("due", due).Str("reason", reason).Msg("start missed")
	return miss{e.job.Name, e.job.Server.Name, due, reason}
}

// overlap reports the pending start of a job that is still running.
func (s *scheduler) overlap(e *entry, err error) {
	if !e.Pending.exists() {
		return
	}
	m := s.logMiss(e, e.Pending.Due, err.Error())
	if !e.overlapTold {
		s.missed = append(s.missed, m)
		e.overlapTold = true
	}
}

func tooLate(job config.Job) string {
	if job.Window == nil {
		return "its time limit had passed before it could start"
	}
	return fmt.Sprintf("window %s had closed before it could start", job.Window.Name)
}

// missedEvents makes one notification for each job, however many servers it has.
func missedEvents(misses []miss) (events []notify.Event) {
	for _, m := range misses {
		at := slices.IndexFunc(events, func(e notify.Event) bool { return e.Job == m.job })
		if at < 0 {
			at = len(events)
			summary := m.job + " on " + m.server + " missed a start"
			events = append(events, notify.Event{Kind: notify.Missed, Job: m.job, Server: m.server, Summary: summary})
		}
		event := &events[at]
		event.Details = append(event.Details, fmt.Sprintf("%s, due %s: %s", m.server, m.due.Format(value.Moment), m.reason))
		if event.Server != m.server {
			event.Server = ""
			event.Summary = fmt.Sprintf("%s missed %d starts on its servers", m.job, len(event.Details))
		}
	}
	return events
}
