package catalog

import (
	"fmt"
	"strconv"
	"strings"

	"modernc.org/sqlite/vtab"
)

// Every virtual table has the same shape: hidden columns for a function's
// arguments, then as many plain ones as the widest view has.
const (
	maxArguments = 5
	maxColumns   = 80
)

// scanModule makes the virtual table sN stand for scan N of whichever program runs.
type scanModule struct{ engine *engine }

func (m scanModule) Create(ctx vtab.Context, args []string) (vtab.Table, error) {
	return m.Connect(ctx, args)
}

func (m scanModule) Connect(ctx vtab.Context, args []string) (vtab.Table, error) {
	number, err := strconv.Atoi(args[len(args)-1])
	if err != nil {
		return nil, err
	}
	var columns []string
	for i := range maxArguments {
		columns = append(columns, fmt.Sprintf("a%d HIDDEN", i))
	}
	for i := range maxColumns {
		columns = append(columns, fmt.Sprintf("c%d", i))
	}
	return scanTable{m.engine, number}, ctx.Declare("CREATE TABLE x(" + strings.Join(columns, ", ") + ")")
}

type scanTable struct {
	engine *engine
	number int
}

// BestIndex asks for the arguments, then for the value of each column that must
// equal something. The plan is the count of the former and a byte for each of
// the latter. SQLite checks those columns again, under the right collation.
func (scanTable) BestIndex(info *vtab.IndexInfo) error {
	info.EstimatedRows, info.EstimatedCost = 1e5, 1e5
	for i := range info.Constraints {
		if c := &info.Constraints[i]; c.Op == vtab.OpEQ && c.Column < maxArguments {
			if !c.Usable {
				info.EstimatedCost = 1e50
				return nil
			}
			info.IdxNum++
		}
	}
	for i := range info.Constraints {
		switch c := &info.Constraints[i]; {
		case c.Op != vtab.OpEQ || !c.Usable:
			continue
		case c.Column < maxArguments:
			c.ArgIndex, c.Omit = c.Column, true
		default:
			c.ArgIndex = int(info.IdxNum) + len(info.IdxStr)
			info.IdxStr += string(rune(c.Column))
		}
		info.EstimatedRows = max(1, info.EstimatedRows/10)
		info.EstimatedCost /= 100
	}
	return nil
}

func (t scanTable) Open() (vtab.Cursor, error) {
	return &scanCursor{scan: t.engine.program.scans[t.number]}, nil
}

func (scanTable) Disconnect() error { return nil }
func (scanTable) Destroy() error    { return nil }

type scanCursor struct {
	scan *scan
	rows []row
}

func (c *scanCursor) Filter(arguments int, plan string, values []vtab.Value) (err error) {
	columns := make([]int, len(plan))
	for i := range columns {
		columns[i] = int(plan[i]) - maxArguments
	}
	if c.rows, err = c.scan.find(values[:arguments], columns, values[arguments:]); err != nil {
		c.scan.program.fail(err)
	}
	return err
}

func (c *scanCursor) Next() error {
	c.rows = c.rows[1:]
	return nil
}

func (c *scanCursor) Eof() bool { return len(c.rows) == 0 }

func (c *scanCursor) Column(column int) (vtab.Value, error) {
	if column < maxArguments {
		return nil, nil
	}
	return c.rows[0][column-maxArguments], nil
}

// Rowid is asked for only to merge the look-ups of an OR, which the translation rules out.
func (c *scanCursor) Rowid() (int64, error) { return 0, fmt.Errorf("%s has no row ids", c.scan.name) }

func (c *scanCursor) Close() error { return nil }
