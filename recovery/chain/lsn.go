package chain

import (
	"cmp"
	"fmt"
	"strings"
)

// LSN is a log sequence number, as decimal digits without leading zeros: it can
// have 25, which no integer type holds. The empty LSN is NULL, and sorts first.
type LSN string

// Highest is the highest LSN that a server can give, and End comes after it.
const (
	Highest LSN = "9999999999999999999999999"
	End         = Highest + "9"
)

// Compare orders two LSNs of one recovery fork.
func (a LSN) Compare(b LSN) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// Before reports whether a is less than b.
func (a LSN) Before(b LSN) bool { return a.Compare(b) < 0 }

// Scan reads a numeric(25,0) column, which the driver delivers as text.
func (a *LSN) Scan(column any) error {
	digits, ok := column.([]byte)
	if column != nil && (!ok || strings.Trim(string(digits), "0123456789") != "") {
		return fmt.Errorf("%v is not a log sequence number", column)
	}
	*a = LSN(strings.TrimLeft(string(digits), "0"))
	return nil
}
