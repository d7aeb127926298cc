package control

// UsageError is a mistake in what was asked for, rather than a failure of the work.
type UsageError struct{ error }

// Usage marks an error as a UsageError. It returns nil for nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return UsageError{err}
}

func (e UsageError) Unwrap() error { return e.error }
