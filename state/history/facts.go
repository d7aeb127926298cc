package history

import (
	"encoding/json"
	"time"

	"github.com/maintd/maintd/state"
)

// Fact is something that is remembered between runs. Facts are never pruned by age.
type Fact struct {
	// Server is an instance. The first four fields identify the fact.
	Server, Database, Kind, Key string
	// Value is nil to forget the fact.
	Value json.RawMessage `json:",omitempty"`
}

// Corruption is the kind of fact that stands from a failed integrity check until a
// whole-database check at least as thorough passes. Backups are not deleted meanwhile.
const Corruption = "corruption"

// Memory keeps facts. A Log is one.
type Memory interface {
	// Recall lists the facts of a kind. An empty server or database matches any.
	Recall(server, database, kind string) ([]Fact, error)
	// Record returns once the facts are on disk.
	Record(facts ...Fact) error
}

// Recall lists the facts of a kind. An empty server or database matches any.
func (l Log) Recall(server, database, kind string) ([]Fact, error) {
	c := &conditions{args: []any{kind}}
	c.add(database != "", "db = ?", database)
	c.add(server != "", "server = ?", server)
	return state.Query(l.store, "SELECT server, db, kind, key, value FROM facts WHERE kind = ?"+c.text, func(f *Fact) []any {
		return []any{&f.Server, &f.Database, &f.Kind, &f.Key, (*[]byte)(&f.Value)}
	}, c.args...)
}

// ReadFact returns the value that a fact has within a transaction, or nil.
func ReadFact(tx *state.Tx, f Fact) (json.RawMessage, error) {
	const query = "SELECT value FROM facts WHERE kind = ? AND db = ? AND server = ? AND key = ?"
	values, err := state.Query(tx, query, func(value *[]byte) []any { return []any{value} }, f.Kind, f.Database, f.Server, f.Key)
	if len(values) == 0 {
		return nil, err
	}
	return values[0], err
}

// Record returns once the facts are on disk.
func (l Log) Record(facts ...Fact) error {
	return l.store.Write(func(tx *state.Tx) error { return SaveFacts(tx, facts...) })
}

// SaveFacts stores facts, and forgets those without a value.
func SaveFacts(tx *state.Tx, facts ...Fact) (err error) {
	for _, f := range facts {
		if f.Value == nil {
			err = exec(tx, "DELETE FROM facts WHERE kind = ? AND db = ? AND server = ? AND key = ?", f.Kind, f.Database, f.Server, f.Key)
		} else {
			err = exec(tx, "INSERT OR REPLACE INTO facts (kind, db, server, key, value) VALUES (?, ?, ?, ?, ?)",
				f.Kind, f.Database, f.Server, f.Key, string(f.Value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Timing is how long a kind of work last took on an object.
type Timing struct {
	Kind, Object string
	Pages        int64
	Cores        int
	Elapsed      time.Duration
}

// SaveTiming replaces the object's timing for that kind of work.
func SaveTiming(tx *state.Tx, instance string, t Timing, at time.Time) error {
	return exec(tx, "INSERT OR REPLACE INTO timings (instance, object, kind, pages, cores, elapsed, at) VALUES (?, ?, ?, ?, ?, ?, ?)",
		instance, t.Object, t.Kind, t.Pages, t.Cores, int64(t.Elapsed), micros(at))
}

// Timings lists a server's longest timings, the ones that shape a run, oldest first.
func (l Log) Timings(instance string) ([]Timing, error) {
	return state.Query(l.store, `SELECT kind, object, pages, cores, elapsed
FROM (SELECT * FROM timings WHERE instance = ? ORDER BY elapsed DESC LIMIT 20000) ORDER BY at`, func(t *Timing) []any {
		return []any{&t.Kind, &t.Object, &t.Pages, &t.Cores, &t.Elapsed}
	}, instance)
}
