package tasks

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery"
)

// Plan is the work that one database needs.
type Plan struct {
	Work  []Work
	Skips []Skip
	// Warnings are shown with the run, and do not fail it.
	Warnings []string
	// Matched lists those of Profile.MustMatch that matched something here.
	Matched []string
	// Facts are recorded when the plan is carried out, to forget what is gone.
	Facts []Fact
	// Backups change the catalog in the same commit.
	Backups recovery.Changes
}

// Work is the steps for one table, or for the whole database when Table is
// empty. They run in order, and a failed one does not stop the rest: a step
// that needs another's success is returned by it, in Result.Next.
type Work struct {
	Schema, Table string
	// Queue is the Profile's when empty.
	Queue Queue
	// Server, unless it is empty, names another server of the config. The steps
	// then run there, within its limits, and their Input describes that server.
	Server string
	// Urgency orders work when Profile.WorstFirst is set; higher goes first.
	Urgency float64
	// First puts it ahead of all else, as a paused rebuild must be.
	First bool
	// Turn has it wait for the job's runs on the Replicas, named by @@SERVERNAME,
	// until they have no work of an earlier turn left in this database.
	Turn     Turn
	Replicas []string
	Steps    []Step
}

// Turn orders the work of several replicas on one database.
type Turn int

const (
	// AtOnce waits for nobody.
	AtOnce Turn = iota
	// Fallback does what another replica should have done, if it has not.
	Fallback
	// Witness sees that some replica has done it.
	Witness
)

// Step is the intent behind one statement. It is stored as JSON while it waits.
type Step struct {
	// Kind names the sort of work in history, and groups steps for estimates:
	// the time per page should be alike within a kind.
	Kind string `json:"kind"`
	// Target is the index, statistics or file that it acts on.
	Target string `json:"target,omitempty"`
	// Reason gives the figures that led to it.
	Reason string `json:"reason,omitempty"`
	// Pages is how many 8 KB pages it reads.
	Pages int64 `json:"pages,omitempty"`
	// Cost is a guess at a page's time against a plain scan's; 0 means 1.
	Cost float64 `json:"cost,omitempty"`
	// Parallel is set if it can use several cores, up to MaxCores unless that is 0.
	Parallel bool `json:"parallel,omitempty"`
	MaxCores int  `json:"max_cores,omitempty"`
	// Measures is set if it measures, and returns the real work in Result.Next.
	Measures bool `json:"measures,omitempty"`
	// Once forbids sending it again when its outcome is unknown, or after a failure.
	Once bool `json:"once,omitempty"`
	// Stop says what cancelling it costs.
	Stop Stop `json:"stop,omitempty"`
	// Intent is the task's own description of the step: see Encode and Decode.
	Intent json.RawMessage `json:"intent,omitempty"`
}

// Stop says what becomes of a step that is cancelled.
type Stop int8

const (
	// Discards loses its work, but stops at once.
	Discards Stop = iota
	// KeepsProgress stops at once and goes on from there later. Such a step starts
	// even when it cannot finish in time, and the log and replica guards stop it.
	KeepsProgress
	// RollsBack undoes its work, so it starts only with time for that too.
	RollsBack
)

// Skip is something that a plan leaves out, and why.
type Skip struct {
	Schema, Table, Target string
	Reason                string
	// Fails is set when it should have been done, so that the run fails. With
	// Defers it is left for the next run. With neither, it needs nothing here,
	// or another replica is known to have done it.
	Fails, Defers bool
}

// Result is what a step reports. It is recorded in one commit with the steps that follow.
type Result struct {
	// Skipped is the reason, when the step turned out not to be needed.
	Skipped string
	// Output is kept in history: the server's messages, or what was measured.
	Output string
	// Next continues this table's work, after its waiting steps.
	Next []Step
	// Urgency, if above 0, replaces the Work's, now that more is known.
	Urgency float64
	// Delay is a pause that the reader takes after a step that succeeded.
	Delay time.Duration
	// More is new work in the same database, which may go to another queue.
	More     []Work
	Skips    []Skip
	Warnings []string
	Facts    []Fact
	// Backups change the catalog. Like Facts, they are saved even if the step failed.
	Backups recovery.Changes
}

// Encode stores a task's own struct as a step's Intent or a fact's Value.
func Encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T cannot be stored: %v", value, err))
	}
	return text
}

// Decode reads what Encode stored.
func Decode[T any](text json.RawMessage) (value T, err error) {
	err = json.Unmarshal(text, &value)
	return value, err
}
