package reindex

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// The usage counters live in one server's memory. They miss what was written
// on another replica or before they were reset, and what a shrink moved. These
// facts hold evidence that is stored in the database itself.
const (
	// modificationsFact holds a mark of a table's statistics, by object id.
	modificationsFact = "table-modifications"
	// fileSizeFact holds a data file's pages, by file id.
	fileSizeFact = "data-file-size"
)

// A heap has no statistic of its own, so those of its columns count.
const modificationsQuery = `SELECT s.object_id, SUM(p.modification_counter), MAX(p.last_updated)
FROM sys.stats AS s CROSS APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) AS p
WHERE %s AND p.last_updated IS NOT NULL AND p.modification_counter IS NOT NULL
 AND EXISTS (SELECT 1 FROM sys.indexes AS i WHERE i.object_id = s.object_id AND i.index_id IN (0, s.stats_id))
GROUP BY s.object_id`

const largeTable = `EXISTS (SELECT 1 FROM sys.dm_db_partition_stats AS z
 WHERE z.object_id = s.object_id AND (z.used_page_count >= %s OR z.partition_number > 1))`

// modifications is a table's row of modificationsQuery.
type modifications struct {
	table    string
	modified int64
	updated  time.Time
}

func (m *modifications) fields() []any { return []any{&m.table, &m.modified, &m.updated} }

// mark changes with each insert, delete and change of a leading key column.
func (m *modifications) mark() string { return fmt.Sprint(m.modified, m.updated.UnixMicro()) }

// rememberModifications follows a step, so that the statistics which it updated
// are not taken for a write. If it fails, the next run measures the table again.
func rememberModifications(ctx context.Context, x tasks.Execution, settings *Settings, table int32) (facts []tasks.Fact) {
	query := fmt.Sprintf(modificationsQuery, "s.object_id = @p1 AND "+fmt.Sprintf(largeTable, "@p2"))
	rows, _ := sqlserver.Query(ctx, x.Session, query, (*modifications).fields, table, settings.MinPages)
	for _, r := range rows {
		facts = append(facts, x.Fact(modificationsFact, r.table, tasks.Encode(r.mark())))
	}
	return facts
}

// forgetChanged drops the measurements of what has changed, whatever the usage counters say.
func (p *planner) forgetChanged(ctx context.Context, s *sqlserver.Session, minPages int64) error {
	shrunk, err := p.filesShrunk(ctx, s)
	if err != nil {
		return err
	}
	modified, err := p.modifiedTables(ctx, s, minPages)
	if err != nil {
		return err
	}
	for key, m := range p.measurements {
		if shrunk || modified[fmt.Sprint(m.Table)] || p.selection.IsLocked(m.Table) {
			delete(p.measurements, key)
			p.plan.Facts = append(p.plan.Facts, p.in.Fact(measuredFact, key, nil))
		}
	}
	return nil
}

func (p *planner) modifiedTables(ctx context.Context, s *sqlserver.Session, minPages int64) (map[string]bool, error) {
	before, err := tasks.Recall[string](p.in, modificationsFact)
	if err != nil {
		return nil, err
	}
	query := func(selected catalog.Filter) string {
		return fmt.Sprintf(modificationsQuery, selected("s.object_id")+" AND "+fmt.Sprintf(largeTable, fmt.Sprint(minPages)))
	}
	now, err := catalog.Query(ctx, s, p.selection, query, (*modifications).fields)
	if err != nil {
		return nil, fmt.Errorf("read the statistics: %w", err)
	}
	modified := map[string]bool{}
	for _, r := range now {
		table := r.table
		mark := r.mark()
		if mark != before[table] {
			modified[table] = before[table] != ""
			p.plan.Facts = append(p.plan.Facts, p.in.Fact(modificationsFact, table, tasks.Encode(mark)))
		}
	}
	for table := range before {
		id, _ := strconv.ParseInt(table, 10, 32)
		if p.db.Find(int32(id)) == nil {
			p.plan.Facts = append(p.plan.Facts, p.in.Fact(modificationsFact, table, nil))
		}
	}
	return modified, nil
}

func (p *planner) filesShrunk(ctx context.Context, s *sqlserver.Session) (shrunk bool, err error) {
	before, err := tasks.Recall[int64](p.in, fileSizeFact)
	if err != nil {
		return false, err
	}
	type file struct {
		id    string
		pages int64
	}
	files, err := sqlserver.Query(ctx, s, "SELECT file_id, size FROM sys.database_files WHERE type = 0", func(f *file) []any {
		return []any{&f.id, &f.pages}
	})
	if err != nil {
		return false, err
	}
	for _, f := range files {
		if f.pages != before[f.id] {
			shrunk = shrunk || f.pages < before[f.id]
			p.plan.Facts = append(p.plan.Facts, p.in.Fact(fileSizeFact, f.id, tasks.Encode(f.pages)))
		}
		delete(before, f.id)
	}
	for id := range before { // it was emptied into the others
		shrunk = true
		p.plan.Facts = append(p.plan.Facts, p.in.Fact(fileSizeFact, id, nil))
	}
	return shrunk, nil
}
