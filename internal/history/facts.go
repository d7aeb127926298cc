package history

import (
	"time"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/tasks"
)

// Recall lists the facts of a kind. An empty server or database matches any.
func (l Log) Recall(server, database, kind string) ([]tasks.Fact, error) {
	c := &conditions{args: []any{kind}}
	c.add(database != "", "db = ?", database)
	c.add(server != "", "server = ?", server)
	return query(l, "SELECT server, db, kind, key, value FROM facts WHERE kind = ?"+c.text, func(f *tasks.Fact) []any {
		return []any{&f.Server, &f.Database, &f.Kind, &f.Key, (*[]byte)(&f.Value)}
	}, c.args...)
}

// Record returns once the facts are on disk.
func (l Log) Record(facts ...tasks.Fact) error {
	return l.store.Write(func(tx *state.Tx) error { return SaveFacts(tx, facts...) })
}

// SaveFacts stores facts, and forgets those without a value.
func SaveFacts(tx *state.Tx, facts ...tasks.Fact) (err error) {
	for _, f := range facts {
		if f.Value == nil {
			err = exec(tx, "DELETE FROM facts WHERE kind = ? AND db = ? AND server = ? AND key = ?", f.Kind, f.Database, f.Server, f.Key)
		} else {
			err = exec(tx, "INSERT OR REPLACE INTO facts (kind, db, server, key, value) VALUES (?, ?, ?, ?, ?)", f.Kind, f.Database, f.Server, f.Key, string(f.Value))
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
	return query(l, `SELECT kind, object, pages, cores, elapsed
FROM (SELECT * FROM timings WHERE instance = ? ORDER BY elapsed DESC LIMIT 20000) ORDER BY at`, func(t *Timing) []any {
		return []any{&t.Kind, &t.Object, &t.Pages, &t.Cores, &t.Elapsed}
	}, instance)
}
