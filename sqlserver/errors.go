package sqlserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	driver "github.com/microsoft/go-mssqldb"
)

// Class says what a failure calls for. When a batch raises several errors,
// the highest class decides.
type Class int

const (
	// Permanent failures will not go away by trying again.
	Permanent Class = iota
	// Vanished means that the object or database no longer exists.
	Vanished
	// Unavailable means that the database's state rules the work out.
	Unavailable
	// Busy means that someone else holds a lock on the object.
	Busy
	// Transient failures, a deadlock or a lost connection, may pass.
	Transient
	// Away means that the server or database takes no work just now.
	Away
	// Exhausted means that the log, a filegroup or a backup device is full or failing.
	Exhausted
	// Corrupt means that the server found damaged data.
	Corrupt
)

var classes = map[Class][]int32{
	Vanished:    {208, 911, 1088, 2501, 2520, 2573, 2586, 2588, 2591, 2706, 2727, 2767, 4902, 7730, 9109},
	Unavailable: {924, 927, 942, 954, 976, 978, 3906},
	Busy:        {688, 689, 1222, 1912, 2550, 2551, 35380},
	Transient: {596, 601, 701, 802, 845, 1204, 1205, 1215, 1216, 1219, 3023, 3643, 8628, 8642, 8645, 8651,
		9110, 9115, 9129, 10660, 10928, 10929, 40501, 49918, 49919, 49920},
	Away:      {615, 913, 921, 922, 952, 983, 4060, 4221, 6005, 17142, 17187, 18401, 40197, 40613},
	Exhausted: {1101, 1105, 3201, 3202, 3203, 3271, 9002, 40544},
	Corrupt:   {823, 824, 926, 2570, 3043, 3049, 9100, 9122},
}

// Terminating is the number that follows every failure of a backup, and names no cause.
const Terminating = 3013

// notDamage are DBCC's numbers for a check that could not run, or a wrong argument.
var notDamage = []int32{8920, 8921, 8932, 8985, 8987, 8991}

func classOf(number int32) Class {
	if number >= 8901 && number <= 8998 && !slices.Contains(notDamage, number) {
		return Corrupt
	}
	for class, numbers := range classes {
		if slices.Contains(numbers, number) {
			return class
		}
	}
	return Permanent
}

// Error holds every error that the server raised for one statement, in order.
type Error struct {
	All []Message
}

// Message is one numbered error from the server.
type Message struct {
	Number int32
	Text   string
	// fatal is set from severity 20, at which the server closes the connection.
	fatal bool
}

func (e *Error) Error() string {
	var lines []string
	for _, m := range e.All {
		if m.Number != Terminating || len(e.All) == 1 {
			lines = append(lines, fmt.Sprintf("%s (error %d)", m.Text, m.Number))
		}
	}
	return strings.Join(lines, "\n")
}

// Numbers lists the server's error numbers within err.
func Numbers(err error) []int32 {
	var numbers []int32
	if e, ok := errors.AsType[*Error](err); ok {
		for _, m := range e.All {
			numbers = append(numbers, m.Number)
		}
	}
	return numbers
}

// Has reports whether the server raised any of the numbers.
func Has(err error, numbers ...int32) bool {
	return slices.ContainsFunc(Numbers(err), func(n int32) bool { return slices.Contains(numbers, n) })
}

// Denied reports whether the server refused for want of a permission.
func Denied(err error) bool {
	return Has(err, 229, 262, 297, 300, 371, 916, 2557, 2571, 6102, 7983)
}

// CannotOpenDatabase is the number of a login to a database that is gone, or not yet back.
const CannotOpenDatabase = 4060

// LockTimedOut is the number of a wait for a lock that the session's timeout has ended.
const LockTimedOut = 1222

// LoginRefused reports a wrong, expired or locked login, which must not be tried over and over.
func LoginRefused(err error) bool {
	return Has(err, 18452, 18456, 18486, 18487, 18488) && !Has(err, CannotOpenDatabase)
}

// ErrLost marks a connection that broke after a statement was sent: the
// statement may have finished, or may still be running.
var ErrLost = errors.New("the connection was lost")

type classified struct {
	error
	class Class
}

func (c classified) Unwrap() error { return c.error }

// Mark overrules the class of err, for a caller who knows more than its number tells.
func Mark(class Class, err error) error {
	return classified{err, class}
}

// Classify finds the class of err. Anything unknown is Permanent.
func Classify(err error) Class {
	if marked, ok := errors.AsType[classified](err); ok {
		return marked.class
	}
	class := Permanent
	if errors.Is(err, ErrLost) {
		class = Transient
	}
	for _, number := range Numbers(err) {
		class = max(class, classOf(number))
	}
	return class
}

// Passing reports a failure that the same request may not meet a little later.
func Passing(err error) bool {
	class := Classify(err)
	return class == Transient || class == Away
}

// OutOfReach reports whether the object or its database is gone, or closed to
// everyone. Such work is skipped, and does not fail a run.
func OutOfReach(err error) bool {
	class := Classify(err)
	return class == Vanished || class == Unavailable
}

// serverError extracts what the server said from a driver error, or returns nil.
func serverError(err error) *Error {
	last, ok := errors.AsType[driver.Error](err)
	if !ok {
		return nil
	}
	if len(last.All) == 0 {
		last.All = []driver.Error{last}
	}
	e := &Error{}
	for _, each := range last.All {
		e.All = append(e.All, Message{each.Number, each.Message, each.Class >= 20})
	}
	return e
}
