package simulator

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tds"
	"github.com/maintd/maintd/simulator/tsql"
)

var system = catalog.New[*request]()

func init() {
	statements["SELECT"] = func(c *tsql.Cursor) statement {
		mark := c.Mark()
		query := catalog.ParseSelect(c)
		st := statement{kind: Query, command: "SELECT", run: func(r *request) error {
			result, err := r.query(query)
			if err != nil || len(result.Columns) == 0 {
				return err
			}
			return r.send(result)
		}}
		if strings.Contains(strings.ToLower(c.Since(mark)), "dm_db_index_physical_stats") {
			st.kind = PhysicalStats
		}
		return st
	}
}

func (r *request) query(q *catalog.Query) (result catalog.Result, err error) {
	env := catalog.Env{
		Version: r.server.year(), Database: r.db.Name, CaseSensitive: r.db.CaseSensitive, Variables: r.variables, Table: r.readTable,
	}
	r.unlocked(func() { result, err = system.Run(r.ctx, r, q, env) })
	if err != nil && r.ctx.Err() != nil && len(tsql.All(err)) == 0 {
		err = context.Cause(r.ctx)
	}
	return result, err
}

// value evaluates an expression or a condition.
func (r *request) value(q *catalog.Query) (any, error) {
	result, err := r.query(q)
	if err != nil {
		return nil, err
	}
	return result.Rows[0][0], nil
}

// send gives the client a result set.
func (r *request) send(result catalog.Result) (err error) {
	columns := make([]tds.Column, len(result.Columns))
	for i, column := range result.Columns {
		columns[i] = tds.Column{Name: column.Name, Type: column.Type.String()}
	}
	r.rows = len(result.Rows)
	r.unlocked(func() {
		for _, row := range result.Rows {
			for i, value := range row {
				if id, ok := value.(uuid.UUID); ok {
					row[i] = id.String()
				}
			}
		}
		err = r.conn.Result(columns, result.Rows)
	})
	return err
}

// view defines a view or table function whose rows are read under the server's lock.
func view[R any](name, key string, rows func(r *request, call catalog.Call, emit func(R)) error, columns catalog.Columns[R]) {
	catalog.Define(system, catalog.View[*request, R]{Name: name, Key: key, Columns: columns,
		Rows: func(r *request, call catalog.Call, emit func(R)) error {
			r.server.mu.Lock()
			defer r.server.mu.Unlock()
			return rows(r, call, emit)
		}})
}

// databaseView is view for one that every database has of its own.
func databaseView[R any](name, key string, rows func(r *request, db *database, call catalog.Call, emit func(R)) error, columns catalog.Columns[R]) {
	view(name, key, func(r *request, call catalog.Call, emit func(R)) error {
		db, err := r.open(call.Database)
		if err == nil && strings.HasPrefix(name, "sys.dm_") && !strings.HasSuffix(name, "_properties") {
			err = r.server.needs("VIEW DATABASE STATE")
		}
		if err != nil {
			return err
		}
		return rows(r, db, call, emit)
	}, columns)
}

// tableView is databaseView for one with rows for each table that the login can see.
func tableView[R any](name string, rows func(t *table, emit func(R)), columns catalog.Columns[R]) {
	databaseView(name, "object_id", func(_ *request, db *database, call catalog.Call, emit func(R)) error {
		tables := db.tables
		if call.Keyed {
			tables = []*table{db.tableIDs[int(call.Key)]}
		}
		for _, t := range tables {
			if t.visible() {
				rows(t, emit)
			}
		}
		return nil
	}, columns)
}

// function defines a scalar function that is called under the server's lock.
func function(name, resultType string, minArgs, maxArgs int, call func(r *request, args []any) any) {
	system.Func(catalog.Func[*request]{Name: name, Type: resultType, MinArgs: minArgs, MaxArgs: maxArgs,
		Call: func(r *request, args []any) (any, error) {
			r.server.mu.Lock()
			defer r.server.mu.Unlock()
			return call(r, args), nil
		}})
}

// needs returns the error of a view that the login may not read.
func (s *Server) needs(permission string) error {
	if s.may(permission) {
		return nil
	}
	if permission == "VIEW DATABASE STATE" {
		return tsql.Errorf(262, 14, "%s permission denied in the database.", permission)
	}
	return tsql.Errorf(300, 14, "%s permission was denied on object 'server', database 'master'.", permission)
}

// inAzureMaster is true where VIEW DATABASE STATE cannot be granted.
func (r *request) inAzureMaster() bool {
	return r.server.spec.Edition == estate.AzureDatabase && r.db.id == 1
}

// needsServerState is needs for a view of the whole server.
func (r *request) needsServerState() error {
	if r.inAzureMaster() {
		return tsql.Errorf(262, 14, "VIEW DATABASE STATE permission denied in database 'master'.")
	}
	return r.server.needs("VIEW SERVER STATE")
}

// textArg and intArg read an argument, which is empty or 0 if it is NULL or missing.
func textArg(args []any, i int) (text string) {
	if i < len(args) {
		text, _ = args[i].(string)
	}
	return text
}

func intArg(args []any, i int) int {
	if i >= len(args) {
		return 0
	}
	n, _ := args[i].(int64)
	return int(n)
}

// when is value, or NULL unless known.
func when(known bool, value any) any {
	if !known {
		return nil
	}
	return value
}
