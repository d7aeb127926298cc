package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
)

// resolveFromFiles goes by the files of a backup that msdb does not list, or could
// not be asked about, as unread says. Absence from msdb proves nothing: it can
// fail to record a backup, or be pruned.
func (r *runner) resolveFromFiles(ctx context.Context, a recovery.Attempt, since []msdb.Listed, unread error) (*recovery.Record, error) {
	b, flaw := r.examine(ctx, &a)
	switch {
	case flaw == nil:
		return r.putOnRecord(a, b)
	case sqlserver.Denied(flaw) && a.Last != "":
		b = a.Backup
		b.ID = a.Tag
		return r.putOnRecord(a, b)
	case errors.Is(flaw, errNoFiles):
		return nil, nil
	case r.files.Broken(ctx):
		return nil, flaw
	}
	shown, err := r.progress(ctx, a, since)
	if err != nil {
		return nil, err
	}
	// Blocks that were never committed are no blob.
	noBlob := a.AtURL() && !a.MovesMarker() && unread == nil && sqlserver.Has(flaw, msdb.CannotOpen)
	found := finding{
		files:       msdb.GravityOf(flaw),
		finished:    shown == finished,
		partial:     shown == unfinished || shown == unproved && noBlob,
		old:         r.x.Now.Sub(a.Recorded) > removalPatience,
		denied:      sqlserver.Denied(flaw),
		atURL:       a.AtURL(),
		msdbUnheard: unread != nil,
	}
	switch found.fate() {
	case removeFiles:
		return nil, r.removePartial(ctx, a)
	case reportFiles:
		r.warn("a failed backup may have left files that maintd cannot remove: " + strings.Join(a.AllPaths(), ", "))
		return nil, nil
	case askAgain:
		return nil, errors.Join(unread, flaw)
	case keepAsDamaged:
		a.Unusable = "the server cannot read it"
	}
	const note = "msdb has no record of %s, which a restore may need; " +
		"maintd will not delete it, and cannot put it in a restore script: %v"
	r.warn(fmt.Sprintf(note, a.Path(), flaw))
	r.change(r.key.Put(a.Record))
	return &a.Record, r.noteGap(a)
}

// noteGap is for a backup that is kept without its LSNs.
func (r *runner) noteGap(a recovery.Attempt) error {
	if a.Type != chain.Log || a.CopyOnly {
		return nil
	}
	latest, err := r.x.Backups.Latest(groupKeyOf(r.x.Input))
	if err != nil {
		return err
	}
	gap := recovery.Gap{File: a.Path()}
	for _, earlier := range latest {
		gap.Earlier = append(gap.Earlier, earlier.Tag)
	}
	r.change(r.key.SetGap(gap))
	return nil
}

// finding is what is known of a backup whose files did not prove whole.
type finding struct {
	files msdb.Gravity
	// finished and partial are what the server shows apart from the files. It may show neither.
	finished, partial bool
	// old is set once maintd has asked for long enough, and denied if the login may not read the files.
	old, denied, atURL, msdbUnheard bool
}

// fate is what becomes of such a backup.
type fate int

const (
	removeFiles fate = iota
	// reportFiles names them, and forgets the backup.
	reportFiles
	askAgain
	keepAsDamaged
	keepUnread
)

// fate takes the first row that fits. Only the first removes anything.
func (f finding) fate() fate {
	for _, row := range []struct {
		fits bool
		then fate
	}{
		{f.files == msdb.Rejected && !f.finished, removeFiles},
		{f.partial && (f.old || f.denied || f.atURL), reportFiles},
		{f.partial, askAgain},
		{f.msdbUnheard && !f.old, askAgain},
		{f.files != msdb.NoVerdict, keepAsDamaged},
		{f.old || f.denied, keepUnread},
	} {
		if row.fits {
			return row.then
		}
	}
	return askAgain
}

// progress is what the server shows of a backup, apart from its files.
type progress int

const (
	unproved progress = iota
	unfinished
	// finished is also for one that only may have: a log backup that did holds
	// the only copy of its part of the log.
	finished
)

func (r *runner) progress(ctx context.Context, a recovery.Attempt, since []msdb.Listed) (progress, error) {
	answered := unproved
	if a.Outcome != recovery.NoAnswer {
		answered = unfinished
	}
	switch {
	case a.Outcome == recovery.Succeeded:
		return finished, nil
	case !a.MovesMarker() || !a.SeesMarker:
		return answered, nil
	}
	st, err := msdb.ReadChainState(ctx, r.x.Session, r.x.Database.Name)
	if err != nil {
		return unproved, err
	}
	if r.since != nil && r.since.ID != "" {
		since = append(since, msdb.Listed{Backup: r.since.Backup})
	}
	movedByOther := slices.ContainsFunc(since, func(b msdb.Listed) bool {
		atMarker := b.Type == chain.Log && b.First == a.Marker || b.Type == chain.Full && b.Checkpoint == st.Base
		return b.Type == a.Type && !b.CopyOnly && atMarker
	})
	switch {
	case st.Marker(a.Type) == a.Marker, movedByOther && a.Type == chain.Log:
		return unfinished, nil
	case movedByOther: // a later full backup hides whether this one moved it too
		return answered, nil
	}
	return finished, nil
}

func (r *runner) removePartial(ctx context.Context, a recovery.Attempt) error {
	if a.AtURL() {
		r.warn("a failed backup may have left a part, which SQL Server cannot delete: " + strings.Join(a.AllPaths(), ", "))
		return nil
	}
	_, failures := r.files.Remove(ctx, a.AllPaths())
	left := errors.Join(failures...)
	switch {
	case r.files.Broken(ctx):
		return errors.Join(left, context.Cause(ctx))
	case left == nil:
		return nil
	case r.x.Now.Sub(a.Recorded) > removalPatience:
		r.warn("giving up on the files of a failed backup; remove them by hand: " + left.Error())
		return nil
	}
	return fmt.Errorf("a failed backup may have left files: %w", left)
}
