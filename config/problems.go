package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// maxProblems keeps a file that is not a config at all from filling the screen.
const maxProblems = 100

// problems collects messages about a file. It keeps the first for each place,
// and for each line with wrong syntax, since later ones follow from it or repeat
// it for another server.
type problems struct {
	file  string
	found map[place]string
	// within holds the paths of those places and of all above them.
	within map[string]bool
}

func (ps *problems) add(at place, format string, args ...any) {
	if ps.found == nil {
		ps.found = map[place]string{}
		ps.within = map[string]bool{}
	}
	for i, r := range at.path + "." {
		if r == '.' {
			ps.within[at.path[:i]] = true
		}
	}
	at.node = nil
	if !ps.has(at) && !ps.has(place{line: at.line}) {
		ps.found[at] = fmt.Sprintf(format, args...)
	}
}

// reword replaces the message for a place, if there is one.
func (ps *problems) reword(at place, message string) {
	at.node = nil
	if ps.has(at) {
		ps.found[at] = message
	}
}

func (ps *problems) has(at place) bool {
	at.node = nil
	return ps.found[at] != ""
}

// hasWithin reports a problem at a place or anywhere below it.
func (ps *problems) hasWithin(at place) bool { return ps.within[at.path] }

// addOptionErrors places the errors of a Validate method.
func (ps *problems) addOptionErrors(home place, from layers, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			ps.addOptionErrors(home, from, each)
		}
	} else if option, ok := errors.AsType[tasks.OptionError](err); ok {
		ps.add(from.at(home, option.Option), "%s", option.Problem)
	} else if err != nil {
		ps.add(home, "%v", err)
	}
}

// lines gives the messages in the file's order, like "maintd.yaml:12: jobs.stats.task: ...".
func (ps *problems) lines() []string {
	var lines []string
	for _, at := range slices.SortedFunc(maps.Keys(ps.found), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.path, b.path))
	}) {
		line := ps.found[at]
		if at.path != "" {
			line = at.path + ": " + line
		}
		if at.line > 0 {
			line = fmt.Sprintf("%s:%d: %s", ps.file, at.line, line)
		}
		if len(lines) == maxProblems {
			return append(lines, fmt.Sprintf("and %d more", len(ps.found)-maxProblems))
		}
		lines = append(lines, value.Plain(line))
	}
	return lines
}

func (ps *problems) err() error {
	if len(ps.found) == 0 {
		return nil
	}
	return errors.New(strings.Join(ps.lines(), "\n"))
}

const (
	hidden   = "(not shown)"
	maxShown = 128
)

// showable hides what may be a DSN, a URL or a piece of one, put where it does not belong.
func showable(text string) string {
	if len(text) > maxShown || strings.ContainsAny(text, "=;@") || strings.Contains(text, "://") {
		return hidden
	}
	return text
}

func quoted(text string) string {
	if showable(text) == hidden {
		return hidden
	}
	return strconv.Quote(text)
}

// unknown says that there is no such thing of a kind, and what may have been meant.
func unknown(kind, name string, known []string) string {
	return fmt.Sprintf("there is no %s %s; %s", kind, quoted(name), suggest(name, known))
}

func suggest(name string, known []string) string {
	const mostListed = 40
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if near := nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	switch {
	case len(known) == 0:
		return "none is defined"
	case len(known) > mostListed:
		known = append(known[:mostListed], "...")
	}
	return "choose from " + strings.Join(known, ", ")
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func bare(name string) string { return separators.Replace(strings.ToLower(name)) }

// nearest finds a near miss, or else the one known name that holds the given one.
func nearest(name string, known []string) string {
	if len(name) > maxShown {
		return ""
	}
	name = bare(name)
	if near := value.Nearest(name, known, min(len(name)/4, 2)+1, bare); near != "" {
		return near
	}
	holders := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.Contains(bare(other), name) })
	if len(name) > 3 && len(holders) == 1 {
		return holders[0]
	}
	return ""
}
