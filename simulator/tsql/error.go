// Package tsql holds what the simulator's parsers share: a T-SQL lexer, a
// cursor for recursive descent, and the numbered errors that a server sends.
package tsql

import (
	"errors"
	"fmt"
)

// Error is a numbered server message. A statement that fails with several, a
// cause followed by 3013 for example, returns them through errors.Join.
type Error struct {
	Number   int
	Severity int
	Message  string
}

func (e *Error) Error() string { return fmt.Sprintf("error %d: %s", e.Number, e.Message) }

// Errorf makes a numbered error.
func Errorf(number, severity int, format string, args ...any) *Error {
	return &Error{Number: number, Severity: severity, Message: fmt.Sprintf(format, args...)}
}

// NumberUnsupported marks T-SQL that a real server might run but the simulator
// does not know. It is the number of user-defined errors, so that it cannot be
// mistaken for one of the engine's.
const NumberUnsupported = 50000

// Unsupported refuses T-SQL that the simulator does not know.
func Unsupported(format string, args ...any) *Error {
	return Errorf(NumberUnsupported, 16, "The simulator does not support "+format+".", args...)
}

// All lists the numbered errors within err, in the order they are sent.
func All(err error) []*Error {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		var all []*Error
		for _, part := range joined.Unwrap() {
			all = append(all, All(part)...)
		}
		return all
	}
	if numbered, ok := errors.AsType[*Error](err); ok {
		return []*Error{numbered}
	}
	return nil
}
