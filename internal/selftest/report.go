package selftest

import "slices"

// Report names none of the user's servers, databases, paths or logins.
type Report struct {
	// Server is zero if it could not be reached.
	Server      Description `json:"server,omitzero"`
	Results     []Result    `json:"results"`
	Held        int         `json:"held"`
	Failed      int         `json:"failed"`
	NotTried    int         `json:"not_tried"`
	Interrupted bool        `json:"interrupted"`
}

// Description says what kind of server it is.
type Description struct {
	Product string `json:"product"`
	Version string `json:"version"`
	Edition string `json:"edition"`
}

// Kind says what a result is about.
type Kind string

const (
	// Scenario runs a task, and looks at its effect.
	Scenario Kind = "scenario"
	// Assumption is a row of docs/unconfirmed.md.
	Assumption Kind = "assumption"
	// Housekeeping makes or removes what the others work on.
	Housekeeping Kind = "housekeeping"
)

// Outcome is what came of a check.
type Outcome string

const (
	Held     Outcome = "held"
	Failed   Outcome = "failed"
	NotTried Outcome = "not tried"
)

// Result is one check's.
type Result struct {
	Kind    Kind    `json:"kind"`
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Detail is what was seen, or why it was not tried.
	Detail  string  `json:"detail"`
	Seconds float64 `json:"seconds"`
}

func (r *Report) add(result Result) {
	r.Results = append(r.Results, result)
	switch result.Outcome {
	case Held:
		r.Held++
	case Failed:
		r.Failed++
	case NotTried:
		r.NotTried++
	}
}

// TriedNothing reports that no scenario or assumption was tried, so that the report shows nothing about the server.
func (r Report) TriedNothing() bool {
	return !slices.ContainsFunc(r.Results, func(result Result) bool {
		return result.Kind != Housekeeping && result.Outcome != NotTried
	})
}
