package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// TableLocked is the reason for leaving a table to the next run.
const TableLocked = "another session has locked the table's schema, as an offline rebuild or a load does"

const (
	// runsInQuery bounds a query's parameters.
	runsInQuery = 32
	// searchTimeout is how long a query waits once some table is known to be locked.
	searchTimeout = 250 * time.Millisecond
)

// Selection is the tables that a job covers. It serves the views that wait for
// each table's schema lock, even at READ UNCOMMITTED.
type Selection struct {
	// Tables is in order of id.
	Tables []*Table
	// Locked lists those that a query has found locked. Later ones leave them out.
	Locked []*Table

	// runs are lists of selected tables that have no other between them.
	runs [][]*Table
}

// Select picks the tables that pass a test.
func (d *Database) Select(selects func(*Table) bool) *Selection {
	s := &Selection{}
	inRun := false
	for i := range d.Tables {
		table := &d.Tables[i]
		if !selects(table) {
			inRun = inRun && table.View && len(table.Partitions) == 0 // a plain view has nothing to read
			continue
		}
		if !inRun {
			s.runs = append(s.runs, nil)
		}
		inRun = true
		s.Tables = append(s.Tables, table)
		s.runs[len(s.runs)-1] = append(s.runs[len(s.runs)-1], table)
	}
	return s
}

// IsLocked reports whether the table with this id is among Locked.
func (s *Selection) IsLocked(table int32) bool {
	return slices.ContainsFunc(s.Locked, func(t *Table) bool { return t.ID == table })
}

// Filter writes the condition that a column holds the id of a table that is to be read.
type Filter func(column string) string

// Query reads the rows of the selected tables that are not locked. It waits for
// a lock once. Then it reads ever smaller parts, until it has found the locked tables.
func Query[Row any](ctx context.Context, s *sqlserver.Session, selection *Selection,
	text func(Filter) string, fields func(*Row) []any) ([]Row, error) {
	var all []Row
	var readable [][]*Table
	searching := len(selection.Locked) > 0
	for parts := slices.Collect(slices.Chunk(selection.runs, runsInQuery)); len(parts) > 0; parts = parts[1:] {
		if searching {
			if err := s.SetLockTimeout(ctx, searchTimeout); err != nil {
				return nil, err
			}
		}
		runs := parts[0]
		filter, args := filterFor(runs)
		rows, err := sqlserver.Query(ctx, s, text(filter), fields, args...)
		switch {
		case err == nil:
			all = append(all, rows...)
			readable = append(readable, runs...)
		case !sqlserver.Has(err, sqlserver.LockTimedOut):
			return nil, err
		case len(runs) == 1 && len(runs[0]) == 1:
			selection.Locked = append(selection.Locked, runs[0][0])
		default:
			parts = append(parts, halves(runs)...)
		}
		searching = searching || err != nil
	}
	selection.runs = readable
	if searching {
		return all, s.SetLockTimeout(ctx, sqlserver.LockTimeout)
	}
	return all, nil
}

func halves(runs [][]*Table) [][][]*Table {
	if len(runs) > 1 {
		return [][][]*Table{runs[:len(runs)/2], runs[len(runs)/2:]}
	}
	run := runs[0]
	return [][][]*Table{{run[:len(run)/2]}, {run[len(run)/2:]}}
}

// filterFor has only two texts, for one run and for several, so that the server keeps their plans.
func filterFor(runs [][]*Table) (filter Filter, args []any) {
	ranges := 1
	if len(runs) > 1 {
		ranges = runsInQuery
	}
	for i := range ranges {
		run := runs[min(i, len(runs)-1)]
		args = append(args, run[0].ID, run[len(run)-1].ID)
	}
	return func(column string) string {
		tests := make([]string, ranges)
		for i := range tests {
			tests[i] = fmt.Sprintf("%s BETWEEN @p%d AND @p%d", column, 2*i+1, 2*i+2)
		}
		return "(" + strings.Join(tests, " OR ") + ")"
	}, args
}
