package tsql

import (
	"strconv"
	"strings"
)

// Cursor walks the tokens of a batch. Its first failure sticks: from then on it
// is at the end and yields zero values, so a parser checks Err once, when done.
type Cursor struct {
	text   string
	tokens []Token
	at     int
	err    error
}

// NewCursor starts at the first token of a batch; a lexical error is in Err.
func NewCursor(batch string) *Cursor {
	tokens, err := lex(batch)
	return &Cursor{text: batch, tokens: tokens, err: err}
}

// Err is the first failure, or nil.
func (c *Cursor) Err() error { return c.err }

// Fail records err, unless an earlier failure stands.
func (c *Cursor) Fail(err error) {
	if c.err == nil {
		c.err = err
		c.at = len(c.tokens)
	}
}

// Unexpected fails with a syntax error at the next token.
func (c *Cursor) Unexpected() {
	if len(c.tokens) == 0 {
		c.Fail(Errorf(102, 15, "Incorrect syntax."))
		return
	}
	near := c.tokens[min(c.at, len(c.tokens)-1)]
	if near.Kind == Word && !near.IsName() {
		c.Fail(Errorf(156, 15, "Incorrect syntax near the keyword '%s'.", near.Text))
		return
	}
	c.Fail(Errorf(102, 15, "Incorrect syntax near '%s'.", c.text[near.start:near.end]))
}

// Done reports whether no token is left.
func (c *Cursor) Done() bool { return c.at >= len(c.tokens) }

// Peek returns the next token without taking it.
func (c *Cursor) Peek() Token { return c.Ahead(0) }

// Ahead returns the token n places after the next one.
func (c *Cursor) Ahead(n int) Token {
	if c.at+n >= len(c.tokens) {
		return Token{}
	}
	return c.tokens[c.at+n]
}

// Next takes a token.
func (c *Cursor) Next() Token {
	token := c.Peek()
	c.at = min(c.at+1, len(c.tokens))
	return token
}

// Mark returns the position, for Since.
func (c *Cursor) Mark() int { return c.at }

// Since returns the source text of the tokens taken since a Mark.
func (c *Cursor) Since(mark int) string {
	if mark >= c.at {
		return ""
	}
	return c.text[c.tokens[mark].start:c.tokens[c.at-1].end]
}

// Is reports whether the token is this keyword, in any letter case, or symbol.
func (t Token) Is(word string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Text, word)
}

// At reports whether these keywords or symbols come next, in order.
func (c *Cursor) At(words ...string) bool {
	for i, word := range words {
		if !c.Ahead(i).Is(word) {
			return false
		}
	}
	return true
}

// Accept takes these keywords or symbols if they all come next.
func (c *Cursor) Accept(words ...string) bool {
	if !c.At(words...) {
		return false
	}
	c.at += len(words)
	return true
}

// Expect takes these keywords or symbols, or fails.
func (c *Cursor) Expect(words ...string) {
	for _, word := range words {
		if !c.Accept(word) {
			c.Unexpected()
		}
	}
}

// OneOf takes one of the choices and returns it as given, or fails.
func (c *Cursor) OneOf(choices ...string) string {
	for _, choice := range choices {
		if c.Accept(choice) {
			return choice
		}
	}
	c.Unexpected()
	return ""
}

// Take takes a token of this kind and returns its text, or fails.
func (c *Cursor) Take(kind Kind) string {
	if c.Peek().Kind != kind {
		c.Unexpected()
	}
	return c.Next().Text
}

// Int takes a whole number, which may be negative.
func (c *Cursor) Int() int64 {
	sign := ""
	if c.Accept("-") {
		sign = "-"
	}
	n, err := strconv.ParseInt(sign+c.Peek().Text, 10, 64)
	if err != nil {
		c.Unexpected()
	}
	c.Take(Number)
	return n
}

// OnOff takes "= ON" or "= OFF".
func (c *Cursor) OnOff() bool {
	c.Expect("=")
	return c.OneOf("ON", "OFF") == "ON"
}

// Name takes one identifier; a reserved word needs brackets.
func (c *Cursor) Name() string {
	if !c.Peek().IsName() {
		c.Unexpected()
	}
	return c.Next().Text
}

// ObjectName is a name of up to three parts; those left out are empty.
type ObjectName struct{ Database, Schema, Object string }

func (n ObjectName) String() string {
	return strings.TrimLeft(n.Database+"."+n.Schema+".", ".") + n.Object
}

// ObjectName takes object, schema.object, database.schema.object or database..object.
func (c *Cursor) ObjectName() ObjectName {
	name := ObjectName{Object: c.Name()}
	if c.Accept(".", ".") {
		return ObjectName{Database: name.Object, Object: c.Name()}
	}
	for name.Database == "" && c.Accept(".") {
		name = ObjectName{Database: name.Schema, Schema: name.Object, Object: c.Name()}
	}
	return name
}

// ParseObjectName reads a name held in a string, as OBJECT_ID and DBCC do.
func ParseObjectName(text string) (ObjectName, bool) {
	c := NewCursor(text)
	name := c.ObjectName()
	return name, c.Err() == nil && c.Done()
}

// List calls item for each element of a comma-separated list of at least one.
func (c *Cursor) List(item func()) {
	item()
	for c.Accept(",") {
		item()
	}
}

// Options reads a comma-separated list of options and returns the names seen.
// It passes each name, in upper case, to option, which takes the value if there
// is one and reports whether it knows the name. Unknown and repeated names fail.
func (c *Cursor) Options(statement string, option func(name string) bool) map[string]bool {
	seen := map[string]bool{}
	c.List(func() {
		name := strings.ToUpper(c.Take(Word))
		if seen[name] {
			c.Fail(Errorf(1039, 15, "Option '%s' is specified more than once.", name))
		}
		seen[name] = true
		if !option(name) {
			c.Fail(Errorf(155, 15, "'%s' is not a recognized %s option.", name, statement))
		}
	})
	return seen
}
