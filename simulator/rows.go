package simulator

import (
	"math"
	"slices"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// A table holds no values. INSERT and UPDATE move its counters, and a SELECT can count its rows.

func init() { statements["INSERT"] = parseInsert }

// insertion takes its rows from values or else from query.
type insertion struct {
	table   tsql.ObjectName
	columns []string
	values  [][]*catalog.Query
	query   *catalog.Query
}

func parseInsert(c *tsql.Cursor) statement {
	c.Expect("INSERT")
	c.Accept("INTO")
	x := &insertion{table: c.ObjectName()}
	if !c.Accept("(") {
		c.Fail(tsql.Unsupported("INSERT without a list of columns"))
	}
	c.List(func() { x.columns = append(x.columns, c.Name()) })
	c.Expect(")")
	if c.Accept("VALUES") {
		c.List(func() { x.values = append(x.values, parseValues(c)) })
	} else {
		x.query = catalog.ParseSelect(c)
	}
	return statement{command: "INSERT", run: x.run}
}

func parseValues(c *tsql.Cursor) (values []*catalog.Query) {
	c.Expect("(")
	c.List(func() { values = append(values, catalog.ParseExpression(c)) })
	c.Expect(")")
	return values
}

func (x *insertion) run(r *request) error {
	rows, err := x.countRows(r)
	if err != nil {
		return err
	}
	return r.changeRows(x.table, x.columns, func(t *table) error {
		for _, c := range t.Columns {
			given := slices.ContainsFunc(x.columns, func(name string) bool { return t.db.Fold(name) == t.db.Fold(c.Name) })
			if c.Required && !given {
				return tsql.Errorf(515, 16, "Cannot insert the value NULL into column '%s', table '%s'. INSERT fails.", c.Name, t.FullName())
			}
		}
		t.grow(int64(rows))
		r.countWrite(t, int64(rows))
		r.rows = rows
		return nil
	})
}

func (x *insertion) countRows(r *request) (int, error) {
	if x.query != nil {
		result, err := r.query(x.query)
		if err != nil {
			return 0, err
		}
		return len(result.Rows), x.checkWidth(len(result.Columns), 120, 121)
	}
	for _, row := range x.values {
		if err := x.checkWidth(len(row), 109, 110); err != nil {
			return 0, err
		}
		if err := r.evaluate(row); err != nil {
			return 0, err
		}
	}
	return len(x.values), nil
}

// checkWidth is given the numbers of the errors for too few values and for too many.
func (x *insertion) checkWidth(values, tooFew, tooMany int) error {
	switch {
	case values < len(x.columns):
		return tsql.Errorf(tooFew, 15, "There are more columns in the INSERT statement than values.")
	case values > len(x.columns):
		return tsql.Errorf(tooMany, 15, "There are fewer columns in the INSERT statement than values.")
	}
	return nil
}

// evaluate finds the errors in expressions whose values are not kept.
func (r *request) evaluate(values []*catalog.Query) error {
	for _, value := range values {
		if _, err := r.value(value); err != nil {
			return err
		}
	}
	return nil
}

// parseUpdateRows reads on from UPDATE. Without values there can be no WHERE, so it changes every row.
func parseUpdateRows(c *tsql.Cursor) statement {
	name := c.ObjectName()
	var columns []string
	var values []*catalog.Query
	c.Expect("SET")
	c.List(func() {
		columns = append(columns, c.Name())
		c.Expect("=")
		values = append(values, catalog.ParseExpression(c))
	})
	if c.At("WHERE") || c.At("FROM") {
		c.Fail(tsql.Unsupported("UPDATE of some rows"))
	}
	return statement{command: "UPDATE", run: func(r *request) error {
		if err := r.evaluate(values); err != nil {
			return err
		}
		return r.changeRows(name, columns, func(t *table) error {
			if !r.server.breaks(estate.ChangeTraces) {
				r.countWrite(t, 0) // it is taken to change no leading column of a statistic
			}
			r.rows = int(t.Rows)
			return nil
		})
	}}
}

// changeRows locks a table, and commits what change does to it.
func (r *request) changeRows(name tsql.ObjectName, columns []string, change func(*table) error) error {
	db, err := r.open(name.Database)
	if err != nil {
		return err
	}
	t := db.table(name.Schema, name.Object)
	switch {
	case !t.visible():
		return tsql.Errorf(208, 16, "Invalid object name '%s'.", name)
	case !t.alterable():
		return errDeniedOn(t, r.statement.command)
	}
	for _, column := range columns {
		if t.Columns != nil && db.column(t.Columns, column) < 0 {
			return tsql.Errorf(207, 16, "Invalid column name '%s'.", column)
		}
	}
	if err := r.mayChange(db); err != nil {
		return err
	}
	if err := r.lock(t, IntentExclusive); err != nil {
		return err
	}
	before := t.Clone()
	if err := change(t); err != nil {
		return err
	}
	r.server.commit(db, &before, new(t.Clone()))
	return nil
}

func errDeniedOn(t *table, permission string) error {
	return tsql.Errorf(229, 14, "The %s permission was denied on the object '%s', database '%s'.", permission, t.Name, t.db.Name)
}

// countWrite counts a statement in the usage counters, and some rows against the statistics.
func (r *request) countWrite(t *table, modified int64) {
	t.Write(modified)
	t.LastWrite, t.Writes = r.server.now(), t.Writes+1
}

// grow adds rows, which partitions share evenly. A statement sorts its rows, so they
// fragment nothing unless they fall between others: then each page that gets one splits.
func (t *table) grow(rows int64) {
	scatters := slices.ContainsFunc(t.Columns, func(c estate.Column) bool { return c.Scatters })
	for i := range t.Indexes {
		index := &t.Indexes[i]
		perPage, parts := t.rowsPerPage(index), index.Parts()
		for _, part := range parts {
			pages, added, split := float64(part.Pages), float64(rows)/float64(len(parts)), 0.0
			if scatters && pages > 0 {
				split = pages * (1 - math.Exp(-added/pages))
			}
			part.Pages += int64(math.Ceil(max(added/perPage, split)))
			outOfOrder := pages*part.Fragmentation/100 + 2*split
			part.Fragmentation = min(99, 100*outOfOrder/float64(max(part.Pages, 1)))
		}
	}
	t.Rows += rows
}

// rowsPerPage goes by the table's columns, or else by what the index holds now.
func (t *table) rowsPerPage(index *estate.Index) float64 {
	const usual = 100
	switch {
	case t.Columns != nil:
		return float64(pageRoom / rowBytes(t.Columns))
	case t.Rows > 0 && index.TotalPages() > 0:
		return float64(t.Rows) / float64(index.TotalPages())
	}
	return usual
}

// readTable is a query's way to a table. It is called without the server's lock.
func (r *request) readTable(name tsql.ObjectName, hints []string) (rows int64, found bool, err error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	db, err := r.open(name.Database)
	if err != nil {
		return 0, false, err
	}
	t := db.table(name.Schema, name.Object)
	switch {
	case !t.visible():
		return 0, false, nil
	case t.Unreadable:
		return 0, true, errDeniedOn(t, "SELECT")
	}
	err = r.wait(t, r.readClaim(hints), r.lockPatience())
	return t.Rows, true, err
}

// readClaim is the lock that a read takes on its table. One that lasts ends with the transaction.
func (r *request) readClaim(hints []string) *claim {
	has := func(hint string) bool { return slices.Contains(hints, hint) }
	holds := has("HOLDLOCK") || has("REPEATABLEREAD") || has("TABLOCKX")
	c := &claim{mode: IntentShared, lasting: holds && r.transactions > 0}
	switch {
	case has("TABLOCKX"):
		c.mode = Exclusive
	case has("TABLOCK"):
		c.mode = Shared
	case has("NOLOCK"), has("READUNCOMMITTED"), r.readsUncommitted && !holds:
		c.mode = SchemaStability
	}
	return c
}

// unlockTables follows the end of a transaction.
func (r *request) unlockTables() {
	for resource := range r.server.locks {
		if _, isTable := resource.(*table); isTable {
			r.server.withdraw(resource, func(c *claim) bool { return c.session == r.session })
		}
	}
}
