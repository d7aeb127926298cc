package tasks

import (
	"errors"
	"fmt"
	"strings"
)

// pattern matches one name. It holds the literal pieces between the % signs.
type pattern []string

// term is one entry of a selection: dotted patterns, to include or exclude.
type term struct {
	text    string // as written
	exclude bool
	parts   []pattern
}

// Split cuts comma-separated selections into their entries. Commas within
// brackets are part of a name.
func Split(lists ...string) []string {
	var entries []string
	for _, list := range lists {
		for _, entry := range splitOutsideBrackets(list, ',') {
			entry = strings.TrimSpace(entry)
			if entry != "" {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func splitOutsideBrackets(text string, separator byte) []string {
	var parts []string
	start := 0
	closed := true // after one bracket that is not closed, none is
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '[' && closed:
			var rest string
			_, rest, closed = cutBracketed(text[i:])
			if closed {
				i = len(text) - len(rest) - 1
			}
		case text[i] == separator:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// cutBracketed reads the [name] that text starts with.
func cutBracketed(text string) (name, rest string, closed bool) {
	for i := 1; i < len(text); i++ {
		if text[i] != ']' {
			continue
		}
		if !strings.HasPrefix(text[i:], "]]") {
			return strings.ReplaceAll(text[1:i], "]]", "]"), text[i+1:], true
		}
		i++
	}
	return "", "", false
}

// parsePattern reads a name in which % stands for any text, except within brackets.
func parsePattern(text string) (pattern, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, errors.New("a name is empty")
	}
	p := pattern{""}
	for text != "" {
		piece := text[:1]
		rest := text[1:]
		switch piece {
		case "%":
			p = append(p, "")
			piece = ""
		case "[":
			var closed bool
			piece, rest, closed = cutBracketed(text)
			if !closed {
				return nil, errors.New("a [ is not closed; within brackets, write ] as ]]")
			}
		}
		p[len(p)-1] += piece
		text = rest
	}
	if len(p) == 1 && p[0] == "" {
		return nil, errors.New("a name is empty")
	}
	return p, nil
}

// maxTerm is room for four names of 128 characters, in any script.
const maxTerm = 2048

// parseTerm reads an entry of at most so many dotted parts. With one part, dots are plain text.
func parseTerm(text string, maxParts int) (term, error) {
	t := term{text: strings.TrimSpace(text)}
	if len(text) > maxTerm {
		return t, fmt.Errorf("an entry is longer than the limit of %d bytes", maxTerm)
	}
	var name string
	name, t.exclude = strings.CutPrefix(t.text, "-")
	parts := []string{name}
	if maxParts > 1 {
		parts = splitOutsideBrackets(name, '.')
	}
	if len(parts) > maxParts {
		return t, fmt.Errorf("%q has more than %d dotted parts; put a name that holds a dot in brackets", text, maxParts)
	}
	for _, part := range parts {
		p, err := parsePattern(part)
		if err != nil {
			return t, fmt.Errorf("%q: %w", text, err)
		}
		t.parts = append(t.parts, p)
	}
	return t, nil
}

func (p pattern) matches(name string, caseSensitive bool) bool {
	fold := strings.ToLower
	if caseSensitive {
		fold = func(s string) string { return s }
	}
	rest, ok := strings.CutPrefix(fold(name), fold(p[0]))
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, piece := range p[1 : len(p)-1] {
		_, rest, ok = strings.Cut(rest, fold(piece))
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, fold(p[len(p)-1]))
}
