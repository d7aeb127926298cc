package catalog

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"modernc.org/sqlite"
)

// engine is an in-memory SQLite connection that runs one program at a time. It
// holds no data, so the servers of a process share the same few. It is used
// without database/sql, whose goroutines would tie it to one synctest bubble.
type engine struct {
	conn       driver.Conn
	statements map[string]driver.Stmt
	tables     int
	program    *program
}

// maxStatements bounds an engine's cache of prepared statements.
const maxStatements = 256

// idle holds the engines not in use. There are never more than the most
// queries that have run at once.
var idle struct {
	sync.Mutex
	engines []*engine
}

func execute(p *program, sql string) ([][]any, error) {
	e, err := takeEngine()
	if err != nil {
		return nil, err
	}
	e.program = p
	rows, err := e.query(sql)
	e.program = nil
	idle.Lock()
	idle.engines = append(idle.engines, e)
	idle.Unlock()
	if p.err != nil {
		// SQLite passes on only the text of a callback's error.
		return nil, p.err
	}
	return rows, err
}

func takeEngine() (*engine, error) {
	idle.Lock()
	defer idle.Unlock()
	if last := len(idle.engines) - 1; last >= 0 {
		e := idle.engines[last]
		idle.engines = idle.engines[:last]
		return e, nil
	}
	e := &engine{statements: map[string]driver.Stmt{}}
	var d sqlite.Driver
	d.MustRegisterDeterministicScalarFunction("go", -1, e.callHelper)
	d.MustRegisterCollationUtf8("folded", func(a, b string) int { return strings.Compare(fold(a), fold(b)) })
	err := d.RegisterModule("scan", scanModule{e})
	if err == nil {
		e.conn, err = d.Open(":memory:?_pragma=temp_store(memory)")
	}
	return e, err
}

func (e *engine) callHelper(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	result, err := e.program.helpers[args[0].(int64)](args[1:])
	if err != nil {
		e.program.fail(err)
	}
	return result, err
}

func (e *engine) query(sql string) ([][]any, error) {
	statement, err := e.prepare(sql)
	if err != nil {
		return nil, fmt.Errorf("preparing %s: %w", sql, err)
	}
	rows, err := statement.(driver.StmtQueryContext).QueryContext(context.Background(), e.program.params)
	if err != nil {
		return nil, fmt.Errorf("running %s: %w", sql, err)
	}
	defer rows.Close()
	var all [][]any
	for cells := make([]driver.Value, len(rows.Columns())); ; {
		if err := rows.Next(cells); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", sql, err)
		}
		row := make([]any, len(cells))
		for i, cell := range cells {
			row[i] = cell
		}
		all = append(all, row)
	}
}

func (e *engine) prepare(sql string) (driver.Stmt, error) {
	if statement := e.statements[sql]; statement != nil {
		return statement, nil
	}
	if len(e.statements) == maxStatements {
		for _, statement := range e.statements {
			statement.Close()
		}
		clear(e.statements)
	}
	for ; e.tables < len(e.program.scans); e.tables++ {
		create := fmt.Sprintf("CREATE VIRTUAL TABLE s%d USING scan(%[1]d)", e.tables)
		if _, err := e.conn.(driver.ExecerContext).ExecContext(context.Background(), create, nil); err != nil {
			return nil, err
		}
	}
	statement, err := e.conn.Prepare(sql)
	if err == nil {
		e.statements[sql] = statement
	}
	return statement, err
}
