package catalog

import "github.com/maintd/maintd/simulator/tsql"

// Query is a parsed SELECT. Its names are checked when it runs.
type Query struct {
	distinct bool
	top      *node
	items    []item // none for *
	from     []source
	where    *node
	groupBy  []*node
	having   *node
	orderBy  []ordering
}

type item struct {
	value  *node
	alias  string
	target string // the variable of SELECT @v = value
}

type source struct {
	name    tsql.ObjectName
	called  bool
	args    []*node
	derived *Query
	alias   string
	hints   []string
	outer   bool // LEFT JOIN or OUTER APPLY
	applied bool // its arguments may name the sources before it
	on      *node
}

type ordering struct {
	value      *node
	descending bool
}

// ParseSelect reads a SELECT, and stops at the first token that is not part of it.
func ParseSelect(c *tsql.Cursor) *Query {
	q := &Query{}
	c.Expect("SELECT")
	q.distinct = c.Accept("DISTINCT")
	if c.Accept("TOP") {
		q.top = parseTop(c)
	}
	if !c.Accept("*") {
		c.List(func() { q.items = append(q.items, parseItem(c)) })
	}
	if c.Accept("FROM") {
		q.from = parseFrom(c)
	}
	if c.Accept("WHERE") {
		q.where = parseOr(c)
	}
	if c.Accept("GROUP", "BY") {
		q.groupBy = parseList(c)
	}
	if c.Accept("HAVING") {
		q.having = parseOr(c)
	}
	if c.Accept("ORDER", "BY") {
		c.List(func() {
			value := parseSum(c)
			q.orderBy = append(q.orderBy, ordering{value, !c.Accept("ASC") && c.Accept("DESC")})
		})
	}
	refuse(c, "UNION", "EXCEPT", "INTERSECT", "INTO", "FOR", "OPTION", "OFFSET")
	return q
}

// ParseCondition reads the condition of an IF, as a query for one bit.
func ParseCondition(c *tsql.Cursor) *Query {
	choice := &node{op: opCase, args: []*node{parseOr(c), number("1"), number("0")}}
	return &Query{items: []item{{value: &node{op: opCast, typ: bitType, args: []*node{choice}}}}}
}

// ParseExpression reads an expression, as a query for one value.
func ParseExpression(c *tsql.Cursor) *Query {
	return &Query{items: []item{{value: parseSum(c)}}}
}

// ParseAssignment reads the "@v = value" of a SET.
func ParseAssignment(c *tsql.Cursor) *Query {
	return &Query{items: []item{parseAssigned(c)}}
}

// refuse fails if one of these words, valid T-SQL outside the subset, comes next.
func refuse(c *tsql.Cursor, words ...string) {
	for _, word := range words {
		if c.At(word) {
			c.Fail(tsql.Unsupported("%s in a query", word))
		}
	}
}

func parseTop(c *tsql.Cursor) *node {
	if !c.At("(") {
		return number(c.Take(tsql.Number))
	}
	return parsePrimary(c)
}

func parseAssigned(c *tsql.Cursor) item {
	target := c.Take(tsql.Variable)
	c.Expect("=")
	return item{target: target, value: parseSum(c)}
}

func parseItem(c *tsql.Cursor) item {
	if c.Peek().Kind == tsql.Variable && c.Ahead(1).Is("=") {
		return parseAssigned(c)
	}
	return item{value: parseSum(c), alias: parseAlias(c)}
}

func parseAlias(c *tsql.Cursor) string {
	if c.Accept("AS") || c.Peek().IsName() {
		return c.Name()
	}
	return ""
}

func parseFrom(c *tsql.Cursor) []source {
	sources := []source{parseSource(c)}
	for {
		refuse(c, "RIGHT", "FULL", ",")
		var next source
		switch outer := c.At("LEFT") || c.At("OUTER"); {
		case c.Accept("JOIN"), c.Accept("INNER", "JOIN"), c.Accept("LEFT", "JOIN"), c.Accept("LEFT", "OUTER", "JOIN"):
			next = parseSource(c)
			c.Expect("ON")
			next.outer, next.on = outer, parseOr(c)
		case c.Accept("CROSS", "JOIN"):
			next = parseSource(c)
		case c.Accept("CROSS", "APPLY"), c.Accept("OUTER", "APPLY"):
			if next = parseSource(c); !next.called {
				c.Fail(tsql.Unsupported("APPLY on anything but a function"))
			}
			next.outer, next.applied = outer, true
		default:
			return sources
		}
		sources = append(sources, next)
	}
}

var tableHints = []string{"NOLOCK", "READUNCOMMITTED", "REPEATABLEREAD", "HOLDLOCK", "TABLOCK", "TABLOCKX"}

func parseSource(c *tsql.Cursor) source {
	if c.At("(") {
		derived := parseSubquery(c)
		c.Accept("AS")
		return source{derived: derived, alias: c.Name()}
	}
	s := source{name: c.ObjectName()}
	if s.called = c.Accept("("); s.called {
		c.List(func() {
			if c.Accept("DEFAULT") {
				s.args = append(s.args, &node{op: opNull})
			} else {
				s.args = append(s.args, parseSum(c))
			}
		})
		c.Expect(")")
	}
	if s.alias = parseAlias(c); s.alias == "" {
		s.alias = s.name.Object
	}
	if !s.called && c.Accept("WITH", "(") {
		c.List(func() { s.hints = append(s.hints, c.OneOf(tableHints...)) })
		c.Expect(")")
	}
	return s
}

func parseSubquery(c *tsql.Cursor) *Query {
	c.Expect("(")
	q := ParseSelect(c)
	c.Expect(")")
	if q.orderBy != nil && q.top == nil {
		c.Fail(tsql.Errorf(1033, 15, "The ORDER BY clause is invalid in derived tables and subqueries, unless TOP is also specified."))
	}
	for _, it := range q.items {
		if it.target != "" {
			c.Fail(tsql.Errorf(102, 15, "Incorrect syntax near '='."))
		}
	}
	return q
}
