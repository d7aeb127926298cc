// Package option holds the options that update-stats and reindex share:
// which tables to work on, in what order, and what differs for some of them.
package option

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/internal/value"
	"github.com/maintd/maintd/tasks"
)

// Problems collects what is wrong with a set of options.
type Problems struct {
	prefix string
	found  *[]error
}

// Check runs a validation and joins the problems that it finds.
func Check(validate func(Problems)) error {
	var found []error
	validate(Problems{found: &found})
	return errors.Join(found...)
}

// Within reports problems below a key or a list position.
func (p Problems) Within(key string) Problems {
	return Problems{p.prefix + key + ".", p.found}
}

// Addf reports a problem with an option.
func (p Problems) Addf(option, format string, args ...any) {
	*p.found = append(*p.found, tasks.OptionError{Option: p.prefix + option, Problem: fmt.Sprintf(format, args...)})
}

// OneOf checks a word against its choices, and puts it in their spelling.
func (p Problems) OneOf(option string, word *string, choices ...string) {
	spelled := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(*word)), "_", "-")
	if !slices.Contains(choices, spelled) {
		p.Addf(option, "%q is not one of %s", *word, strings.Join(choices, ", "))
		return
	}
	*word = spelled
}

// Switch is OneOf for choices that start with what true and false stand for.
func (p Problems) Switch(option string, word *string, choices ...string) {
	switch strings.ToLower(*word) {
	case "true", "yes", "on":
		*word = choices[0]
	case "false", "no", "off":
		*word = choices[1]
	}
	p.OneOf(option, word, choices...)
}

// Between checks a number's range.
func (p Problems) Between(option string, n, least, most int64) {
	switch {
	case n < least:
		p.Addf(option, "%d is too small; the least is %d", n, least)
	case n > most:
		p.Addf(option, "%d is too large; the most is %d", n, most)
	}
}

// AtLeast checks a number that has no upper limit.
func (p Problems) AtLeast(option string, n, least int64) { p.Between(option, n, least, math.MaxInt64) }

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

// Entries flattens a list whose items may themselves be comma-separated.
func Entries(list value.List) []string {
	var entries []string
	for _, item := range list {
		entries = append(entries, tasks.Split(item)...)
	}
	return entries
}
