package ola

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// script is what a file or a job step does.
type script struct {
	// calls are those of any procedure.
	calls []call
	// others are the remaining statements that do work.
	others []statement
}

func (s script) hidesCall() bool {
	return slices.ContainsFunc(s.others, func(other statement) bool { return other.hidesCall })
}

// statement is known by its keyword alone, since the rest may hold a secret.
type statement struct {
	keyword string
	line    int
	// hidesCall is set if it holds a call of Ola's that cannot be read.
	hidesCall bool
}

func (s statement) String() string {
	return fmt.Sprintf("%s on line %d", cmp.Or(s.keyword, "the text"), s.line)
}

type call struct {
	procedure string // in lower case, without its schema
	line      int
	arguments []argument
	surroundings
}

// surroundings say where and whether a call runs.
type surroundings struct {
	// server is the one that sqlcmd or a four-part name leads to.
	server string
	// condition is the IF or the like that may keep it from running.
	condition *statement
	depth     int
}

type argument struct {
	name string // with its @; empty when given by position
	// value is a single token, unless it is negative or not valid T-SQL.
	value []token
}

// maxDepth bounds commands within strings within commands.
const maxDepth = 8

var (
	conditions = strings.Fields("IF ELSE WHILE GOTO RETURN")
	// idle statements change nothing on the server.
	idle     = strings.Fields("GO USE DECLARE PRINT BEGIN END COMMIT ROLLBACK")
	keywords = slices.Concat(conditions, idle, strings.Fields(`EXEC EXECUTE SET SELECT INSERT UPDATE DELETE MERGE TRUNCATE
		BACKUP RESTORE DBCC ALTER CREATE DROP GRANT DENY REVOKE KILL WAITFOR RAISERROR THROW CHECKPOINT RECONFIGURE OPEN FETCH`))
	callInText = regexp.MustCompile(`(?i)\b(?:` + procedureNames + `)\b\]?\s*@|\bexec(?:ute)?\s+\S*\b(?:` + procedureNames + `)\b`)
)

func readScript(text string) (script, error) {
	var s script
	err := s.read(text, 1, surroundings{})
	return s, err
}

func (s *script) read(text string, line int, around surroundings) error {
	if around.depth++; around.depth > maxDepth {
		return fmt.Errorf("line %d: commands are nested deeper than the limit of %d", line, maxDepth)
	}
	tokens, err := lex(text, line)
	for within := around; len(tokens) > 0 && err == nil; {
		var first []token
		first, tokens = cutStatement(tokens)
		switch keyword := keywordOf(first[0]); {
		case keyword == "GO":
			within = around
		case slices.Contains(conditions, keyword):
			within.condition = &statement{keyword: keyword, line: first[0].line}
		case keyword == "BEGIN" && len(first) > 1 && first[1].is("CATCH"):
			within.condition = &statement{keyword: "CATCH", line: first[0].line}
		}
		err = s.add(first, within)
	}
	return err
}

func keywordOf(t token) string {
	if keyword := strings.ToUpper(t.text); t.kind == word && slices.Contains(keywords, keyword) {
		return keyword
	}
	return ""
}

// cutStatement ends a statement where the next one starts, as T-SQL needs no semicolon.
func cutStatement(tokens []token) (first, rest []token) {
	n := 1
	if tokens[0].kind != commandLine && !tokens[0].is(";") {
		for n < len(tokens) && tokens[n].kind != commandLine && !tokens[n].is(";") && keywordOf(tokens[n]) == "" {
			n++
		}
	}
	return tokens[:n], tokens[n:]
}

func (s *script) add(tokens []token, within surroundings) error {
	first, keyword := tokens[0], keywordOf(tokens[0])
	other := statement{keyword, first.line, slices.ContainsFunc(tokens, namesProcedure)}
	c, isCall := parseCall(tokens, within)
	switch {
	case first.kind == commandLine && first.text != "":
		within.server = first.server
		return s.read(first.text, first.line, within)
	case first.kind == commandLine:
		other.keyword = "sqlcmd without a query"
	case strings.HasPrefix(keyword, "EXEC") && len(tokens) == 4 && tokens[1].is("(") && tokens[2].kind == literal:
		return s.read(tokens[2].text, tokens[2].line, within)
	case isCall && c.procedure == "sp_executesql" && len(c.arguments) == 1 && c.arguments[0].isLiteral():
		return s.read(c.arguments[0].value[0].text, c.arguments[0].value[0].line, within)
	case isCall && (c.isOlas() || c.definesJob()):
		s.calls = append(s.calls, c)
		return nil
	case isIdle(tokens) && !other.hidesCall:
		return nil
	}
	s.others = append(s.others, other)
	return nil
}

func namesProcedure(t token) bool {
	if t.isName() && (call{procedure: strings.ToLower(t.text)}).isOlas() {
		return true
	}
	return callInText.MatchString(t.text)
}

func isIdle(tokens []token) bool {
	has := func(text string) bool { return slices.ContainsFunc(tokens, func(t token) bool { return t.is(text) }) }
	switch keyword := keywordOf(tokens[0]); keyword {
	case "SELECT":
		return !has("INTO")
	case "SET":
		return has("=") || has("ON") || has("OFF")
	default:
		return slices.Contains(idle, keyword) || slices.Contains(conditions, keyword) || tokens[0].is(";")
	}
}

// parseCall reads [EXEC] [@status =] name arguments. The first statement of a batch needs no EXEC.
func parseCall(tokens []token, within surroundings) (c call, ok bool) {
	c = call{line: tokens[0].line, surroundings: within}
	if strings.HasPrefix(keywordOf(tokens[0]), "EXEC") {
		tokens = tokens[1:]
	}
	if assigns(tokens) {
		tokens = tokens[2:]
	}
	parts := []string{""}
	for ; len(tokens) > 0; tokens = tokens[1:] {
		if last := &parts[len(parts)-1]; tokens[0].is(".") {
			parts = append(parts, "")
		} else if *last == "" && (tokens[0].isName() || tokens[0].kind == variable) {
			*last = tokens[0].text
		} else {
			break
		}
	}
	if len(parts) > 3 {
		c.server = parts[0]
	}
	c.procedure, c.arguments = strings.ToLower(parts[len(parts)-1]), parseArguments(tokens)
	return c, c.procedure != ""
}

// parseArguments takes a comma too many or too few, as commenting out a line leaves them.
func parseArguments(tokens []token) (arguments []argument) {
	for open := false; len(tokens) > 0; tokens = tokens[1:] {
		switch {
		case tokens[0].is(","):
			open = false
		case assigns(tokens):
			arguments, open = append(arguments, argument{name: tokens[0].text}), true
			tokens = tokens[1:]
		case open:
			last := &arguments[len(arguments)-1]
			last.value = append(last.value, tokens[0])
		default:
			arguments, open = append(arguments, argument{value: []token{tokens[0]}}), true
		}
	}
	return arguments
}

func assigns(tokens []token) bool {
	return len(tokens) > 1 && tokens[0].kind == variable && tokens[1].is("=")
}

func (a argument) isLiteral() bool { return len(a.value) == 1 && a.value[0].kind == literal }
