// Package notify tells people what needs them, by webhook and e-mail, and tells
// dead-man monitors that all is well.
package notify

import (
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/value"
)

// Kind is a sort of event that a target can ask for.
type Kind string

const (
	Failure       Kind = "failure"
	Poison        Kind = "poison"
	Unfinished    Kind = "unfinished"
	Missed        Kind = "missed"
	Corruption    Kind = "corruption"
	BackupOverdue Kind = "backup_overdue"
)

var kinds = []Kind{Failure, Poison, Unfinished, Missed, Corruption, BackupOverdue}

// Event is something to tell. Its texts may hold anything but secrets.
type Event struct {
	Kind Kind `json:"event"`
	// Job, Server and Run are left out where the event has none.
	Job    string    `json:"job,omitempty"`
	Server string    `json:"server,omitempty"`
	Run    int64     `json:"run,omitempty"`
	Time   time.Time `json:"time"`
	// Summary and each of Details is one line: a line break in them is spelt out.
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
}

// These keep a message within what Slack and Teams accept.
const (
	maxDetails    = 20
	maxLineLength = 400
)

// plain returns the event cut to size, with nothing in it that could forge a
// line or drive a terminal.
func (e Event) plain() Event {
	e.Job = line(e.Job)
	e.Server = line(e.Server)
	e.Summary = line(e.Summary)
	details := e.Details
	e.Details = nil
	for i, detail := range details {
		if len(e.Details) == maxDetails {
			e.Details = append(e.Details, fmt.Sprintf("... and %d more; see maintd history", len(details)-i))
			break
		}
		if strings.TrimSpace(detail) != "" { // Slack refuses empty text
			e.Details = append(e.Details, line(detail))
		}
	}
	return e
}

func line(text string) string {
	runes := []rune(value.Plain(text))
	if len(runes) > maxLineLength {
		return string(runes[:maxLineLength]) + "..."
	}
	return string(runes)
}

// title is for a subject line or a heading.
func (e Event) title() string {
	return fmt.Sprintf("[maintd] %s: %s", strings.ReplaceAll(string(e.Kind), "_", " "), e.Summary)
}

// lines is the body for people: where and when, then the details.
func (e Event) lines() []string {
	var origin []string
	if e.Job != "" {
		origin = append(origin, "job "+e.Job)
	}
	if e.Server != "" {
		origin = append(origin, "server "+e.Server)
	}
	if e.Run != 0 {
		origin = append(origin, fmt.Sprint("run ", e.Run))
	}
	origin = append(origin, e.Time.Format("2006-01-02 15:04:05 -07:00"))
	return append([]string{strings.Join(origin, ", ")}, e.Details...)
}
