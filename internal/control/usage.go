package control

import (
	"fmt"

	"github.com/maintd/maintd/broker"
)

// UsageError is a mistake in what was asked for, rather than a failure of the work.
type UsageError struct{ error }

// Usage marks an error as a UsageError. It returns nil for nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return UsageError{err}
}

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

func (e UsageError) Unwrap() error { return e.error }

// NoConversation is the error for a number that no conversation has.
func NoConversation(id broker.ID) error {
	return Usagef("there is no conversation %d; "+
		"`maintd conversations` lists the open ones, and `maintd history RUN` those of a run", id)
}
