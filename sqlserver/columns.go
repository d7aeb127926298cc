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

// QueryNamed is Query for a statement whose columns differ between versions,
// such as RESTORE HEADERONLY. fields says by name where the wanted columns of a
// row go. A NULL leaves its field alone, and a uniqueidentifier goes to a
// string, in upper case as CAST gives it.
func QueryNamed[Row any](ctx context.Context, s *Session, text string, fields func(*Row) map[string]any) (all []Row, err error) {
	refused := false
	err = s.exchange(ctx, s.pool.brief(), func() error {
		rows, err := s.conn.QueryContext(ctx, text)
		if err != nil {
			refused = true
			return s.explain(ctx, err)
		}
		defer rows.Close()
		for rows.Next() {
			var row Row
			if err := scanNamed(rows, fields(&row)); err != nil && ctx.Err() != nil {
				return s.explain(ctx, err)
			} else if err != nil {
				return fmt.Errorf("read the server's answer: %w", err)
			}
			all = append(all, row)
		}
		return s.explain(ctx, errors.Join(rows.Err(), rows.Close()))
	})
	if refused && !s.lost {
		_ = s.ping() // as in query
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
	values, targets := make([]any, len(columns)), make([]any, len(columns))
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
