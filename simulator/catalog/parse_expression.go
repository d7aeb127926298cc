package catalog

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

type op int

const (
	opNull op = iota
	opLiteral
	opVariable
	opColumn
	opCall
	opCast
	opCase // args are condition, value, ..., else
	opArithmetic
	opSubquery

	// From here on: conditions, which T-SQL keeps apart from values.
	opCompare
	opLogic
	opNot
	opIsNull
	opIn
	opLike
	opExists
)

// node is an expression or a condition.
type node struct {
	op        op
	text      string // a name or an operator
	qualifier string // of a column
	literal   tsql.Token
	typ       Type // of a cast
	distinct  bool // of an aggregate
	args      []*node
	query     *Query
}

func number(text string) *node {
	return &node{op: opLiteral, literal: tsql.Token{Kind: tsql.Number, Text: text}}
}

func binary(op op, operator string, left, right *node) *node {
	return &node{op: op, text: operator, args: []*node{left, right}}
}

func negatedIf(negated bool, n *node) *node {
	if negated {
		return &node{op: opNot, args: []*node{n}}
	}
	return n
}

// parseChain reads operands joined by operators of one precedence.
func parseChain(c *tsql.Cursor, op op, operand func(*tsql.Cursor) *node, operators ...string) *node {
	left := operand(c)
	for slices.ContainsFunc(operators, c.Peek().Is) {
		left = binary(op, c.OneOf(operators...), left, operand(c))
	}
	return left
}

func parseOr(c *tsql.Cursor) *node  { return parseChain(c, opLogic, parseAnd, "OR") }
func parseAnd(c *tsql.Cursor) *node { return parseChain(c, opLogic, parseNot, "AND") }
func parseSum(c *tsql.Cursor) *node {
	return parseChain(c, opArithmetic, parseProduct, "+", "-", "&", "|")
}
func parseProduct(c *tsql.Cursor) *node {
	return parseChain(c, opArithmetic, parsePrimary, "*", "/", "%")
}

func parseList(c *tsql.Cursor) (list []*node) {
	c.List(func() { list = append(list, parseSum(c)) })
	return list
}

func parseNot(c *tsql.Cursor) *node {
	if c.Accept("NOT") {
		return negatedIf(true, parseNot(c))
	}
	if c.Accept("EXISTS") {
		return &node{op: opExists, query: parseSubquery(c)}
	}
	left := parseSum(c)
	for _, operator := range []string{"=", "<>", "!=", "<", "<=", ">", ">="} {
		if c.Accept(operator) {
			return binary(opCompare, operator, left, parseSum(c))
		}
	}
	if c.Accept("IS") {
		negated := c.Accept("NOT")
		c.Expect("NULL")
		return negatedIf(negated, &node{op: opIsNull, args: []*node{left}})
	}
	if negated := c.Accept("NOT"); negated || c.At("IN") || c.At("LIKE") || c.At("BETWEEN") {
		return negatedIf(negated, parseMembership(c, left))
	}
	return left
}

func parseMembership(c *tsql.Cursor, left *node) *node {
	switch c.OneOf("IN", "LIKE", "BETWEEN") {
	case "LIKE":
		like := binary(opLike, "", left, parseSum(c))
		if c.Accept("ESCAPE") {
			like.text = c.Take(tsql.String)
		}
		return like
	case "BETWEEN":
		low := binary(opCompare, ">=", left, parseSum(c))
		c.Expect("AND")
		return binary(opLogic, "AND", low, binary(opCompare, "<=", left, parseSum(c)))
	}
	in := &node{op: opIn, args: []*node{left}}
	if c.At("(", "SELECT") {
		in.query = parseSubquery(c)
		return in
	}
	c.Expect("(")
	in.args = append(in.args, parseList(c)...)
	c.Expect(")")
	return in
}

func parsePrimary(c *tsql.Cursor) *node {
	defer refuse(c, "COLLATE", "OVER")
	switch next := c.Peek(); {
	case next.Kind == tsql.Number, next.Kind == tsql.String, next.Kind == tsql.Binary:
		return &node{op: opLiteral, literal: c.Next()}
	case next.Kind == tsql.Variable && strings.HasPrefix(next.Text, "@@"):
		return &node{op: opCall, text: strings.ToUpper(c.Next().Text)}
	case next.Kind == tsql.Variable:
		return &node{op: opVariable, text: c.Next().Text}
	case c.Accept("NULL"):
		return &node{op: opNull}
	case c.Accept("-"):
		return binary(opArithmetic, "-", number("0"), parsePrimary(c))
	case c.At("(", "SELECT"):
		return &node{op: opSubquery, query: parseSubquery(c)}
	case c.Accept("("):
		defer c.Expect(")")
		return parseOr(c)
	case c.Accept("CASE"):
		return parseCase(c)
	case next.Kind == tsql.Word && c.Ahead(1).Is("("):
		return parseCall(c, c.Next().Text)
	}
	name := c.ObjectName()
	if c.At("(") {
		// System functions answer the same from any database.
		return parseCall(c, name.Schema+"."+name.Object)
	}
	if name.Database != "" {
		c.Fail(tsql.Unsupported("column names of three parts"))
	}
	return &node{op: opColumn, qualifier: name.Schema, text: name.Object}
}

func parseCase(c *tsql.Cursor) *node {
	var subject *node
	if !c.At("WHEN") {
		subject = parseSum(c)
	}
	choice := &node{op: opCase}
	for c.Expect("WHEN"); ; {
		when := parseOr(c)
		if subject != nil {
			when = binary(opCompare, "=", subject, when)
		}
		c.Expect("THEN")
		choice.args = append(choice.args, when, parseSum(c))
		if !c.Accept("WHEN") {
			break
		}
	}
	otherwise := &node{op: opNull}
	if c.Accept("ELSE") {
		otherwise = parseSum(c)
	}
	c.Expect("END")
	choice.args = append(choice.args, otherwise)
	return choice
}

// castSize is the size of a text type that a cast leaves unsaid.
const castSize = 30

func parseCall(c *tsql.Cursor, name string) *node {
	c.Expect("(")
	defer c.Expect(")")
	call := &node{op: opCall, text: strings.ToUpper(name)}
	switch call.text {
	case "CAST":
		value := parseSum(c)
		c.Expect("AS")
		return &node{op: opCast, args: []*node{value}, typ: parseType(c, castSize)}
	case "CONVERT":
		to := parseType(c, castSize)
		c.Expect(",")
		defer refuse(c, ",")
		return &node{op: opCast, args: []*node{parseSum(c)}, typ: to}
	case "IIF":
		condition := parseOr(c)
		c.Expect(",")
		then := parseSum(c)
		c.Expect(",")
		return &node{op: opCase, args: []*node{condition, then, parseSum(c)}}
	case "DATEDIFF", "DATEDIFF_BIG", "DATEADD":
		call.qualifier = strings.ToLower(c.Take(tsql.Word))
		c.Expect(",")
	case "COUNT", "COUNT_BIG":
		if c.Accept("*") {
			call.args = []*node{number("1")}
			return call
		}
		call.distinct = c.Accept("DISTINCT")
	}
	if !c.At(")") {
		call.args = parseList(c)
	}
	return call
}
