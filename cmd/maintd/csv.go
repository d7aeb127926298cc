package main

import (
	"encoding/csv"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/value"
)

// csvRows writes CSV in which a spreadsheet finds no formula, and a terminal no escape code.
type csvRows struct{ w *csv.Writer }

func (a *app) newCSV(header ...string) csvRows {
	rows := csvRows{csv.NewWriter(a.out)}
	_ = rows.w.Write(header) // flush reports it
	return rows
}

func (r csvRows) add(cells ...any) {
	record := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case time.Time:
			if !cell.IsZero() {
				record[i] = cell.Format("2006-01-02T15:04:05.000Z07:00")
			}
		case float64:
			record[i] = fmt.Sprintf("%.3f", cell)
		default:
			record[i] = value.Plain(terminal.OneLine(fmt.Sprint(cell)))
			if strings.IndexAny(strings.TrimSpace(record[i]), "=+-@") == 0 {
				record[i] = "'" + record[i]
			}
		}
	}
	_ = r.w.Write(record)
}

func (r csvRows) flush() error {
	r.w.Flush()
	return r.w.Error()
}
