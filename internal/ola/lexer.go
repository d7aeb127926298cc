package ola

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	symbol tokenKind = iota
	word             // a keyword, a bare name or a number
	quotedName
	literal
	variable
	commandLine // a whole call of sqlcmd; the text is its query
)

type token struct {
	kind tokenKind
	text string // without its quotes
	line int
	// server is where a commandLine connects to.
	server string
}

// is compares a keyword or a symbol.
func (t token) is(text string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, text)
}

func (t token) isName() bool { return t.kind == word || t.kind == quotedName }

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// shellRemark starts a line of a batch file or a shell script that does no work, as an echo into a pipe or a file does.
	shellRemark = regexp.MustCompile(`^(?i:@?rem\s|@?echo [^|>\n]*(\n|$)|::|#[ !])`)
	wordForm    = regexp.MustCompile(`^[\pL\pN_@#][\pL\pN\pM_@#$]*`)
	// scriptVariable is filled in by sqlcmd or by the Agent.
	scriptVariable = regexp.MustCompile(`^\$\([\w()-]*\)`)
)

// lexer cuts T-SQL, and the command lines that it may be mixed with, into tokens.
type lexer struct {
	rest string
	line int
}

// lex reads text that starts on a line. Its errors quote nothing, since the text may hold a password.
func lex(text string, line int) ([]token, error) {
	l := lexer{lineEnds.Replace(text), line}
	var tokens []token
	for lineStart := true; l.rest != ""; {
		r, size := utf8.DecodeRuneInString(l.rest)
		switch {
		case unicode.IsSpace(r) || unicode.Is(unicode.Cf, r):
			l.take(size)
			lineStart = lineStart || r == '\n'
		case strings.HasPrefix(l.rest, "--"), lineStart && shellRemark.MatchString(l.rest):
			remark, _, _ := strings.Cut(l.rest, "\n")
			l.take(len(remark))
		case strings.HasPrefix(l.rest, "/*"):
			if err := l.skipComment(); err != nil {
				return nil, err
			}
		case len(tokens) == maxTokens:
			return nil, fmt.Errorf("line %d: there are more than the limit of %d words", l.line, maxTokens)
		default:
			t, err := l.token(lineStart)
			if err != nil {
				return nil, err
			}
			tokens, lineStart = append(tokens, t), t.kind == commandLine
		}
	}
	return tokens, nil
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	l.rest, l.line = l.rest[n:], l.line+strings.Count(taken, "\n")
	return taken
}

func (l *lexer) token(lineStart bool) (t token, err error) {
	t.line = l.line
	if lineStart && sqlcmd.MatchString(l.rest) {
		return l.commandLine()
	}
	if strings.HasPrefix(l.rest, "N'") || strings.HasPrefix(l.rest, "n'") {
		l.take(1)
	}
	switch l.rest[0] {
	case '\'':
		t.kind = literal
		t.text, err = l.quoted('\'')
	case '"':
		t.kind = quotedName
		t.text, err = l.quoted('"')
	case '[':
		t.kind = quotedName
		t.text, err = l.quoted(']')
	default:
		if name := wordForm.FindString(l.rest) + scriptVariable.FindString(l.rest); name == "" {
			_, size := utf8.DecodeRuneInString(l.rest)
			t.text = l.take(size)
		} else if t.kind, t.text = word, l.take(len(name)); name[0] == '@' || name[0] == '$' {
			t.kind = variable
		}
	}
	return t, err
}

// quoted reads up to the closing character, which stands for itself when doubled.
func (l *lexer) quoted(closing byte) (string, error) {
	for i := 1; i < len(l.rest); i++ {
		if l.rest[i] != closing {
			continue
		}
		if i+1 == len(l.rest) || l.rest[i+1] != closing {
			return strings.ReplaceAll(l.take(i + 1)[1:i], string([]byte{closing, closing}), string(closing)), nil
		}
		i++
	}
	return "", fmt.Errorf("line %d: a %c is not closed, here or further up", l.line, l.rest[0])
}

// skipComment passes a block comment. They nest.
func (l *lexer) skipComment() error {
	for i, depth := 0, 0; i+1 < len(l.rest); i++ {
		switch l.rest[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				l.take(i + 1)
				return nil
			}
		}
	}
	return fmt.Errorf("line %d: a /* comment is not closed", l.line)
}
