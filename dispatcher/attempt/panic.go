package attempt

import (
	"fmt"
	"runtime/debug"
)

// panicError is a panic in a task's code. It fails that piece of work, and the others go on.
type panicError struct {
	value any
	stack []byte
}

func (e panicError) Error() string {
	return fmt.Sprintf("maintd has a bug here; please report it: %v\n%s", e.value, e.stack)
}

// Contain calls a task's code, and returns its panic as an error.
func Contain(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = panicError{value, debug.Stack()}
		}
	}()
	return call()
}
