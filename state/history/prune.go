package history

import (
	"context"
	"time"

	"github.com/maintd/maintd/state"
)

const (
	// pruneBatch keeps each commit short, since running steps wait for the writer.
	pruneBatch = 5000
	// A timing outlives the history so that yearly work still has an estimate.
	timingsKept = 400 * 24 * time.Hour
)

// Prune deletes the runs that started before a time. Each job's last success
// stays, as does a run that may have left sessions behind.
func (l Log) Prune(ctx context.Context, before time.Time) error {
	old, err := state.Column[int64](l.store, `SELECT id FROM runs AS r INDEXED BY runs_by_start
WHERE started < ? AND outcome <> 'running' AND token = ''
AND id NOT IN (`+newestOfEachSort+` SELECT max(id) FROM newest CROSS JOIN runs USING (id)
 WHERE outcome = 'succeeded' AND `+whole+` GROUP BY job, server, part)`,
		micros(before))
	for err == nil && len(old) > 0 && ctx.Err() == nil {
		err = l.store.Write(func(tx *state.Tx) (err error) {
			old, err = pruneSome(tx, old)
			return err
		})
	}
	if err != nil {
		return err
	}
	return l.store.Write(func(tx *state.Tx) error {
		return exec(tx, "DELETE FROM timings WHERE at < ?", micros(before.Add(-timingsKept)))
	})
}

// pruneSome deletes about one batch of rows, and returns the runs that remain.
func pruneSome(tx *state.Tx, runs []int64) ([]int64, error) {
	for budget := int64(pruneBatch); len(runs) > 0; runs = runs[1:] {
		result, err := tx.Exec("DELETE FROM steps WHERE id IN (SELECT id FROM steps AS s WHERE "+ofRun+" LIMIT ?2)", runs[0], budget)
		if err != nil {
			return nil, err
		}
		deleted, _ := result.RowsAffected()
		if deleted == budget {
			break
		}
		budget = max(1, budget-deleted-1)
		if err := exec(tx, "DELETE FROM events WHERE run = ?", runs[0]); err != nil {
			return nil, err
		}
		if err := exec(tx, "DELETE FROM runs WHERE id = ?", runs[0]); err != nil {
			return nil, err
		}
	}
	return runs, nil
}
