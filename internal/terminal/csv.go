package terminal

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/maintd/maintd/value"
)

// CSV writes CSV in which a spreadsheet finds no formula, and a terminal no escape code.
type CSV struct{ w *csv.Writer }

// NewCSV starts with the header.
func NewCSV(w io.Writer, header ...string) CSV {
	rows := CSV{csv.NewWriter(w)}
	_ = rows.w.Write(header) // Flush reports it
	return rows
}

// Add appends a row.
func (r CSV) Add(cells ...any) {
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
			record[i] = value.Plain(OneLine(fmt.Sprint(cell)))
			if strings.IndexAny(strings.TrimSpace(record[i]), "=+-@") == 0 {
				record[i] = "'" + record[i]
			}
		}
	}
	_ = r.w.Write(record)
}

// Flush writes what is buffered, and returns the first error of any row.
func (r CSV) Flush() error {
	r.w.Flush()
	return r.w.Error()
}
