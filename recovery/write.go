package recovery

import (
	"errors"
	"fmt"
	"strings"

	"github.com/maintd/maintd/state"
)

// Save makes the changes in the caller's transaction.
func (c Changes) Save(tx *state.Tx) error {
	writers := map[Key]*writer{}
	for _, change := range c {
		if writers[change.Of] == nil {
			w, err := openWriter(tx, change.Of)
			if err != nil {
				return err
			}
			writers[change.Of] = w
		}
		if err := writers[change.Of].apply(change); err != nil {
			return err
		}
	}
	for _, w := range writers {
		if w.forgot {
			if err := w.dropUnusedSeries(); err != nil {
				return err
			}
		}
	}
	return nil
}

// writer changes one database's rows.
type writer struct {
	tx *state.Tx
	db int64
	// forgot is set once a backup has been dropped, which may have been the last of its series.
	forgot bool
}

// openWriter adds the database to the catalog if it is new.
func openWriter(tx *state.Tx, of Key) (*writer, error) {
	const find = "SELECT id FROM backup_databases WHERE name = ? AND instance = ?"
	const add = "INSERT INTO backup_databases (name, instance) VALUES (?, ?)"
	id, err := findOrAdd(tx, find, add, of.Database, of.Instance)
	return &writer{tx: tx, db: id}, err
}

func findOrAdd(tx *state.Tx, find, add string, args ...any) (id int64, err error) {
	found, err := state.Column[int64](tx, find, args...)
	if err != nil || len(found) > 0 {
		return first(found), err
	}
	result, err := tx.Exec(add, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// exec runs a statement whose first argument is the database.
func (w *writer) exec(statement string, args ...any) error {
	_, err := w.tx.Exec(statement, append([]any{w.db}, args...)...)
	return err
}

func (w *writer) apply(c Change) error {
	switch c.Edit {
	case put:
		return w.insert(insertBackup, *c.Record)
	case putLatest:
		return w.putLatest(*c.Record)
	case setRechecked:
		return w.exec("UPDATE backups SET rechecked = ?3 WHERE db = ?1 AND tag = ?2", c.Name, instant(c.At))
	case forget:
		return w.forget(c.Name)
	case putAttempt:
		return w.insert(insertAttempt, c.Attempt.Record, attemptFields(c.Attempt)...)
	case forgetAttempt:
		return w.exec("DELETE FROM backup_attempts WHERE db = ? AND tag = ?", c.Name)
	case setTerms:
		const statement = "INSERT OR REPLACE INTO backup_jobs (db, job, type, copy_only, keep, chains) VALUES (?, ?, ?, ?, ?, ?)"
		return w.exec(statement, c.Name, c.Terms.Type, c.Terms.CopyOnly, c.Terms.Keep, c.Terms.Chains)
	case setQuietPeriod:
		const statement = `INSERT OR REPLACE INTO backup_quiet_periods (db, job, basis, since, until, keep, chains, hold)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)`
		q := c.Quiet
		return w.exec(statement, c.Name, q.Basis, instant(q.From), instant(q.Until), q.Policy.Keep, q.Policy.Chains, q.Hold)
	case forgetJob:
		return errors.Join(
			w.exec("DELETE FROM backup_jobs WHERE db = ? AND job = ?", c.Name),
			w.exec("DELETE FROM backup_quiet_periods WHERE db = ? AND job = ?", c.Name),
		)
	case setFullFailed:
		return w.setStatus("full_failed = ?2", instant(c.At))
	case setBadFulls:
		return w.setStatus("bad_fulls = ?2, last_bad_full = ?3", c.BadFulls.Count, instant(c.BadFulls.Last))
	case setGap:
		return w.setStatus("gap_file = ?2, gap_earlier = ?3", c.Gap.File, listAt(&c.Gap.Earlier))
	case setEvidence:
		const columns = "group_seen = ?2, group_full = ?3, group_diff = ?4, group_log = ?5"
		e := c.Evidence
		return w.setStatus(columns, instant(e.Seen), instant(e.Full), instant(e.Diff), instant(e.Log))
	}
	return fmt.Errorf("%d is no edit of the backup catalog", c.Edit)
}

func (w *writer) setStatus(assignments string, args ...any) error {
	return w.exec("UPDATE backup_databases SET "+assignments+" WHERE id = ?1", args...)
}

var (
	findSeries    = "SELECT id FROM backup_series WHERE (db, " + seriesColumns + ") = " + placeholders(seriesColumns)
	insertSeries  = insertInto("backup_series", seriesColumns)
	insertBackup  = insertInto("backups", rowColumns)
	insertAttempt = insertInto("backup_attempts", rowColumns+", "+attemptColumns)
)

func insertInto(table, columns string) string {
	return "INSERT OR REPLACE INTO " + table + " (db, " + columns + ") VALUES " + placeholders(columns)
}

// placeholders has one for the database, and one for each of the columns.
func placeholders(columns string) string {
	return "(?, ?" + strings.Repeat(", ?", strings.Count(columns, ",")) + ")"
}

// insert stores a record by a statement that takes the fields of its row, and then any more.
func (w *writer) insert(statement string, r Record, more ...any) (err error) {
	shared, own := divide(r)
	own.series, err = findOrAdd(w.tx, findSeries, insertSeries, append([]any{w.db}, shared.fields()...)...)
	if err != nil {
		return err
	}
	return w.exec(statement, append(own.fields(), more...)...)
}

func (w *writer) putLatest(r Record) error {
	const dropPrevious = `DELETE FROM backups WHERE db = ?1 AND gone
 AND tag = (SELECT tag FROM latest_backups WHERE db = ?1 AND type = ?2 AND copy_only = ?3)`
	const point = "INSERT OR REPLACE INTO latest_backups (db, type, copy_only, tag) VALUES (?, ?, ?, ?)"
	return errors.Join(
		w.exec(dropPrevious, r.Type, r.CopyOnly),
		w.insert(insertBackup, r),
		w.exec(point, r.Type, r.CopyOnly, r.Tag),
	)
}

// notLatest is a condition on the backups of database ?1.
const notLatest = " AND tag NOT IN (SELECT tag FROM latest_backups WHERE db = ?1)"

func (w *writer) forget(tag string) error {
	w.forgot = true
	return errors.Join(
		w.exec("DELETE FROM backups WHERE db = ?1 AND tag = ?2"+notLatest, tag),
		w.exec("UPDATE backups SET gone = TRUE WHERE db = ? AND tag = ?", tag),
	)
}

func (w *writer) dropUnusedSeries() error {
	return w.exec(`DELETE FROM backup_series WHERE db = ?1
 AND id NOT IN (SELECT series FROM backups WHERE db = ?1 UNION SELECT series FROM backup_attempts WHERE db = ?1)`)
}
