// Package catalog runs SELECTs on the simulator's catalog views.
//
// A query is parsed as a listed subset of T-SQL, checked against the documented
// columns of the server's version, typed, and translated for SQLite, which
// joins, groups and sorts. Views are virtual tables that call back into the
// simulator, so there is no copy of its state to keep in step. What SQLite would
// quietly do otherwise than SQL Server (conversions, overflow, dates, collation)
// is done by Go functions.
package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// Catalog is a set of views and functions, which are handed an S, the session,
// whenever a query reads them. Once defined it is safe for concurrent use.
type Catalog[S any] struct{ definitions }

type definitions struct {
	views map[string]*view
	funcs map[string]function
}

// New returns a catalog with nothing defined.
func New[S any]() *Catalog[S] {
	return &Catalog[S]{definitions{views: map[string]*view{}, funcs: map[string]function{}}}
}

// View supplies a documented view or table function from values of type R.
type View[S, R any] struct {
	Name string
	// Rows emits the rows that the session may see. It may block or fail. Emit
	// reads its argument at once, so a lock held around it is enough.
	Rows func(s S, call Call, emit func(R)) error
	// Key optionally names an integer column by which Rows can look rows up.
	Key string
	// Columns may leave documented columns out: a query for one is refused.
	Columns Columns[R]
}

// Columns reads each column of a row. A value is nil, bool, int, int64, float64,
// string, []byte, *big.Int, decimal.Decimal, uuid.UUID or time.Time, of which
// the wall clock counts. A zero UUID or time is NULL.
type Columns[R any] map[string]func(R) any

// Const is a column with the same value in every row.
func Const[R any](value any) func(R) any { return func(R) any { return value } }

// Call says which rows of a view are wanted.
type Call struct {
	Database string // as the query names it, or else the current one
	Args     []any  // of a table function: nil, int64 or string
	Keyed    bool   // only rows whose key column equals Key may be emitted
	Key      int64
}

// view is a View without its type parameters.
type view struct {
	key      string
	supplied func(column string) bool
	// reader returns a function that reads the named columns, row after row.
	reader func(columns []string) func(session any, call Call) (cells []any, rows int, err error)
}

// Define adds a view. It panics on a view or column that is not documented.
func Define[S, R any](c *Catalog[S], v View[S, R]) {
	known := documented[v.Name]
	if known == nil {
		panic(fmt.Sprintf("catalog: %s is not documented", v.Name))
	}
	for name := range v.Columns {
		if _, ok := known.columns[name]; !ok {
			panic(fmt.Sprintf("catalog: %s has no documented column %s", v.Name, name))
		}
	}
	c.views[v.Name] = &view{
		key:      v.Key,
		supplied: func(column string) bool { return v.Columns[column] != nil },
		reader:   v.reader,
	}
}

func (v View[S, R]) reader(columns []string) func(any, Call) ([]any, int, error) {
	getters := make([]func(R) any, len(columns))
	for i, name := range columns {
		getters[i] = v.Columns[name]
	}
	return func(session any, call Call) (cells []any, rows int, err error) {
		err = v.Rows(session.(S), call, func(row R) {
			if rows++; len(cells)+len(getters) > cap(cells) {
				cells = slices.Grow(cells, len(cells)+len(getters)) // append grows a large slice by only a quarter
			}
			for _, get := range getters {
				cells = append(cells, get(row))
			}
		})
		return cells, rows, err
	}
}

// Func is a scalar function, or a system variable such as @@SPID.
type Func[S any] struct {
	Name             string
	Type             string // of its result
	MinArgs, MaxArgs int
	Since            int // the first version that has it
	// Call is given values as in a Result, and returns one as Columns do.
	Call func(s S, args []any) (any, error)
}

type function struct {
	typ                     Type
	minArgs, maxArgs, since int
	call                    func(session any, args []any) (any, error)
}

// Func adds a scalar function.
func (c *Catalog[S]) Func(f Func[S]) {
	c.funcs[strings.ToUpper(f.Name)] = function{
		typ: MustType(f.Type), minArgs: f.MinArgs, maxArgs: f.MaxArgs, since: f.Since,
		call: func(session any, args []any) (any, error) { return f.Call(session.(S), args) },
	}
}

// Env is where a query runs.
type Env struct {
	Version       int // a year
	Database      string
	CaseSensitive bool // the database's collation; the server's ignores case
	Variables     Variables
	// Table locks a user's table as the hints say, and counts its rows. It may be nil.
	Table func(name tsql.ObjectName, hints []string) (rows int64, found bool, err error)
}

// Variable is a parameter or a declared variable.
type Variable struct {
	Type  Type
	Value any
}

// Variables are keyed by their names in lower case, with the @.
type Variables map[string]Variable

// Set converts value to a declared variable's type and assigns it.
func (v Variables) Set(name string, value any) error {
	key := strings.ToLower(name)
	variable, ok := v[key]
	if !ok {
		return undeclared(name)
	}
	stored, err := store(value, variable.Type)
	if err != nil {
		return err
	}
	v[key] = Variable{Type: variable.Type, Value: export(stored, variable.Type)}
	return nil
}

func undeclared(name string) error {
	return tsql.Errorf(137, 15, "Must declare the scalar variable \"%s\".", name)
}

// Column describes one column of a Result.
type Column struct {
	Name string
	Type Type
}

// Result is a result set. An assignment has none, and so no Columns.
type Result struct {
	Columns []Column
	Rows    [][]any
}

// Run checks a query and runs it. An error from a view or function is returned as it is.
func (c *Catalog[S]) Run(ctx context.Context, session S, q *Query, env Env) (Result, error) {
	p := newProgram(ctx, c.definitions, session, env)
	sql, outputs := p.query(q)
	if p.err != nil {
		return Result{}, p.err
	}
	rows, err := execute(p, sql)
	if err != nil {
		return Result{}, err
	}
	result := Result{Rows: rows}
	for i, out := range outputs {
		if out.typ.Kind == untyped {
			out.typ = intType
		}
		result.Columns = append(result.Columns, Column{Name: out.name, Type: out.typ})
		for _, row := range rows {
			row[i] = export(row[i], out.typ)
		}
	}
	if q.items[0].target == "" {
		return result, nil
	}
	return Result{}, assign(q.items, rows, env.Variables)
}

// assign gives each variable its value from the last row, if there is one.
func assign(items []item, rows [][]any, variables Variables) error {
	if len(rows) == 0 {
		return nil
	}
	for i, value := range rows[len(rows)-1] {
		if err := variables.Set(items[i].target, value); err != nil {
			return err
		}
	}
	return nil
}
