package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const errNoPermission = 262

// verify reads every copy. Until all pass, no older backup is given up for this one.
func (t *Task) verify(ctx context.Context, x tasks.Execution, written recovery.Record) (tasks.Result, error) {
	r := t.runner(x)
	_, failure := r.verifyCopies(ctx, written)
	switch {
	case r.result.Skipped != "":
	case failure == nil:
		written.Unverified = false
		r.follow(written)
	case written.Type == chain.Full && ctx.Err() == nil:
		r.change(r.key.SetFullFailed(x.Now))
	}
	return r.result, failure
}

// verifyCopies puts what it finds on record, and reports whether that is damage.
func (r *runner) verifyCopies(ctx context.Context, written recovery.Record) (isDamaged bool, failure error) {
	var damaged [][]string
	for _, stripes := range written.Copies {
		messages, err := r.x.Exec(ctx, media.VerifySQL(stripes, written.Checksum, written.Access))
		r.result.Output = strings.TrimSpace(strings.Join(slices.Insert(messages, 0, r.result.Output), "\n"))
		switch {
		case sqlserver.Has(err, msdb.CannotOpen) && r.givenUp(written):
			r.result.Skipped = "another job's newer full backup has replaced it"
			return false, nil
		case sqlserver.Has(err, errNoPermission):
			err = fmt.Errorf("verifying needs the CREATE DATABASE permission: %w", err)
		case msdb.GravityOf(err) != msdb.NoVerdict:
			damaged = append(damaged, stripes)
		}
		failure = errors.Join(failure, err)
		if r.files.Broken(ctx) && err != nil {
			break
		}
	}
	if failure == nil {
		return false, r.amend(written, func(kept *recovery.Record) { kept.Unverified = false })
	}
	if len(damaged) == 0 {
		return false, failure
	}
	if written.Type == chain.Full && len(damaged) == len(written.Copies) {
		r.countBadFull()
	}
	return true, errors.Join(failure, r.amend(written, func(kept *recovery.Record) { kept.RuleOut(damaged) }))
}

// amend changes what is on record of a backup. One that had no ID when it was
// taken may still be an attempt, or may have got its ID since.
func (r *runner) amend(written recovery.Record, edit func(*recovery.Record)) error {
	if written.ID == "" {
		a, open, err := r.x.Backups.FindAttempt(r.key, written.Tag)
		if err != nil {
			return err
		}
		if open {
			edit(&a.Record)
			r.change(r.key.PutAttempt(a))
			return nil
		}
	}
	kept, found, err := r.x.Backups.Find(r.key, written.Tag)
	switch {
	case err != nil:
		return err
	case found:
		written = kept // which may have a verdict that the step's own copy lacks
	case written.ID == "":
		return nil
	}
	edit(&written)
	r.change(r.key.Put(written))
	return nil
}

// givenUp reports that a backup has left maintd's record, which takes a newer full one.
func (r *runner) givenUp(written recovery.Record) bool {
	_, kept, keptErr := r.x.Backups.Find(r.key, written.Tag)
	_, open, openErr := r.x.Backups.FindAttempt(r.key, written.Tag)
	return !kept && !open && keptErr == nil && openErr == nil
}
