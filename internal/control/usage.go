package control

import "fmt"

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
