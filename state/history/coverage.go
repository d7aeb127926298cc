package history

import (
	"encoding/json"
	"time"

	"github.com/maintd/maintd/state"
)

// coverageKind is the kind of fact that holds a Coverage, by instance and job.
const coverageKind = "coverage"

// Coverage is what a job's whole runs on one instance have done for each of its databases.
type Coverage struct {
	// Run is the last run that listed them, and Server that run's.
	Run       int64              `json:"run"`
	Server    string             `json:"server"`
	Databases map[string]Covered `json:"databases"`
}

// Covered is one database of a Coverage.
type Covered struct {
	// Since is when the job first selected it.
	Since time.Time `json:"since"`
	// Met is when the last run began, if that left nothing undone in it.
	Met time.Time `json:"met,omitzero"`
	// NeedsLog is set where its recovery model calls for log backups.
	NeedsLog bool `json:"needs_log,omitempty"`
}

// Coverage returns that of a run's job on its instance. Its Run is 0 if there is none.
func (l Log) Coverage(run Run) (Coverage, error) {
	values, err := state.Column[[]byte](l.store, "SELECT value FROM facts WHERE kind = ? AND db = '' AND server = ? AND key = ?",
		coverageKind, run.Instance, JobKey(run.Job, run.Part))
	if len(values) == 0 {
		return Coverage{}, err
	}
	var c Coverage
	err = json.Unmarshal(values[0], &c)
	return c, err
}

// Coverages returns them all, by instance and JobKey.
func Coverages(memory Memory) (map[string]map[string]Coverage, error) {
	facts, err := memory.Recall("", "", coverageKind)
	all := map[string]map[string]Coverage{}
	for _, fact := range facts {
		if all[fact.Server] == nil {
			all[fact.Server] = map[string]Coverage{}
		}
		var c Coverage
		if err := json.Unmarshal(fact.Value, &c); err != nil {
			return nil, err
		}
		all[fact.Server][fact.Key] = c
	}
	return all, err
}

// Selected is a database that a run selected.
type Selected struct {
	Name     string
	NeedsLog bool
}

// After returns the fact that holds the coverage once a run over those databases has ended.
func (c Coverage) After(run Run, databases []Selected, tables []TableEnd) (Fact, error) {
	next := c
	if run.ID > c.Run { // overlapping runs may end in any order
		next = Coverage{run.ID, run.Server, c.update(run.Started.Truncate(time.Millisecond), databases, tables)}
	}
	value, err := json.Marshal(next)
	return Fact{Server: run.Instance, Kind: coverageKind, Key: JobKey(run.Job, run.Part), Value: value}, err
}

func (c Coverage) update(at time.Time, databases []Selected, tables []TableEnd) map[string]Covered {
	undone := map[string]bool{}
	for _, t := range tables {
		if t.Outcome != Done && t.Outcome != Skipped {
			undone[t.Database] = true
		}
	}
	updated := make(map[string]Covered, len(databases))
	for _, db := range databases {
		covered := Covered{Since: at, Met: at, NeedsLog: db.NeedsLog}
		if earlier, known := c.Databases[db.Name]; known {
			covered.Since = earlier.Since
		}
		if undone[db.Name] {
			covered.Met = time.Time{}
		}
		updated[db.Name] = covered
	}
	return updated
}

// JobKey names a job, or one part of it, among those of its server.
func JobKey(job, part string) string {
	if part == "" {
		return job
	}
	return job + "/" + part
}
