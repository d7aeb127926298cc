package sqltask

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

const (
	placeholder = "{table}"
	maxRepeats  = 1_000_000
)

// script is T-SQL cut at its GO lines.
type script struct {
	batches []batch
	// perTable is set if the placeholder occurs outside comments.
	perTable bool
	// nested is set if a placeholder may be in a string within a string, where
	// the number of quotes that a name needs cannot be known.
	nested bool
}

type batch struct {
	line   int // where it starts
	times  int
	pieces []piece
}

// piece is text, and what follows it.
type piece struct {
	text string
	then slot
}

type slot int

const (
	nothing slot = iota
	tableName
	tableNameInString
)

// render returns the batch for a table's quoted name. The last line end keeps
// the driver from taking a lone word for the name of a procedure.
func (b batch) render(name string) string {
	literal := sqlserver.Literal(name)
	slots := map[slot]string{tableName: name, tableNameInString: literal[len("N'") : len(literal)-len("'")]}
	var text strings.Builder
	for _, p := range b.pieces {
		text.WriteString(p.text)
		text.WriteString(slots[p.then])
	}
	return strings.TrimRight(text.String(), " \t\r\n") + "\n"
}

// render returns the whole script for a table, as sqlcmd would read it.
func (s script) render(name string) string {
	var text strings.Builder
	for i, b := range s.batches {
		text.WriteString(b.render(name))
		if b.times > 1 {
			fmt.Fprintf(&text, "GO %d\n", b.times)
		} else if i < len(s.batches)-1 {
			text.WriteString("GO\n")
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

var (
	goLine     = regexp.MustCompile(`^[ \t]*(?i:GO)(?:[ \t]+(\d+))?[ \t;]*(?:--[^\n]*|/\*[^*\n]*\*/[ \t]*)?\r?(?:\n|$)`)
	sqlcmdLine = regexp.MustCompile(`^[ \t]*(?::[a-zA-Z]+|!!)`)
)

// parser reads just enough T-SQL to know code from comments, strings and quoted names.
type parser struct {
	script
	rest    string
	line    int
	current batch
	text    strings.Builder // of the current piece
	hasCode bool
}

func parse(text string) (script, error) {
	p := &parser{rest: text, line: 1, current: batch{line: 1}}
	for atLineStart := true; p.rest != ""; {
		var err error
		if atLineStart && goLine.MatchString(p.rest) {
			err = p.separator()
		} else if atLineStart && sqlcmdLine.MatchString(p.rest) {
			err = errors.New("sqlcmd commands such as :r and :setvar are not supported; write plain T-SQL")
		} else {
			atLineStart = p.rest[0] == '\n'
			err = p.token()
		}
		if err != nil {
			return script{}, fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	p.endBatch(1)
	if len(p.batches) == 0 {
		return script{}, errors.New("there is no statement to run")
	}
	return p.script, nil
}

func (p *parser) separator() error {
	match := goLine.FindStringSubmatch(p.rest)
	times := 1
	if match[1] != "" {
		times, _ = strconv.Atoi(match[1])
		if times < 1 || times > maxRepeats {
			return fmt.Errorf("the count after GO must be between 1 and %d", maxRepeats)
		}
	}
	p.take(len(match[0]))
	p.endBatch(times)
	return nil
}

func (p *parser) token() error {
	switch first := p.rest[0]; {
	case strings.HasPrefix(p.rest, "--"):
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.text.WriteString(p.take(len(comment)))
	case strings.HasPrefix(p.rest, "/*"):
		return p.blockComment()
	case first == '\'', first == '"', first == '[':
		p.hasCode = true
		return p.quoted()
	case strings.HasPrefix(p.rest, placeholder):
		p.take(len(placeholder))
		p.hasCode = true
		p.perTable = true
		p.endPiece(tableName)
	default:
		p.hasCode = p.hasCode || first > ' '
		p.text.WriteString(p.take(1))
	}
	return nil
}

// blockComment reads a comment, within which others nest.
func (p *parser) blockComment() error {
	depth := 0
	for i := 0; i < len(p.rest)-1; i++ {
		switch p.rest[i : i+2] {
		case "/*":
			i++
			depth++
		case "*/":
			i++
			depth--
			if depth == 0 {
				p.text.WriteString(p.take(i + 1))
				return nil
			}
		}
	}
	return errors.New("a /* comment is not closed")
}

// quoted reads a string or a quoted name, within which the closing mark is doubled.
func (p *parser) quoted() error {
	open := p.rest[0]
	end := open
	if open == '[' {
		end = ']'
	}
	for i := 1; i < len(p.rest); i++ {
		switch {
		case p.rest[i] != end:
		case i+1 < len(p.rest) && p.rest[i+1] == end:
			i++
		case !strings.Contains(p.rest[:i], placeholder):
			p.text.WriteString(p.take(i + 1))
			return nil
		case open != '\'':
			return fmt.Errorf("%s is quoted already; remove the %c %c around it", placeholder, open, end)
		default:
			p.stringWithPlaceholders(p.take(i + 1))
			return nil
		}
	}
	return fmt.Errorf("a %c is not closed", open)
}

func (p *parser) stringWithPlaceholders(literal string) {
	// Without the N, letters outside the database's code page would be lost.
	if before := p.text.String(); !unicodePrefix.MatchString(before[max(0, len(before)-2):]) {
		p.text.WriteString(" N")
	}
	p.perTable = true
	for quotes := 0; ; p.endPiece(tableNameInString) {
		text, rest, found := strings.Cut(literal, placeholder)
		p.text.WriteString(text)
		if !found {
			return
		}
		literal = rest
		quotes += strings.Count(text, "'")
		p.nested = p.nested || quotes > 1
	}
}

var unicodePrefix = regexp.MustCompile(`\bN$`)

func (p *parser) take(n int) string {
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	p.line += strings.Count(taken, "\n")
	return taken
}

func (p *parser) endPiece(then slot) {
	p.current.pieces = append(p.current.pieces, piece{p.text.String(), then})
	p.text.Reset()
}

func (p *parser) endBatch(times int) {
	p.endPiece(nothing)
	if p.hasCode {
		p.current.times = times
		p.batches = append(p.batches, p.current)
	}
	p.current = batch{line: p.line}
	p.hasCode = false
}
