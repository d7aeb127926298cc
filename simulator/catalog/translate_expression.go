package catalog

import (
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

func (s *scope) values(nodes []*node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = s.value(n)
	}
	return values
}

func (s *scope) value(n *node) value {
	v := s.valueOrVariant(n)
	if v.typ.Kind == variant {
		return s.fail(tsql.Unsupported("a sql_variant outside a CAST"))
	}
	return v
}

func (s *scope) valueOrVariant(n *node) value {
	loose := len(s.loose)
	v := s.translate(n)
	if slices.Contains(s.groups, v.sql) {
		s.loose = s.loose[:loose]
	}
	return v
}

func (s *scope) translate(n *node) value {
	switch n.op {
	case opNull:
		return null
	case opLiteral:
		return s.literal(n.literal)
	case opVariable:
		key := strings.ToLower(n.text)
		variable, ok := s.env.Variables[key]
		if !ok {
			return s.fail(undeclared(n.text))
		}
		return s.bind(key, variable.Value, variable.Type)
	case opColumn:
		return s.column(n)
	case opCall:
		return s.function(n)
	case opCast:
		return s.cast(s.valueOrVariant(n.args[0]), n.typ)
	case opCase:
		return s.choice(n.args)
	case opArithmetic:
		return s.arithmetic(n.text, s.value(n.args[0]), s.value(n.args[1]))
	case opSubquery:
		return s.subquery(n.query)
	}
	return s.fail(tsql.Errorf(102, 15, "Incorrect syntax: a condition stands where a value is expected."))
}

func (p *program) literal(token tsql.Token) value {
	key := fmt.Sprint("literal", token.Kind, token.Text)
	size := max(1, len(token.Text))
	if size > 4000 {
		size = Max
	}
	switch {
	case token.Kind == tsql.Binary:
		return p.bind(key, []byte(token.Text), Type{Kind: VarBinary, Size: size})
	case token.Unicode:
		return p.bind(key, token.Text, Type{Kind: NVarChar, Size: size})
	case token.Kind == tsql.String:
		return p.bind(key, token.Text, Type{Kind: VarChar, Size: size})
	case strings.ContainsAny(token.Text, "eE"):
		return p.bind(key, token.Text, Type{Kind: Float})
	}
	if n, err := strconv.ParseInt(token.Text, 10, 64); err == nil && n <= math.MaxInt32 {
		return p.bind(key, n, intType)
	}
	whole, fraction, _ := strings.Cut(token.Text, ".")
	return p.bind(key, token.Text, Type{Kind: Numeric, Size: min(len(whole)+len(fraction), maxDigits), Scale: len(fraction)})
}

func (p *program) cast(v value, to Type) value {
	from := v.typ
	widens := from.isInteger() && to.isInteger() && from.Kind <= to.Kind
	if from == to || from.Kind == untyped || widens {
		v.typ = to
		return v
	}
	return p.call("cast", to, func(args []driver.Value) (any, error) { return convert(args[0], from, to) }, v)
}

// unify converts values to their common type and collation.
func (p *program) unify(values []value) (Type, bool) {
	var t Type
	exact := false
	for _, v := range values {
		t, exact = common(t, v.typ), exact || v.exact
	}
	for i, v := range values {
		if !v.typ.isText() || !t.isText() {
			values[i] = p.cast(v, t)
		}
		values[i].exact = exact
	}
	return t, exact
}

func (s *scope) choice(args []*node) value {
	var conditions []string
	var results []value
	for ; len(args) > 1; args = args[2:] {
		conditions = append(conditions, s.condition(args[0]))
		results = append(results, s.value(args[1]))
	}
	results = append(results, s.value(args[0]))
	t, exact := s.unify(results)
	sql := "CASE"
	for i, condition := range conditions {
		sql += " WHEN " + condition + " THEN " + results[i].sql
	}
	return value{sql: sql + " ELSE " + results[len(conditions)].sql + " END", typ: t, exact: exact}
}

// oneColumn translates a subquery that stands for values; v is its column.
func (s *scope) oneColumn(q *Query) (sql string, v value) {
	sql, outputs := s.selection(q, s)
	if len(outputs) != 1 {
		return "", s.fail(tsql.Errorf(116, 16, "Only one expression can be specified in the select list when the subquery is not introduced with EXISTS."))
	}
	return sql, value{sql: "o0", typ: outputs[0].typ, exact: outputs[0].exact}
}

func (s *scope) subquery(q *Query) value {
	sql, v := s.oneColumn(q)
	v.sql = "min(o0)"
	v = s.call("only", v.typ, func(args []driver.Value) (any, error) {
		if args[1].(int64) > 1 {
			return nil, tsql.Errorf(512, 16, "Subquery returned more than 1 value.")
		}
		return args[0], nil
	}, v, value{sql: "count(*)"})
	v.sql = "(SELECT " + v.sql + " FROM (" + sql + "))"
	return v
}

func (s *scope) condition(n *node) string {
	switch n.op {
	case opLogic:
		sql := "(" + s.condition(n.args[0]) + " " + n.text + " " + s.condition(n.args[1]) + ")"
		if n.text == "OR" {
			// The plus keeps SQLite from reading a view once for each side.
			return "+" + sql
		}
		return sql
	case opNot:
		return "(NOT " + s.condition(n.args[0]) + ")"
	case opIsNull:
		return "(" + s.valueOrVariant(n.args[0]).sql + " IS NULL)"
	case opExists:
		sql, _ := s.anySelection(n.query, s)
		return "EXISTS (" + sql + ")"
	case opCompare:
		sides := s.values(n.args)
		s.unify(sides)
		return "(" + sides[0].collated() + " " + n.text + " " + sides[1].sql + ")"
	case opIn:
		return s.in(n)
	case opLike:
		return s.like(s.value(n.args[0]), s.value(n.args[1]), n.text).sql
	}
	return s.fail(tsql.Errorf(4145, 15, "An expression of non-boolean type specified in a context where a condition is expected.")).sql
}

func (s *scope) in(n *node) string {
	values := s.values(n.args)
	if n.query == nil {
		s.unify(values)
		// The plus keeps SQLite from reading the view once for each listed value.
		return "(+" + values[0].collated() + " IN (" + joinSQL(values[1:], plainSQL) + "))"
	}
	sql, column := s.oneColumn(n.query)
	values = append(values, column)
	s.unify(values)
	return "(+" + values[0].collated() + " IN (SELECT " + values[1].sql + " FROM (" + sql + ")))"
}
