package config

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const backslashAdvice = `within double quotes a backslash starts an escape; put the text in single quotes, like 'E:\Backup'`

// syntaxAdvice explains what the YAML parser refuses by what the line looks like.
var syntaxAdvice = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("^```"), "remove the ``` lines that were copied with the text"},
	{regexp.MustCompile(`"[^"]*\\`), backslashAdvice},
	{regexp.MustCompile("(^|[:-] +|[,[] *)[*@%`]"), "put a value that starts with * @ % or ` in quotes"},
	{regexp.MustCompile(`\]\.`), "put a name with brackets in quotes, like '[dbo].[Order Lines]'"},
	{regexp.MustCompile(`^[^{]*: .*: `), "put a value that holds a colon and a space in quotes"},
}

var (
	noBreakSpace = regexp.MustCompile(`(^ *|:)\x{a0}`)
	unclosed     = regexp.MustCompile(`flow|quoted|simple key`)
	curlyQuote   = regexp.MustCompile(`^[‘“„]`)
)

// readYAML parses a document into a tree without aliases or merge keys. It
// returns nil if the text is not well-formed.
func readYAML(text []byte, ps *problems) *yaml.Node {
	top := place{line: 1}
	if len(text) > maxBytes {
		ps.add(top, "the config is larger than the limit of %d MiB", maxBytes>>20)
		return nil
	}
	var documents []yaml.Node
	err := yaml.Load(text, &documents, yaml.WithAllDocuments())
	if bad, ok := errors.AsType[*yaml.LoadError](err); ok {
		explainSyntax(text, bad, ps)
		return nil
	}
	documents = slices.DeleteFunc(documents, func(d yaml.Node) bool { return len(d.Content) == 0 || place{node: d.Content[0]}.null() })
	if len(documents) == 0 {
		ps.add(top, "the config is empty; write one with `maintd init --dsn DSN`")
		return nil
	}
	if len(documents) > 1 {
		ps.add(place{line: documents[1].Content[0].Line}, "this is a second YAML document; remove the --- line above it")
	}
	t := tidier{problems: ps}
	root := t.tidy(documents[0].Content[0], 0)
	if t.overLimit {
		return nil
	}
	return root
}

func explainSyntax(text []byte, bad *yaml.LoadError, ps *problems) {
	lines := bytes.Split(text, []byte("\n"))
	at := place{line: max(bad.Mark.Line, 1)}
	message := bad.Message
	if i := slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) || bytes.ContainsRune(line, 0) }); i >= 0 {
		ps.add(place{line: i + 1}, "this is not UTF-8 text; save the file as UTF-8")
		return
	}
	switch {
	case strings.Contains(message, "max depth"):
		ps.add(at, "the config is nested deeper than the limit of %d levels", maxDepth)
		return
	case strings.Contains(message, "anchor"): // the parser quotes the name, which may be a password
		message = "an alias names no anchor before it"
	}
	line, advice := advise(lines, bad)
	ps.add(place{line: line}, "this is not valid YAML (%s); %s", message, advice)
}

// advise finds the line at fault, which may be before the one where the parser gave up.
func advise(lines [][]byte, bad *yaml.LoadError) (line int, advice string) {
	for _, line := range []int{bad.Mark.Line, bad.ContextMark.Line} {
		for _, known := range syntaxAdvice {
			if line > 0 && line <= len(lines) && known.line.Match(lines[line-1]) {
				return line, known.advice
			}
		}
	}
	if i := slices.IndexFunc(lines, noBreakSpace.Match); i >= 0 && i < bad.Mark.Line {
		return i + 1, "the line holds a no-break space, as text copied from a web page can; retype its spaces"
	}
	line = bad.Mark.Line
	if unclosed.MatchString(bad.ContextMsg) {
		line = bad.ContextMark.Line
	}
	return max(line, 1), "check the indentation, and that each quote and bracket is closed"
}

// tidier expands aliases and merge keys within the limits, and reports what
// YAML reads without complaint as something that was not meant.
type tidier struct {
	*problems
	values    int
	overLimit bool
}

func (t *tidier) tidy(node *yaml.Node, depth int) *yaml.Node {
	at := place{line: node.Line}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	t.values++
	switch {
	case t.overLimit:
		return node
	case depth > maxDepth:
		t.add(at, "the config is nested deeper than the limit of %d levels", maxDepth)
		t.overLimit = true
	case t.values > maxValues:
		t.add(at, "with its aliases written out, the config has more than the limit of %d values", maxValues)
		t.overLimit = true
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		t.add(at, "put a value that starts with ! in quotes; to exclude a name, start it with a minus")
	case node.Style == 0 && curlyQuote.MatchString(node.Value):
		t.add(at, "these are typographic quotes, which would become part of the text; retype them as ' or \"")
	case node.Style&yaml.DoubleQuotedStyle != 0 && escapedByMistake(node.Value):
		t.add(at, "%s; for several lines, use a | block", backslashAdvice)
	}
	tidied := *node
	tidied.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		tidied.Content[i] = t.tidy(child, depth+1)
	}
	if node.Kind == yaml.MappingNode && !t.overLimit {
		tidied.Content = t.merge(tidied.Content)
	}
	return &tidied
}

// escapedByMistake spots what "D:\backup\new" and "\\nas\\share" turn into.
func escapedByMistake(text string) bool {
	return strings.HasPrefix(text, `\`) && !strings.HasPrefix(text, `\\`) ||
		strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || unicode.IsSpace(r) && r != ' ' })
}

// merge drops repeated keys from a mapping's content, and adds those that << brings in.
func (t *tidier) merge(pairs []*yaml.Node) (merged []*yaml.Node) {
	lines := map[string]int{}
	var inherited []*yaml.Node
	for i := 0; i < len(pairs); i += 2 {
		key := pairs[i]
		at := place{line: pairs[i].Line}
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			t.add(at, "put a value that starts with { or [ in quotes")
		case key.ShortTag() == "!!merge":
			for _, from := range (place{node: pairs[i+1]}).items() {
				if !from.is(yaml.MappingNode) {
					t.add(at, "<< takes an alias of a mapping, or a list of them")
					continue
				}
				inherited = append(inherited, from.node.Content...)
			}
		case repeated:
			t.add(at, "%s is already given on line %d; remove one", quoted(key.Value), first)
		default:
			lines[key.Value] = key.Line
			merged = append(merged, key, pairs[i+1])
		}
	}
	for i := 0; i < len(inherited); i += 2 {
		if _, own := lines[inherited[i].Value]; !own {
			lines[inherited[i].Value] = 0
			merged = append(merged, inherited[i], inherited[i+1])
		}
	}
	return merged
}
