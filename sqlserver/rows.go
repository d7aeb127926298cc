package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	driver "github.com/microsoft/go-mssqldb"
)

// Query reads all rows of a SELECT. fields lists where each column of a row goes.
// Arguments are @p1, @p2 and so on. It must be one statement: the driver stops
// reading at an error, and hangs in the next request if much was left.
func Query[Row any](ctx context.Context, s *Session, text string, fields func(*Row) []any, args ...any) ([]Row, error) {
	return query(ctx, s, s.pool.brief(), text, fields, args...)
}

// Column is Query for a SELECT of one column.
func Column[T any](ctx context.Context, s *Session, text string, args ...any) ([]T, error) {
	return Query(ctx, s, text, onlyColumn[T], args...)
}

func onlyColumn[T any](value *T) []any { return []any{value} }

// Scan is Query for a SELECT that may take hours.
func Scan[Row any](ctx context.Context, s *Session, text string, fields func(*Row) []any, args ...any) ([]Row, error) {
	defer s.beginWork()()
	return query(ctx, s, lengthy, text, fields, args...)
}

// QueryNamed is Query for a statement whose columns differ between versions,
// such as RESTORE HEADERONLY. fields says by name where the wanted columns of a
// row go. A NULL leaves its field alone, and a uniqueidentifier goes to a
// string, in upper case as CAST gives it.
func QueryNamed[Row any](ctx context.Context, s *Session, text string, fields func(*Row) map[string]any) ([]Row, error) {
	scan := func(rows *sql.Rows, row *Row) error { return scanNamed(rows, fields(row)) }
	return readRows(ctx, s, s.pool.brief(), text, scan)
}

// Row reads the first row of a SELECT into fields, or returns sql.ErrNoRows.
func (s *Session) Row(ctx context.Context, query string, fields ...any) error {
	rows, err := Query(ctx, s, query, func(*struct{}) []any { return fields })
	if err == nil && len(rows) == 0 {
		return sql.ErrNoRows
	}
	return err
}

func query[Row any](ctx context.Context, s *Session, limits timeLimits, text string, fields func(*Row) []any, args ...any) ([]Row, error) {
	scan := func(rows *sql.Rows, row *Row) error { return rows.Scan(fields(row)...) }
	return readRows(ctx, s, limits, text, scan, args...)
}

// scanner copies the current row of an answer.
type scanner[Row any] func(*sql.Rows, *Row) error

func readRows[Row any](ctx context.Context, s *Session, limits timeLimits, text string, scan scanner[Row], args ...any) ([]Row, error) {
	var all []Row
	refused := false
	err := s.exchange(ctx, limits, func() error {
		rows, err := s.conn.QueryContext(ctx, text, args...)
		if err != nil {
			refused = true
			return s.explain(ctx, err)
		}
		defer rows.Close()
		for rows.Next() {
			all = append(all, *new(Row))
			err := scan(rows, &all[len(all)-1])
			if err != nil && ctx.Err() != nil {
				return s.explain(ctx, err)
			}
			if err != nil {
				return fmt.Errorf("read the server's answer: %w", err)
			}
		}
		return s.explain(ctx, errors.Join(rows.Err(), rows.Close()))
	})
	if refused && !s.lost {
		// The driver is still reading the reply, into a buffer that Close would
		// hand to another connection. The next request waits for it.
		_ = s.ping()
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

func scanNamed(rows *sql.Rows, fields map[string]any) error {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values := make([]any, len(columns))
	targets := make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	if err := rows.Scan(targets...); err != nil {
		return err
	}
	for name, field := range fields {
		i := slices.IndexFunc(columns, func(c *sql.ColumnType) bool { return strings.EqualFold(c.Name(), name) })
		text, isText := field.(*string)
		switch {
		case i < 0:
			return fmt.Errorf("it has no column %s", name)
		case values[i] == nil:
		case isText && columns[i].DatabaseTypeName() == "UNIQUEIDENTIFIER":
			var id driver.UniqueIdentifier
			if err := id.Scan(values[i]); err != nil {
				return err
			}
			*text = id.String()
		default:
			targets[i] = field
		}
	}
	return rows.Scan(targets...)
}
