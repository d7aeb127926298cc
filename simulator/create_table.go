package simulator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// tableDefinition is a CREATE TABLE. Its constraints stand with their columns.
type tableDefinition struct {
	name    tsql.ObjectName
	columns []estate.Column
	// keyed is set if it has a primary key, which is clustered.
	keyed   bool
	keyName string

	scheme, partitionedBy string
}

func parseCreateTable(c *tsql.Cursor) statement {
	c.Expect("CREATE", "TABLE")
	d := &tableDefinition{name: c.ObjectName()}
	c.Expect("(")
	c.List(func() { d.parseColumn(c) })
	c.Expect(")")
	if c.Accept("ON") {
		d.scheme = c.Name()
		if !c.Accept("(") {
			c.Fail(tsql.Unsupported("CREATE TABLE on a filegroup"))
		}
		d.partitionedBy = c.Name()
		c.Expect(")")
	}
	return statement{command: "CREATE TABLE", run: d.run}
}

func (d *tableDefinition) parseColumn(c *tsql.Cursor) {
	if !c.Peek().IsName() {
		c.Fail(tsql.Unsupported("a constraint apart from its column"))
	}
	name, of := c.Name(), catalog.ParseType(c)
	var notNull, filled, key, sequential bool
	for !c.Done() && !c.At(",") && !c.At(")") {
		constraint := ""
		if c.Accept("CONSTRAINT") {
			constraint = c.Name()
		}
		switch {
		case c.Accept("NULL"):
		case c.Accept("NOT", "NULL"):
			notNull = true
		case c.Accept("IDENTITY"):
			filled = true
		case c.Accept("DEFAULT"):
			filled, sequential = true, c.At("NEWSEQUENTIALID")
			catalog.ParseExpression(c)
		case c.Accept("PRIMARY", "KEY"):
			if d.keyed {
				c.Fail(tsql.Errorf(8110, 16, "Cannot add multiple PRIMARY KEY constraints to table '%s'.", d.name))
			}
			c.Accept("CLUSTERED")
			key, d.keyed, d.keyName = true, true, constraint
		default:
			c.Fail(tsql.Unsupported("%s in a column's definition", c.Peek().Text))
		}
	}
	d.columns = append(d.columns, estate.Column{
		Name: name, Bytes: storedBytes(of), Required: (notNull || key) && !filled, Scatters: key && of.Kind == catalog.GUID && !sequential,
	})
}

// storedBytes takes a value of varying length to be half as long as it may be.
func storedBytes(of catalog.Type) int {
	const pointer = 24 // to a value that is kept outside its row
	switch {
	case of.Size == catalog.Max:
		return pointer
	case of.Kind == catalog.Char, of.Kind == catalog.Binary, of.Kind == catalog.NVarChar:
		return of.Size
	case of.Kind == catalog.NChar:
		return 2 * of.Size
	case of.Kind == catalog.VarChar, of.Kind == catalog.VarBinary:
		return of.Size / 2
	case of.Kind == catalog.GUID:
		return 16
	case of.Kind <= catalog.Int:
		return 4
	}
	return 8
}

func (db *database) column(columns []estate.Column, name string) int {
	return slices.IndexFunc(columns, func(c estate.Column) bool { return db.Fold(c.Name) == db.Fold(name) })
}

// mayCreate refuses a new object in a database.
func (r *request) mayCreate(db *database) error {
	if db.Access != "" {
		return tsql.Errorf(262, 14, "%s permission denied in database '%s'.", r.statement.command, db.Name)
	}
	return r.mayChange(db)
}

// mayChange refuses a change inside a transaction too, since ROLLBACK would not undo it.
func (r *request) mayChange(db *database) error {
	if r.transactions > 0 {
		return tsql.Unsupported("%s inside a transaction", r.statement.command)
	}
	return r.server.writable(db)
}

func (d *tableDefinition) run(r *request) error {
	db, err := r.open(d.name.Database)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.mayCreate(db), d.check(db)); err != nil {
		return err
	}
	index := estate.Index{Kind: estate.Heap}
	if d.keyed {
		index.Kind, index.Name = estate.Clustered, cmp.Or(d.keyName, fmt.Sprintf("PK__%.8s__%016X", d.name.Object, db.lastTable))
	}
	if d.scheme != "" {
		index.Partitions = make([]estate.Storage, db.partitions(partitionScheme, d.scheme))
	}
	db.addTable(estate.Table{Schema: d.name.Schema, Name: d.name.Object, Columns: d.columns, Indexes: []estate.Index{index}})
	r.server.commit(db, nil, new(db.table(d.name.Schema, d.name.Object).Clone()))
	return nil
}

// rowOverhead is a row's header and its slot. pageRoom is what a page has for rows.
const (
	rowOverhead = 9
	pageRoom    = 8096
)

func rowBytes(columns []estate.Column) int {
	bytes := rowOverhead
	for _, c := range columns {
		bytes += c.Bytes
	}
	return bytes
}

func (d *tableDefinition) check(db *database) error {
	for i, c := range d.columns {
		if db.column(d.columns, c.Name) != i {
			return tsql.Errorf(2705, 16, "Column name '%s' in table '%s' is specified more than once.", c.Name, d.name)
		}
	}
	schema := cmp.Or(d.name.Schema, "dbo")
	switch {
	case !slices.Contains(db.schemas, schema):
		return tsql.Errorf(2760, 16, "The specified schema name \"%s\" either does not exist or you do not have permission to use it.", schema)
	case db.table(schema, d.name.Object) != nil:
		return errObjectExists(d.name.Object)
	case rowBytes(d.columns) > pageRoom:
		return tsql.Errorf(1701, 16, "Creating table '%s' failed because the minimum row size would exceed 8060 bytes.", d.name.Object)
	case d.scheme == "":
	case db.partitions(partitionScheme, d.scheme) == 0:
		return tsql.Errorf(1921, 16, "Invalid partition scheme '%s' specified.", d.scheme)
	case db.column(d.columns, d.partitionedBy) < 0:
		return tsql.Errorf(1911, 16, "Column name '%s' does not exist in the target table or view.", d.partitionedBy)
	}
	return nil
}

func errObjectExists(name string) error {
	return tsql.Errorf(2714, 16, "There is already an object named '%s' in the database.", name)
}
