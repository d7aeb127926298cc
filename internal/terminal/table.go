// Package terminal prints for people. Names and messages come from servers,
// so whatever is passed as a value is made plain text first.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/maintd/maintd/value"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Line prints one line.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, value.Plain(fmt.Sprintf(format, args...)))
}

// Block prints text that may have several lines, each after an indent.
func Block(w io.Writer, indent, text string) {
	for line := range strings.Lines(text) {
		Line(w, "%s%s", indent, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}

// Table prints rows in aligned columns.
type Table struct {
	rows [][]string
}

// NewTable starts a table with its header.
func NewTable(header ...string) *Table { return &Table{[][]string{header}} }

// Add appends a row, of which each cell is kept to one line.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = value.Plain(OneLine(fmt.Sprint(cell)))
	}
	t.rows = append(t.rows, row)
}

// Print writes the table, or the sentence ifEmpty when it has no rows.
func (t *Table) Print(w io.Writer, ifEmpty string) {
	if len(t.rows) == 1 {
		if ifEmpty != "" {
			Line(w, "%s", ifEmpty)
		}
		return
	}
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row[:len(row)-1] {
			line.WriteString(runewidth.FillRight(cell, widths[i]+2))
		}
		fmt.Fprintln(w, strings.TrimRight(line.String()+row[len(row)-1], " "))
	}
}

// OneLine joins the lines of a message.
func OneLine(text string) string {
	return strings.NewReplacer("\r\n", " ", "\n", " ").Replace(text)
}

// Time prints a time in the local zone, or a dash for none.
func Time(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

// Seconds prints a number of seconds roughly.
func Seconds(seconds float64) string {
	return value.Rough(time.Duration(seconds * float64(time.Second)))
}

// Count prints a number with its noun, in the plural unless it is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// OrDash prints a number that is not known, or does not apply, when it is 0.
func OrDash[N int | int64](n N) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprint(n)
}
