package tasks

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// OptionError says what is wrong with an option, so that the config can add its line.
type OptionError struct {
	// Option is its key. Dots lead into lists and maps: "overrides.0.sample".
	Option  string
	Problem string
}

func (e OptionError) Error() string { return e.Option + ": " + e.Problem }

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
	*p.found = append(*p.found, OptionError{Option: p.prefix + option, Problem: fmt.Sprintf(format, args...)})
}

// When is Addf if wrong is set.
func (p Problems) When(wrong bool, option, format string, args ...any) {
	if wrong {
		p.Addf(option, format, args...)
	}
}

// Any reports whether a problem has been found so far.
func (p Problems) Any() bool { return len(*p.found) > 0 }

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
