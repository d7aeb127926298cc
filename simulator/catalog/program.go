package catalog

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
)

// program is one run of a query: it gathers, while the query is translated,
// what the SQLite statement refers to. Its first failure sticks.
type program struct {
	definitions
	ctx     context.Context
	session any
	env     Env
	err     error

	scans   []*scan // the virtual tables s0, s1, ...
	derived int
	params  []driver.NamedValue
	helpers []helper
	// numbers finds a parameter or helper again, so that equal expressions
	// translate to equal text, by which GROUP BY and DISTINCT match them.
	numbers map[string]int
}

// helper is a Go function that the statement calls as go(number, args...).
type helper func(args []driver.Value) (any, error)

// value is a translated expression.
type value struct {
	sql   string
	typ   Type
	exact bool   // its text is compared with regard to case
	name  string // as a column of a result
}

var null = value{sql: "NULL"}

func newProgram(ctx context.Context, d definitions, session any, env Env) *program {
	return &program{definitions: d, ctx: ctx, session: session, env: env, numbers: map[string]int{}}
}

func (p *program) fail(err error) value {
	if p.err == nil {
		p.err = err
	}
	return null
}

// same compares identifiers, which follow the database's collation.
func (p *program) same(a, b string) bool {
	return a == b || !p.env.CaseSensitive && strings.EqualFold(a, b)
}

// bind passes a value from the simulator as a parameter.
func (p *program) bind(key string, v any, t Type) value {
	held, err := store(v, t)
	if err != nil {
		return p.fail(err)
	}
	if p.numbers[key] == 0 {
		p.params = append(p.params, driver.NamedValue{Ordinal: len(p.params) + 1, Value: held})
		p.numbers[key] = len(p.params)
	}
	return value{sql: "?" + strconv.Itoa(p.numbers[key]), typ: t}
}

// call applies a helper; key must say all that the helper depends on.
func (p *program) call(key string, result Type, h helper, args ...value) value {
	key = fmt.Sprint(key, result)
	for _, arg := range args {
		key += fmt.Sprint(arg.typ)
	}
	if p.numbers[key] == 0 {
		p.helpers = append(p.helpers, h)
		p.numbers[key] = len(p.helpers)
	}
	out := value{sql: "go(" + strconv.Itoa(p.numbers[key]-1), typ: result}
	for _, arg := range args {
		out.sql += ", " + arg.sql
		out.exact = out.exact || arg.exact
	}
	out.sql += ")"
	return out
}

// strict makes a helper answer NULL when an argument is NULL.
func strict(h helper) helper {
	return func(args []driver.Value) (any, error) {
		for _, arg := range args {
			if arg == nil {
				return nil, nil
			}
		}
		return h(args)
	}
}

// collated is the SQL of a value that is about to be compared or sorted.
func (v value) collated() string {
	switch {
	case !v.typ.isText():
		return v.sql
	case v.exact:
		return v.sql + " COLLATE RTRIM"
	}
	return v.sql + " COLLATE folded"
}

// fold gives text that a collation without regard to case takes as equal one form.
func fold(text string) string { return strings.ToLower(strings.TrimRight(text, " ")) }

func joinSQL(values []value, sql func(value) string) string {
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = sql(v)
	}
	return strings.Join(parts, ", ")
}

func plainSQL(v value) string { return v.sql }
