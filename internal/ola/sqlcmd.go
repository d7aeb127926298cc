package ola

import (
	"regexp"
	"strings"
)

var (
	// sqlcmd matches the program's name at the start of a command line, with or without its path.
	sqlcmd = regexp.MustCompile(`^(?i)(?:[@&] *|call +|cmd(?:\.exe)? +/c +)?` +
		`(?:"(?:[^"\n]{0,260}[\\/])?|[^\s"']{0,260}[\\/])?(sqlcmd|osql|invoke-sqlcmd)(?:\.exe)?"?[ \t]`)
	nextCommand = regexp.MustCompile(`^(?:[&;]+|\|\|)`)
	// argumentGap is a blank, or a line end that cmd, PowerShell or sh goes on after.
	argumentGap = regexp.MustCompile("^(?:[ \t\u00a0]|[\\^`\\\\][ \t]*\n)+")
)

// commandLine reads a call of sqlcmd, osql or Invoke-Sqlcmd. It keeps the query
// and the server and nothing else, so a password goes no further than this.
func (l *lexer) commandLine() (token, error) {
	t := token{kind: commandLine, line: l.line}
	program := sqlcmd.FindStringSubmatch(l.rest)
	l.take(len(program[0]))
	powerShell := strings.EqualFold(program[1], "invoke-sqlcmd")
	var wanted *string // the value of the switch before
	for {
		l.take(len(argumentGap.FindString(l.rest)))
		if l.rest == "" || l.rest[0] == '\n' || wanted == nil && (l.take(len(nextCommand.FindString(l.rest))) != "" || sqlcmd.MatchString(l.rest)) {
			return t, nil
		}
		line := l.line
		argument, err := l.argument()
		if err != nil {
			return t, err
		}
		if wanted == nil {
			wanted, argument = t.valueOf(argument, powerShell)
			if argument == "" {
				continue
			}
		}
		if wanted == &t.text {
			t.line = line
		}
		*wanted, wanted = argument, nil
	}
}

// valueOf returns where the value of a switch goes, and the value if it is attached.
func (t *token) valueOf(argument string, powerShell bool) (field *string, attached string) {
	if len(argument) < 2 || argument[0] != '-' && argument[0] != '/' {
		return nil, ""
	}
	name, attached := argument[1:2], argument[2:]
	if powerShell {
		name, attached = strings.ToLower(argument[1:]), ""
	}
	switch name {
	case "Q", "q", "query":
		return &t.text, attached
	case "S", "serverinstance":
		return &t.server, attached
	case "P", "password":
		return new(string), attached // read, so that it is not taken for a switch
	}
	return nil, ""
}

// argument reads one word of a command line. Quotes may hold blanks and line ends.
func (l *lexer) argument() (string, error) {
	var argument strings.Builder
	for l.rest != "" && l.rest[0] != '\n' && !argumentGap.MatchString(l.rest) {
		if c := l.rest[0]; c != '"' && (c != '\'' || argument.Len() > 0) {
			argument.WriteString(l.take(1))
			continue
		}
		text, err := l.quoted(l.rest[0])
		if err != nil {
			return "", err
		}
		argument.WriteString(text)
	}
	return argument.String(), nil
}
