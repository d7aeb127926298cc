package history

import (
	"errors"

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

// SplitInstance takes from an instance the runs of one server, up to lastRun,
// since that server has proved to be another. The facts that say by which job
// and when they were recorded, as backups do, go with their runs. Either server
// may be the one that was found corrupt, so both get that fact.
func SplitInstance(tx *state.Tx, from, to, server string, lastRun int64) error {
	const ownRun = `(SELECT server = ?3 AND id <= ?4 FROM runs WHERE instance = ?1 AND job = facts.value ->> 'job'
 AND started <= 1000 + 1e6 * unixepoch(facts.value ->> 'recorded', 'subsec') ORDER BY started DESC LIMIT 1)`
	return errors.Join(
		exec(tx, "UPDATE OR REPLACE facts SET server = ?2 WHERE server = ?1 AND "+ownRun, from, to, server, lastRun),
		exec(tx, "INSERT OR IGNORE INTO facts SELECT kind, db, ?2, key, value FROM facts WHERE server = ?1 AND kind = ?3",
			from, to, Corruption),
		exec(tx, "UPDATE runs SET instance = ?2 WHERE instance = ?1 AND server = ?3 AND id <= ?4", from, to, server, lastRun),
	)
}
