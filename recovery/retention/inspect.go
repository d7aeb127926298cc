package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/value"
)

// zoneSlack is more than the clocks of two replicas differ by their zones.
const zoneSlack = 48 * time.Hour

// inspect checks the records against one server: it adds the backups that
// others took there, and stops relying on those that are not as recorded.
func (l *ledger) inspect(ctx context.Context, database string, holder inventory.Replica) error {
	// An uncommitted read could show a purge of the history half done.
	s, err := holder.Pool.Get(ctx, "")
	if err != nil {
		return err
	}
	defer s.Release()
	if err := l.addHistory(ctx, s, database); err != nil {
		return err
	}
	if err := l.disown(ctx, s, database, holder); err != nil {
		return err
	}
	return l.inspectFulls(ctx, s, holder)
}

// addHistory reads msdb from the oldest record on, since nothing earlier can need one of maintd's files.
func (l *ledger) addHistory(ctx context.Context, s *sqlserver.Session, database string) error {
	var oldest time.Time
	byID := map[string]*entry{}
	byPath := map[string]*entry{}
	for _, e := range l.entries {
		byID[e.ID] = e
		oldest = value.Earliest(oldest, e.Finished)
		for _, path := range e.record.AllPaths() {
			byPath[strings.ToLower(path)] = e
		}
	}
	if len(l.entries) == 0 {
		return nil
	}
	// From there it goes by id, which no clock disturbs.
	first, err := sqlserver.Query(ctx, s, `SELECT ISNULL(MIN(backup_set_id), 0) FROM msdb.dbo.backupset
WHERE database_name = @p1 AND backup_finish_date >= CAST(@p2 AS datetime)`,
		func(id *int64) []any { return []any{id} }, database, oldest.Add(-zoneSlack).Format("2006-01-02T15:04:05"))
	if err != nil || first[0] == 0 {
		return err
	}
	// What was appended to a file shares its media set, and may be another database's.
	listed, err := msdb.ReadBackups(ctx, s, `s.backup_set_id >= @p2 AND s.media_set_id IN
 (SELECT media_set_id FROM msdb.dbo.backupset WHERE database_name = @p1 AND backup_set_id >= @p2)`, database, first[0])
	for _, b := range listed {
		e := cmp.Or(byID[b.ID], byPath[strings.ToLower(b.Path())])
		if e != nil && e.record.Is(b.Backup) {
			e.listed = true
			continue
		}
		l.foreign[b.ID] = &chain.Held{Set: b.Set}
		for _, path := range b.Paths() {
			if e := byPath[strings.ToLower(path)]; e != nil {
				e.share()
			}
		}
	}
	return err
}

// share marks a backup whose file someone has appended to, or written over.
func (e *entry) share() {
	e.Pinned = true
	e.Starts = false
}

// disown finds the records that another server of the same name left: they came
// from an msdb, and this one lacks them though it reaches further back.
func (l *ledger) disown(ctx context.Context, s *sqlserver.Session, database string, holder inventory.Replica) error {
	var unlisted []*entry
	var proved, doubtful []*chain.Set
	for _, e := range l.entries {
		if e.listed || !e.record.OfFirstRelease() {
			proved = append(proved, &e.Set)
			continue
		}
		doubtful = append(doubtful, &e.Set)
		if e.record.Instance == holder.Instance {
			unlisted = append(unlisted, e)
		}
	}
	for _, other := range l.foreign {
		proved = append(proved, &other.Set)
	}
	linked := chain.Linked(append(proved, l.next), doubtful)
	unlisted = slices.DeleteFunc(unlisted, func(e *entry) bool { return linked[&e.Set] })
	if len(unlisted) == 0 {
		return nil
	}
	earliest, err := msdb.ReadBackups(ctx, s, `s.backup_set_id =
 (SELECT MIN(backup_set_id) FROM msdb.dbo.backupset WHERE database_name = @p1 AND type IN ('D', 'I', 'L'))`, database)
	if err != nil || len(earliest) == 0 {
		return err
	}
	var found []*recovery.Record
	for _, e := range unlisted {
		if earliest[0].Finished.Before(e.Finished) {
			e.record.Disowned = true
			found = append(found, e.record)
		}
	}
	if len(found) > 0 {
		const note = "the msdb of %s lacks %d of the recorded backups of %s, such as %s; " +
			"another server of that name may have taken them, so maintd will not delete them or rely on them"
		l.notes = append(l.notes, fmt.Sprintf(note, holder.Name, len(found), sqlserver.Name(database), found[0].Path()))
	}
	l.disowned = append(l.disowned, found...)
	l.dropDisowned()
	return nil
}

// inspectFulls stops relying on a server's full backups whose files are not in place.
func (l *ledger) inspectFulls(ctx context.Context, s *sqlserver.Session, holder inventory.Replica) error {
	var fulls []*entry
	var paths []string
	for _, e := range l.entries {
		if e.Type == chain.Full && e.record.Instance == holder.Instance && !e.record.AtURL() && (e.Starts || !e.Pinned) {
			fulls = append(fulls, e)
			paths = append(paths, e.record.Paths()...)
		}
	}
	found, err := media.FileSystem{Session: s}.FindAll(ctx, paths)
	if err != nil {
		return err
	}
	for _, e := range fulls {
		if !found.All(e.record.Paths(), media.Present) {
			e.Unusable = "its files are missing"
			l.notes = append(l.notes, fmt.Sprintf("the server does not find all files of %s, so older ones stay in its place: %s",
				&e.Set, e.record.Path()))
		} else if err := e.open(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// inspectExpired looks into the files that are about to go, but for the many logs of which msdb has told.
func (l *ledger) inspectExpired(ctx context.Context, s *sqlserver.Session, expired []*recovery.Record) error {
	going := map[*recovery.Record]bool{}
	for _, r := range expired {
		going[r] = true
	}
	for _, e := range l.entries {
		if !going[e.record] || e.opened || e.Type == chain.Log && e.listed {
			continue
		}
		if err := e.open(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// open checks that the backup is still alone in its files. A file that is gone is no error.
func (e *entry) open(ctx context.Context, s *sqlserver.Session) error {
	e.opened = true
	for _, stripes := range e.record.Copies {
		headers, err := msdb.ReadHeaders(ctx, s, stripes[0], e.record.Access)
		switch {
		case errors.Is(err, sqlserver.ErrLost), err != nil && ctx.Err() != nil:
			return err
		case msdb.GravityOf(err) == msdb.Rejected:
			e.Unusable = "its header is damaged"
		case len(headers) > 1, len(headers) == 1 && !e.record.Is(headers[0].Backup):
			e.share()
		}
	}
	return nil
}
