package catalog

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// scan is one mention of a view in a query. It reads only the columns that the
// query names, and keeps the rows of its latest call for the next look-up.
type scan struct {
	program  *program
	name     string
	database string
	table    string // the virtual table, whose columns c0, c1, ... are columns
	columns  []string
	types    []Type

	read    func(session any, call Call) (cells []any, rows int, err error)
	latest  Call
	rows    []row
	indexes map[int]map[any][]row // by column, then value
}

type row []any

// openView starts a scan of the view with this name, or fails.
func (p *program) openView(name tsql.ObjectName) *scan {
	database, key := name.Database, name.Schema+"."+name.Object
	if database == "" {
		database = p.env.Database
	}
	if name.Database != "" || !p.env.CaseSensitive {
		key = strings.ToLower(key)
	}
	if strings.EqualFold(database, "msdb") && (name.Schema == "" || strings.EqualFold(name.Schema, "dbo")) {
		key = "msdb.dbo." + strings.ToLower(name.Object)
	}
	switch known := documented[key]; {
	case known == nil || known.since > p.env.Version:
		p.fail(tsql.Errorf(208, 16, "Invalid object name '%s'.", name))
	case p.views[key] == nil:
		p.fail(tsql.Unsupported("%s", key))
	}
	if p.err != nil {
		return nil
	}
	sc := &scan{program: p, name: key, database: database, table: "s" + strconv.Itoa(len(p.scans))}
	p.scans = append(p.scans, sc)
	return sc
}

func (sc *scan) column(written string) (value, bool) {
	p, name := sc.program, strings.ToLower(written)
	view := documented[sc.name]
	column, ok := view.columns[name]
	if !ok || column.since > p.env.Version || !p.same(name, written) {
		return null, false
	}
	if !p.views[sc.name].supplied(name) {
		return p.fail(tsql.Unsupported("the column %s of %s", name, sc.name)), true
	}
	i := slices.Index(sc.columns, name)
	if i < 0 {
		i = len(sc.columns)
		sc.columns, sc.types = append(sc.columns, name), append(sc.types, column.typ)
	}
	return value{sql: fmt.Sprintf("%s.c%d", sc.table, i), typ: column.typ, exact: view.local && p.env.CaseSensitive}, true
}

// find returns the rows for a function's arguments, narrowed, though perhaps not
// exactly, to those whose columns have the wanted values.
func (sc *scan) find(args []driver.Value, columns []int, wanted []driver.Value) ([]row, error) {
	call := Call{Database: sc.database}
	for _, arg := range args {
		call.Args = append(call.Args, arg)
	}
	for i, column := range columns {
		if wanted[i] == nil {
			return nil, nil
		}
		if sc.columns[column] == sc.program.views[sc.name].key {
			call.Key, call.Keyed = wanted[i].(int64)
		}
	}
	if err := sc.fetch(call); err != nil {
		return nil, err
	}
	const few = 8
	rows := sc.rows
	for i := 0; i < len(columns) && len(rows) > few; i++ {
		if narrowed := sc.index(columns[i])[hashKey(wanted[i])]; len(narrowed) < len(rows) {
			rows = narrowed
		}
	}
	return rows, nil
}

func (sc *scan) fetch(call Call) error {
	p := sc.program
	if sc.read == nil {
		sc.read = p.views[sc.name].reader(sc.columns)
	} else if call.Keyed == sc.latest.Keyed && call.Key == sc.latest.Key && slices.Equal(call.Args, sc.latest.Args) {
		return nil
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	cells, count, err := sc.read(p.session, call)
	if err != nil {
		return err
	}
	width := len(sc.columns)
	for i, cell := range cells {
		if cells[i], err = store(cell, sc.types[i%width]); err != nil {
			return err
		}
	}
	sc.latest, sc.rows, sc.indexes = call, make([]row, count), nil
	for i := range sc.rows {
		sc.rows[i] = cells[i*width : (i+1)*width]
	}
	return nil
}

func (sc *scan) index(column int) map[any][]row {
	if sc.indexes == nil {
		sc.indexes = map[int]map[any][]row{}
	}
	if sc.indexes[column] == nil {
		index := map[any][]row{}
		for _, r := range sc.rows {
			key := hashKey(r[column])
			index[key] = append(index[key], r)
		}
		sc.indexes[column] = index
	}
	return sc.indexes[column]
}

// hashKey is the same for any two values that can compare equal.
func hashKey(v any) any {
	switch v := v.(type) {
	case string:
		return fold(v)
	case []byte:
		return string(v)
	}
	return v
}
