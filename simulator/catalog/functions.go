package catalog

import (
	"database/sql/driver"
	"math"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/maintd/maintd/simulator/tsql"
)

func (s *scope) function(n *node) value {
	switch n.text {
	case "COUNT", "COUNT_BIG", "SUM", "MIN", "MAX":
		return s.aggregate(n)
	}
	args := s.values(n.args)
	if f, ok := s.funcs[n.text]; ok && f.since <= s.env.Version {
		return s.supplied(n, f, args)
	}
	b, ok := builtins[n.text]
	if !ok {
		return s.fail(tsql.Errorf(195, 15, "'%s' is not a recognized built-in function name, or the simulator does not support it.", n.text))
	}
	if !s.takes(n, b.minArgs, b.maxArgs) {
		return null
	}
	return b.translate(s.program, n, args)
}

func (p *program) takes(n *node, least, most int) bool {
	if len(n.args) < least || len(n.args) > most {
		p.fail(tsql.Errorf(174, 15, "The %s function cannot take %d argument(s).", strings.ToLower(n.text), len(n.args)))
	}
	return p.err == nil
}

// supplied calls one of the simulator's own functions.
func (p *program) supplied(n *node, f function, args []value) value {
	if !p.takes(n, f.minArgs, f.maxArgs) {
		return null
	}
	return p.call(n.text, f.typ, func(held []driver.Value) (any, error) {
		exported := make([]any, len(held))
		for i, arg := range held {
			exported[i] = export(arg, args[i].typ)
		}
		result, err := f.call(p.session, exported)
		if err != nil {
			return nil, err
		}
		return store(result, f.typ)
	}, args...)
}

func (s *scope) aggregate(n *node) value {
	if !s.mayAggregate {
		return s.fail(tsql.Errorf(147, 15, "An aggregate may appear only in the select list, HAVING or ORDER BY, and not inside another."))
	}
	if !s.takes(n, 1, 1) {
		return null
	}
	loose := s.loose
	s.mayAggregate = false
	arg := s.value(n.args[0])
	s.mayAggregate, s.aggregated, s.loose = true, true, loose

	switch t := arg.typ; {
	case n.text == "COUNT" || n.text == "COUNT_BIG":
		count := value{sql: "count(" + arg.sql + ")", typ: bigIntType}
		if n.distinct {
			count.sql = "count(DISTINCT " + arg.collated() + ")"
		}
		return s.cast(count, countType(n))
	case t.Kind == Bit, n.text == "SUM" && (!t.isNumber() || t.isWide()):
		return s.fail(invalidOperand(t, n.text))
	case n.text == "SUM" && t.isInteger():
		return s.cast(value{sql: "sum(" + arg.sql + ")", typ: bigIntType}, common(t, intType))
	case n.text == "SUM" && t.Kind == Numeric:
		arg.typ.Size = maxDigits
	}
	arg.sql = n.text + "(" + arg.collated() + ")"
	return arg
}

// countType is the result of a function that has a _BIG twin.
func countType(n *node) Type {
	if strings.HasSuffix(n.text, "_BIG") {
		return bigIntType
	}
	return intType
}

var builtins = map[string]struct {
	minArgs, maxArgs int
	translate        func(p *program, n *node, args []value) value
}{
	"ISNULL":       {2, 2, isNull},
	"COALESCE":     {2, math.MaxInt, coalesce},
	"NULLIF":       {2, 2, nullIf},
	"DATEDIFF":     {2, 2, dateDiff},
	"DATEDIFF_BIG": {2, 2, dateDiff},
	"DATEADD":      {2, 2, dateAdd},
	"LOWER":        {1, 1, onText(textType, func(text string) any { return strings.ToLower(text) })},
	"UPPER":        {1, 1, onText(textType, func(text string) any { return strings.ToUpper(text) })},
	"LEN":          {1, 1, onText(intType, func(text string) any { return length(strings.TrimRight(text, " ")) })},
	"QUOTENAME":    {1, 1, onText(Type{Kind: NVarChar, Size: 258}, quoteName)},
}

// isNull, unlike COALESCE, forces the replacement into its first argument's type.
func isNull(p *program, n *node, args []value) value {
	if args[0].typ.Kind != untyped {
		args[1] = p.cast(args[1], args[0].typ)
	}
	return coalesce(p, n, args)
}

func coalesce(p *program, _ *node, args []value) value {
	t, exact := p.unify(args)
	return value{sql: "coalesce(" + joinSQL(args, plainSQL) + ")", typ: t, exact: exact}
}

func nullIf(p *program, _ *node, args []value) value {
	first := args[0].typ
	t, exact := p.unify(args)
	return p.cast(value{sql: "nullif(" + joinSQL(args, value.collated) + ")", typ: t, exact: exact}, first)
}

func onText(result Type, f func(string) any) func(*program, *node, []value) value {
	return func(p *program, n *node, args []value) value {
		apply := func(args []driver.Value) (any, error) { return f(args[0].(string)), nil }
		return p.call(n.text, result, strict(apply), p.cast(args[0], textType))
	}
}

func length(text string) int64 { return int64(len(utf16.Encode([]rune(text)))) }

func quoteName(name string) any {
	if length(name) > 128 {
		return nil
	}
	return "[" + strings.ReplaceAll(name, "]", "]]") + "]"
}

var dateParts = map[string]time.Duration{
	"day": 24 * time.Hour, "hour": time.Hour, "minute": time.Minute, "second": time.Second, "millisecond": time.Millisecond,
}

// datePart is the length of the unit that a date function names, in microseconds.
func (p *program) datePart(n *node) int64 {
	unit, ok := dateParts[n.qualifier]
	if !ok {
		p.fail(tsql.Unsupported("the date part %s", n.qualifier))
	}
	return unit.Microseconds()
}

func (p *program) asTime(v value) value {
	if v.typ.isTime() {
		return v
	}
	return p.cast(v, Type{Kind: DateTime})
}

// dateDiff counts the boundaries crossed, not the whole units between.
func dateDiff(p *program, n *node, args []value) value {
	unit, result := p.datePart(n), countType(n)
	sinceYearOne := -time.Time{}.UnixMicro() // keeps the division from rounding up before 1970
	return p.call("DATEDIFF"+n.qualifier, result, strict(func(args []driver.Value) (any, error) {
		crossed, err := fitInteger((args[1].(int64)+sinceYearOne)/unit-(args[0].(int64)+sinceYearOne)/unit, result)
		if err != nil {
			return nil, tsql.Errorf(535, 16, "The datediff function resulted in an overflow.")
		}
		return crossed, nil
	}), p.asTime(args[0]), p.asTime(args[1]))
}

func dateAdd(p *program, n *node, args []value) value {
	unit, start := p.datePart(n), p.asTime(args[1])
	return p.call("DATEADD"+n.qualifier, start.typ, strict(func(args []driver.Value) (any, error) {
		return toTime(args[1].(int64)+args[0].(int64)*unit, start.typ)
	}), p.cast(args[0], intType), start)
}
