package planner

import (
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// PreviewOptions say how to preview a job.
type PreviewOptions struct {
	// History supplies earlier timings and facts; nil if nothing has run yet.
	History *history.Log
	Dialer  sqlserver.Dialer
	// Readers are the limits to estimate for. The default is the job's own.
	Readers []int
	// Measure runs the steps that only measure, to show the work they lead to.
	Measure bool
}

// Preview is what a run of a job would do now.
type Preview struct {
	Job    string `json:"job"`
	Task   string `json:"task"`
	Server string `json:"server"`
	// Azure is set where a script cannot change database with USE.
	Azure bool `json:"azure_sql_database,omitempty"`
	// Tables come by database, and within it the longest first.
	Tables    []PlannedTable `json:"tables"`
	Skips     []PlannedSkip  `json:"skips"`
	Warnings  []string       `json:"warnings,omitempty"`
	Forecasts []Forecast     `json:"forecasts"`
	// WindowSeconds is the longest time that the job gets; 0 is unlimited.
	WindowSeconds float64 `json:"window_seconds,omitempty"`
	// Timed is false while the estimates rest on page counts alone.
	Timed bool `json:"timed"`
	// Problems would fail the run, as would each skip that Fails.
	Problems []string `json:"problems,omitempty"`
}

// PlannedTable is one conversation.
type PlannedTable struct {
	history.Object
	// Server is set if its statements run on a server other than the job's.
	Server string `json:"server,omitempty"`
	// FromMaster is set if its statements run in master.
	FromMaster bool          `json:"from_master,omitempty"`
	Seconds    float64       `json:"estimated_seconds"`
	Steps      []PlannedStep `json:"steps"`
}

// PlannedStep is a statement at the most cores that it could be given.
type PlannedStep struct {
	Kind      string  `json:"kind"`
	Target    string  `json:"target,omitempty"`
	Reason    string  `json:"reason,omitempty"`
	Pages     int64   `json:"pages"`
	Statement string  `json:"statement"`
	Seconds   float64 `json:"estimated_seconds"`
	// Measures is set for a step that changes nothing.
	Measures bool `json:"measures,omitempty"`
}

// PlannedSkip is something that a run would leave out.
type PlannedSkip struct {
	history.Object
	Target string `json:"target,omitempty"`
	Reason string `json:"reason"`
	Fails  bool   `json:"fails,omitempty"`
}

// Forecast is the estimated time of a run on so many readers.
type Forecast struct {
	Readers int     `json:"readers"`
	Seconds float64 `json:"estimated_seconds"`
	// Bound is the longest table, which more readers cannot shorten.
	Bound history.Object `json:"bound,omitzero"`
}
