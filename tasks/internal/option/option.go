// Package option holds the options that several tasks share: which tables to
// work on, in what order, and what differs for some of them.
package option

import (
	"fmt"
	"strconv"
	"strings"
)

// Percent is a share from 0 to 100, written with or without its sign.
type Percent float64

// UnmarshalText reads 30 or 30%.
func (p *Percent) UnmarshalText(text []byte) error {
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(string(text), "%")), 64)
	if err != nil || !(n >= 0 && n <= 100) {
		return fmt.Errorf("%q is not a percentage from 0 to 100", text)
	}
	*p = Percent(n)
	return nil
}
