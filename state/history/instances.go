package history

import (
	"errors"
	"time"

	"github.com/maintd/maintd/state"
)

// Instances lists each server that a run has reached.
func (l Log) Instances() ([]string, error) {
	// It hops from name to name along the index, rather than read every run.
	return state.Column[string](l.store, `WITH RECURSIVE names (name) AS (
 SELECT '' UNION ALL SELECT (SELECT min(instance) FROM runs WHERE instance > name) FROM names WHERE name IS NOT NULL
) SELECT name FROM names WHERE name <> ''`)
}

// ServersOf lists the names under which runs, up to that one, reached an instance.
func (l Log) ServersOf(instance string, lastRun int64) ([]string, error) {
	return state.Column[string](l.store, "SELECT DISTINCT server FROM runs WHERE instance = ? AND id <= ?", instance, lastRun)
}

// MergeInstance gives all that is recorded of one instance to another, which is the same server.
func MergeInstance(tx *state.Tx, from, to string) error {
	return errors.Join(
		exec(tx, "UPDATE OR REPLACE facts SET server = ? WHERE server = ?", to, from),
		exec(tx, "UPDATE OR REPLACE timings SET instance = ? WHERE instance = ?", to, from),
		exec(tx, "UPDATE runs SET instance = ? WHERE instance = ?", to, from),
	)
}

// Split takes from an instance the runs of one server, since that server has proved to be another.
type Split struct {
	From, To string
	// Server is its name in the config. Only its runs up to LastRun move.
	Server  string
	LastRun int64
}

// Takes reports whether the split moves the run in which a job recorded something at that time. Ask before Save.
func (s Split) Takes(tx *state.Tx, job string, at time.Time) (bool, error) {
	const lastRun = `SELECT server = ? AND id <= ? FROM runs WHERE instance = ? AND job = ? AND started <= ?
ORDER BY started DESC LIMIT 1`
	taken, err := state.Column[bool](tx, lastRun, s.Server, s.LastRun, s.From, job, micros(at.Add(time.Millisecond)))
	return len(taken) > 0 && taken[0], err
}

// Save moves the runs. Either server may be the one that was found corrupt, so both get that fact.
func (s Split) Save(tx *state.Tx) error {
	const shareFacts = "INSERT OR IGNORE INTO facts SELECT kind, db, ?, key, value FROM facts WHERE server = ? AND kind = ?"
	return errors.Join(
		exec(tx, shareFacts, s.To, s.From, Corruption),
		exec(tx, "UPDATE runs SET instance = ? WHERE instance = ? AND server = ? AND id <= ?", s.To, s.From, s.Server, s.LastRun),
	)
}
