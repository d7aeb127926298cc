package main

import (
	"encoding/json"
	"fmt"

	"github.com/maintd/maintd/internal/terminal"
)

// print writes a result as JSON if that was asked for, and otherwise calls text.
func (a *app) print(result any, text func()) error {
	if a.json {
		return a.printJSON(result)
	}
	text()
	return nil
}

func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func (a *app) line(format string, args ...any) { terminal.Line(a.out, format, args...) }

// note prints a line that is no part of the result, to standard error.
func (a *app) note(format string, args ...any) { terminal.Line(a.errOut, format, args...) }

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.note("warning: %s", warning)
	}
}

// complain prints an error, which may have several lines.
func (a *app) complain(text string) { terminal.Block(a.errOut, "", "maintd: "+text) }

// printSQL keeps every byte for a file or a pipe, where the script must run, and none that controls a terminal.
func (a *app) printSQL(script string) {
	if terminal.Is(a.out) {
		terminal.Block(a.out, "", script)
	} else {
		fmt.Fprint(a.out, script)
	}
}

func (a *app) mentionLimit(rows, limit int) {
	if rows == limit && limit > 0 {
		a.note("These are the first %d; --limit 0 shows all.", limit)
	}
}
