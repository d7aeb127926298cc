// Package notify tells people what needs them, by webhook and e-mail, and tells
// dead-man monitors that all is well.
package notify

import "time"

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
	// Summary is one line.
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
}
