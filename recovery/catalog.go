// Package recovery is the catalog of the backups that maintd has taken. The
// packages below it find their files, read the server's own history, and work
// out ages, restores and retention.
package recovery

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/state"
)

// Key names a database on one server. In a read, an empty field matches any.
type Key struct {
	Instance, Database string
}

// InGroup matches the database on any server if it is replicated, since its replicas share their backups.
func (k Key) InGroup(replicated bool) Key {
	if replicated {
		k.Instance = ""
	}
	return k
}

// where is a condition on backup_databases, as d, with two arguments.
func (k Key) where() (condition string, args []any) {
	// SQLite uses no index for "d.name = ?1 OR ?1 = ''".
	condition = " WHERE (d.instance = ?2 OR ?2 = '')"
	if k.Database != "" {
		condition += " AND d.name = ?1"
	}
	return condition, []any{k.Database, k.Instance}
}

// Catalog is maintd's record of its backups. The zero Catalog is empty, and cannot be written.
type Catalog struct {
	store *state.Store
}

// NewCatalog returns the catalog in a store, which may be read-only. A nil store gives an empty one.
func NewCatalog(store *state.Store) Catalog { return Catalog{store} }

// Save returns once the changes are on disk. A step returns its changes in its
// result instead, unless they must precede a statement.
func (c Catalog) Save(changes ...Change) error { return c.store.Write(Changes(changes).Save) }

// Kept lists the backups whose files exist, oldest first. It is the one read
// that grows with the catalog, and neither planning nor taking a log backup needs it.
func (c Catalog) Kept(of Key) ([]Record, error) {
	return view(c, func(from state.Source) ([]Record, error) { return readRecords(from, keptRows, of) })
}

// Latest lists the last backup of each type, oldest first. Copy-only backups count as types of their own.
func (c Catalog) Latest(of Key) ([]Record, error) {
	return view(c, func(from state.Source) ([]Record, error) { return readRecords(from, latestRows, of) })
}

// Unusable lists the backups that maintd knows to be bad, though msdb does not, oldest first.
func (c Catalog) Unusable(of Key) ([]Record, error) {
	return view(c, func(from state.Source) ([]Record, error) { return readRecords(from, unusableRows, of) })
}

// Find returns the backup with a tag, if its files exist.
func (c Catalog) Find(of Key, tag string) (Record, bool, error) {
	found, err := view(c, func(from state.Source) ([]Record, error) { return readRecords(from, taggedRow, of, tag) })
	return first(found), len(found) > 0, err
}

// KeepsSeveral reports whether more than one backup's files exist.
func (c Catalog) KeepsSeveral(of Key) (bool, error) {
	where, args := of.where()
	found, err := view(c, func(from state.Source) ([]string, error) {
		return state.Column[string](from, "SELECT b.tag"+keptRows.tables+where+keptRows.condition+" LIMIT 2", args...)
	})
	return len(found) > 1, err
}

// Attempts lists the backups whose outcome is not known yet, oldest first.
func (c Catalog) Attempts(of Key) ([]Attempt, error) {
	return view(c, func(from state.Source) ([]Attempt, error) { return readAttempts(from, of) })
}

// FindAttempt returns the attempt with a tag.
func (c Catalog) FindAttempt(of Key, tag string) (Attempt, bool, error) {
	found, err := c.Attempts(of)
	found = slices.DeleteFunc(found, func(a Attempt) bool { return a.Tag != tag })
	return first(found), len(found) > 0, err
}

// Statuses lists those of the databases that the catalog knows.
func (c Catalog) Statuses(of Key) ([]Status, error) {
	return view(c, func(from state.Source) ([]Status, error) { return readStatuses(from, of) })
}

// Status is that of one database, and zero for one that the catalog does not know.
func (c Catalog) Status(of Key) (Status, error) {
	found, err := c.Statuses(of)
	return first(found), err
}

// Spellings lists the names in the catalog that differ from this one in letter case at most.
func (c Catalog) Spellings(database string) ([]string, error) {
	names, err := view(c, func(from state.Source) ([]string, error) {
		return state.Column[string](from, "SELECT DISTINCT name FROM backup_databases")
	})
	return slices.DeleteFunc(names, func(name string) bool { return !strings.EqualFold(name, database) }), err
}

// Jobs lists the jobs that have backups on record.
func (c Catalog) Jobs(of Key) ([]Job, error) {
	const query = `SELECT d.instance, d.name, j.job, j.type, j.copy_only, j.keep, j.chains
FROM backup_databases AS d CROSS JOIN backup_jobs AS j ON j.db = d.id`
	fields := func(j *Job) []any {
		return []any{&j.Instance, &j.Database, &j.Name, &j.Type, &j.CopyOnly, &j.Keep, &j.Chains}
	}
	where, args := of.where()
	return view(c, func(from state.Source) ([]Job, error) { return state.Query(from, query+where, fields, args...) })
}

// QuietPeriod is the last that a job's retention found, or zero.
func (c Catalog) QuietPeriod(of Key, job string) (QuietPeriod, error) {
	const query = `SELECT q.basis, q.since, q.until, q.keep, q.chains, q.hold
FROM backup_databases AS d CROSS JOIN backup_quiet_periods AS q ON q.db = d.id`
	fields := func(q *QuietPeriod) []any {
		return []any{&q.Basis, (*instant)(&q.From), (*instant)(&q.Until), &q.Policy.Keep, &q.Policy.Chains, &q.Hold}
	}
	where, args := of.where()
	found, err := view(c, func(from state.Source) ([]QuietPeriod, error) {
		return state.Query(from, query+where+" AND q.job = ?3", fields, append(args, job)...)
	})
	return first(found), err
}

func readStatuses(from state.Source, of Key) ([]Status, error) {
	const query = `SELECT instance, name, full_failed, bad_fulls, last_bad_full, gap_file, gap_earlier,
 group_seen, group_full, group_diff, group_log FROM backup_databases AS d`
	where, args := of.where()
	return state.Query(from, query+where, func(s *Status) []any {
		e := &s.Evidence
		return []any{
			&s.Instance, &s.Database, (*instant)(&s.FullFailed), &s.BadFulls.Count, (*instant)(&s.BadFulls.Last),
			&s.Gap.File, listAt(&s.Gap.Earlier),
			(*instant)(&e.Seen), (*instant)(&e.Full), (*instant)(&e.Diff), (*instant)(&e.Log),
		}
	}, args...)
}

func view[T any](c Catalog, read func(state.Source) ([]T, error)) (found []T, err error) {
	if c.store == nil {
		return nil, nil
	}
	err = c.store.View(func(from state.Source) error {
		found, err = read(from)
		return err
	})
	return found, err
}

// first is zero for an empty list.
func first[T any](list []T) (item T) {
	if len(list) > 0 {
		return list[0]
	}
	return item
}
