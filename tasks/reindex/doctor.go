package reindex

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// Permissions lists what the login needs.
func (t *Task) Permissions(_ sqlserver.Server, db tasks.Database) []tasks.Permission {
	return catalog.ToMaintain(db)
}

// Paused is a resumable index operation that waits to be resumed.
type Paused struct {
	// Index and Table are quoted.
	Index, Table string
	Percent      float64
	// Job is empty for someone else's.
	Job string
}

const tableNameQuery = `SELECT s.name, o.name FROM sys.objects AS o JOIN sys.schemas AS s ON s.schema_id = o.schema_id ` +
	`WHERE o.object_id = @p1`

// ListPaused lists those of the input's database.
func ListPaused(ctx context.Context, in tasks.Input) (paused []Paused, err error) {
	s, err := in.Pool.Catalog(ctx, in.Database.Name)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	operations, err := readOperations(ctx, s, in, 0)
	for _, op := range operations {
		if !op.paused {
			continue
		}
		var schema, table string
		_, err := sqlserver.Query(ctx, s, tableNameQuery, func(*struct{}) []any { return []any{&schema, &table} }, op.table)
		if err != nil {
			return nil, err
		}
		p := Paused{Index: sqlserver.Name(op.name), Table: sqlserver.Name(in.Database.Name, schema, table), Percent: op.percent}
		if op.ours != nil {
			p.Job = op.ours.Job
		}
		paused = append(paused, p)
	}
	return paused, err
}
