package simulator

import (
	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/tsql"
)

// partitioning names a partition function or a partition scheme.
type partitioning struct{ kind, name string }

const (
	partitionFunction = "function"
	partitionScheme   = "scheme"
)

// partitions is 0 if there is no such function or scheme.
func (db *database) partitions(kind, name string) int {
	return db.partitionings[partitioning{kind, db.Fold(name)}]
}

func (r *request) addPartitioning(kind, name string, partitions int) error {
	db := r.db
	if err := r.mayCreate(db); err != nil {
		return err
	}
	if db.partitions(kind, name) > 0 {
		return errObjectExists(name)
	}
	if db.partitionings == nil {
		db.partitionings = map[partitioning]int{}
	}
	db.partitionings[partitioning{kind, db.Fold(name)}] = partitions
	return nil
}

func parseCreatePartitionFunction(c *tsql.Cursor) statement {
	c.Expect("CREATE", "PARTITION", "FUNCTION")
	name := c.Name()
	c.Expect("(")
	catalog.ParseType(c)
	c.Expect(")", "AS", "RANGE")
	if !c.At("FOR") {
		c.OneOf("LEFT", "RIGHT")
	}
	c.Expect("FOR", "VALUES")
	boundaries := parseValues(c)
	return statement{command: "CREATE PARTITION FUNCTION", run: func(r *request) error {
		return r.addPartitioning(partitionFunction, name, len(boundaries)+1)
	}}
}

func parseCreatePartitionScheme(c *tsql.Cursor) statement {
	c.Expect("CREATE", "PARTITION", "SCHEME")
	name := c.Name()
	c.Expect("AS", "PARTITION")
	function := c.Name()
	if !c.Accept("ALL", "TO", "(") || c.Name() != "PRIMARY" {
		c.Fail(tsql.Unsupported("a partition scheme other than ALL TO ([PRIMARY])"))
	}
	c.Expect(")")
	return statement{command: "CREATE PARTITION SCHEME", run: func(r *request) error {
		partitions := r.db.partitions(partitionFunction, function)
		if partitions == 0 {
			return tsql.Errorf(208, 16, "Invalid object name '%s'.", function)
		}
		return r.addPartitioning(partitionScheme, name, partitions)
	}}
}
