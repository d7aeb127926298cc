package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const (
	errAborted      = 3204
	errNoPermission = 262
)

// errsMalformed are those with which RESTORE says that a file holds no complete backup.
var errsMalformed = []int32{3241, 3242, 3254, 3256, 3287}

// gravity is what a failure to read a backup says of the backup.
type gravity int

const (
	// noVerdict is for a denial, a file that cannot be opened, a cancel, and what is tried again.
	noVerdict gravity = iota
	unreadable
	rejected
)

// aside is a failure of something other than reading the backup.
type aside struct{ error }

func (a aside) Unwrap() error { return a.error }

func noVerdictFrom(err error) error {
	if err == nil {
		return nil
	}
	return aside{err}
}

func gravityOf(err error) gravity {
	_, other := errors.AsType[aside](err)
	switch {
	case other, errors.Is(err, sqlserver.ErrLost), sqlserver.Passing(err), sqlserver.Denied(err):
		return noVerdict
	case sqlserver.Has(err, errCannotOpen, errAborted, sqlserver.LockTimedOut):
		return noVerdict
	case errors.Is(err, errNoHeader), errors.Is(err, errStripeGone), sqlserver.Has(err, errsMalformed...):
		return rejected
	case len(sqlserver.Numbers(err)) > 0:
		return unreadable
	}
	return noVerdict
}

// verify reads every copy. Until all pass, no older backup is given up for this one.
func (t *Task) verify(ctx context.Context, x tasks.Execution, written record) (tasks.Result, error) {
	r := t.runner(x)
	_, failure := r.verifyCopies(ctx, written)
	switch {
	case r.result.Skipped != "":
	case failure == nil:
		written.Unverified = false
		r.follow(written)
	case written.Type == chain.Full && ctx.Err() == nil:
		r.remember(x.Fact(failureFact, "", tasks.Encode(x.Now)))
	}
	return r.result, failure
}

// verifyCopies puts what it finds on record, and reports whether that is damage.
func (r *runner) verifyCopies(ctx context.Context, written record) (isDamaged bool, failure error) {
	var damaged [][]string
	for _, stripes := range written.Copies {
		messages, err := r.x.Exec(ctx, verifySQL(stripes, written.Checksum, written.Access))
		r.result.Output = strings.TrimSpace(strings.Join(slices.Insert(messages, 0, r.result.Output), "\n"))
		switch {
		case sqlserver.Has(err, errCannotOpen) && givenUp(r.x.Input, written):
			r.result.Skipped = "another job's newer full backup has replaced it"
			return false, nil
		case sqlserver.Has(err, errNoPermission):
			err = fmt.Errorf("verifying needs the CREATE DATABASE permission: %w", err)
		case gravityOf(err) != noVerdict:
			damaged = append(damaged, stripes)
		}
		failure = errors.Join(failure, err)
		if r.files.broken(ctx) && err != nil {
			break
		}
	}
	if failure == nil {
		return false, r.amend(written, func(kept *record) { kept.Unverified = false })
	}
	if len(damaged) == 0 {
		return false, failure
	}
	if written.Type == chain.Full && len(damaged) == len(written.Copies) {
		r.countBadFull()
	}
	return true, errors.Join(failure, r.amend(written, func(kept *record) { kept.ruleOut(damaged) }))
}

// amend changes what is on record of a backup. One that had no ID when it was
// taken may still be an attempt, or may have got its ID since.
func (r *runner) amend(written record, change func(*record)) error {
	in := r.x.Input
	if written.ID == "" {
		a, open, err := recallOne[attempt](in, attemptFact, written.Tag)
		if err != nil {
			return err
		}
		if open {
			change(&a.record)
			r.remember(a.fact(in))
			return nil
		}
		kept, found, err := recallOne[record](in, fileFact, written.Tag)
		if err != nil || !found {
			return err
		}
		written = kept
	}
	change(&written)
	r.remember(written.facts(in)...)
	if written.Type == chain.Log && !written.Unverified {
		return nil
	}
	return r.amendLatest(written, change)
}

// amendLatest changes the latest record of a backup's type, if it is of that backup.
func (r *runner) amendLatest(written record, change func(*record)) error {
	in := r.x.Input
	latest, _, err := recallOne[record](in, latestFact, written.latestKey())
	if err != nil || latest.Tag != written.Tag {
		return err
	}
	// Recorded at once, since the next log backup may be about to become the latest.
	change(&latest)
	return in.Memory.Record(latest.asLatest(in))
}

// givenUp reports that a backup has left maintd's record, which takes a newer full one.
func givenUp(in tasks.Input, written record) bool {
	for _, kind := range []string{fileFact, attemptFact} {
		_, found, err := recallOne[record](in, kind, written.Tag)
		if found || err != nil {
			return false
		}
	}
	return true
}
