package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/state"
)

// Totals sum a run up.
type Totals struct {
	// Tables counts each table, or whole database, once, by its worst step.
	Tables Counts `json:"tables"`
	Steps  Counts `json:"steps"`
	// Cancelled counts the deferred or aborted tables that had started.
	Cancelled int `json:"cancelled"`
	// StatementSeconds adds up the time of all steps.
	StatementSeconds float64 `json:"statement_seconds"`
	// Slowest are the tables that took longest.
	Slowest []TableTime `json:"slowest,omitempty"`
}

// Counts has a number for each way to end.
type Counts struct {
	Done     int `json:"done"`
	Skipped  int `json:"skipped"`
	Failed   int `json:"failed"`
	Deferred int `json:"deferred"`
	Aborted  int `json:"aborted"`
}

// TableTime is the time that a table's steps took together.
type TableTime struct {
	Object
	Seconds float64 `json:"seconds"`
}

func (c *Counts) add(outcome Outcome) {
	switch outcome {
	case Done:
		c.Done++
	case Skipped:
		c.Skipped++
	case Failed:
		c.Failed++
	case Deferred:
		c.Deferred++
	case Aborted:
		c.Aborted++
	}
}

// TableEnd is what became of one table in a run.
type TableEnd struct {
	Object
	// Outcome is its worst step's.
	Outcome Outcome
	// Left is set if any of its steps was deferred or aborted.
	Left    bool
	Started bool
	Carried int
	// Attempts counts the failed deliveries of the first step that was left.
	Attempts int
	Elapsed  time.Duration
}

var mildestFirst = []Outcome{Skipped, Done, Deferred, Aborted, Failed}

// Sum adds up a run's steps, counting those that still wait as waiting says.
func (l Log) Sum(run int64, waiting Outcome) (Totals, []TableEnd, error) {
	type row struct {
		Object
		outcome           Outcome
		carried, attempts int
		started           bool
		micros            int64
	}
	var totals Totals
	var tables []TableEnd
	index := map[Object]int{}
	err := state.Each(l.store, `SELECT db, schema_name, table_name, outcome, carried, attempts,
 started > 0 OR attempts > 0, iif(started > 0 AND ended > 0, ended - started, 0)
FROM steps AS s WHERE `+ofRun, func(r *row) []any {
		return []any{&r.Database, &r.Schema, &r.Table, (*string)(&r.outcome), &r.carried, &r.attempts, &r.started, &r.micros}
	}, func(r row) {
		if r.outcome == Waiting {
			r.outcome = waiting
		}
		totals.Steps.add(r.outcome)
		i, seen := index[r.Object]
		if !seen {
			i = len(tables)
			index[r.Object] = i
			tables = append(tables, TableEnd{Object: r.Object})
		}
		t := &tables[i]
		if slices.Index(mildestFirst, r.outcome) > slices.Index(mildestFirst, t.Outcome) {
			t.Outcome = r.outcome
		}
		if !t.Left && (r.outcome == Deferred || r.outcome == Aborted) {
			t.Left = true
			t.Carried = r.carried
			t.Attempts = r.attempts
		}
		t.Started = t.Started || r.started
		t.Elapsed += time.Duration(r.micros) * time.Microsecond
	}, run)
	for _, t := range tables {
		totals.add(t)
	}
	return totals, tables, err
}

func (totals *Totals) add(t TableEnd) {
	const slowestKept = 5
	totals.Tables.add(t.Outcome)
	if t.Started && (t.Outcome == Deferred || t.Outcome == Aborted) {
		totals.Cancelled++
	}
	if t.Elapsed > 0 {
		totals.StatementSeconds += t.Elapsed.Seconds()
		totals.Slowest = append(totals.Slowest, TableTime{t.Object, t.Elapsed.Seconds()})
		slices.SortStableFunc(totals.Slowest, func(a, b TableTime) int { return cmp.Compare(b.Seconds, a.Seconds) })
		totals.Slowest = totals.Slowest[:min(len(totals.Slowest), slowestKept)]
	}
}
