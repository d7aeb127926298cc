package msdb

import (
	"errors"

	"github.com/maintd/maintd/sqlserver"
)

const (
	// CannotOpen is the number of the error for a device that cannot be opened.
	CannotOpen = 3201
	errAborted = 3204
)

var (
	// ErrStripeGone rejects a copy that lacks a file.
	ErrStripeGone = errors.New("one of its files does not exist")
	errNoHeader   = errors.New("its header is incomplete")
)

// errsMalformed are those with which RESTORE says that a file holds no complete backup.
var errsMalformed = []int32{3241, 3242, 3254, 3256, 3287}

// Gravity is what a failure to read a backup says of the backup.
type Gravity int

// The gravities, mildest first.
const (
	// NoVerdict is for a denial, a file that cannot be opened, a cancel, and what is tried again.
	NoVerdict Gravity = iota
	Unreadable
	Rejected
)

// unrelated is a failure of something other than reading the backup.
type unrelated struct{ error }

func (u unrelated) Unwrap() error { return u.error }

// NoVerdictFrom marks an error as one that says nothing of the backup.
func NoVerdictFrom(err error) error {
	if err == nil {
		return nil
	}
	return unrelated{err}
}

// GravityOf judges an error from reading a backup.
func GravityOf(err error) Gravity {
	_, other := errors.AsType[unrelated](err)
	switch {
	case other, errors.Is(err, sqlserver.ErrLost), sqlserver.Passing(err), sqlserver.Denied(err):
		return NoVerdict
	case sqlserver.Has(err, CannotOpen, errAborted, sqlserver.LockTimedOut):
		return NoVerdict
	case errors.Is(err, errNoHeader), errors.Is(err, ErrStripeGone), sqlserver.Has(err, errsMalformed...):
		return Rejected
	case len(sqlserver.Numbers(err)) > 0:
		return Unreadable
	}
	return NoVerdict
}
