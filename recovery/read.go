package recovery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/maintd/maintd/state"
)

// selection chooses rows, as b, of the databases d. CROSS JOIN keeps SQLite from reading the backups first.
type selection struct{ tables, condition string }

const databasesFirst = " FROM backup_databases AS d CROSS JOIN "

var (
	allRows      = selection{tables: databasesFirst + "backups AS b ON b.db = d.id"}
	keptRows     = selection{allRows.tables, " AND NOT b.gone"}
	taggedRow    = selection{allRows.tables, " AND NOT b.gone AND b.tag = ?3"}
	unusableRows = selection{databasesFirst + "backups AS b INDEXED BY backups_unusable ON b.db = d.id", " AND b.unusable <> ''"}
	latestRows   = selection{tables: databasesFirst + "latest_backups AS l ON l.db = d.id CROSS JOIN backups AS b USING (db, tag)"}
	attemptRows  = selection{tables: databasesFirst + "backup_attempts AS b ON b.db = d.id"}
)

func readRecords(from state.Source, chosen selection, of Key, more ...any) ([]Record, error) {
	where, args := of.where()
	query := "SELECT " + rowColumns + chosen.tables + where + chosen.condition
	rows, err := state.Query(from, query, (*row).fields, append(args, more...)...)
	if err != nil {
		return nil, err
	}
	records, err := addSeries(from, rows)
	slices.SortFunc(records, byAge)
	return records, err
}

func readAttempts(from state.Source, of Key) ([]Attempt, error) {
	type attemptRow struct {
		row
		attempt Attempt
	}
	var rows []row
	var attempts []Attempt
	where, args := of.where()
	query := "SELECT " + rowColumns + ", " + attemptColumns + attemptRows.tables + where + " ORDER BY recorded"
	fields := func(a *attemptRow) []any { return append(a.fields(), attemptFields(&a.attempt)...) }
	err := state.Each(from, query, fields, func(a attemptRow) {
		rows = append(rows, a.row)
		attempts = append(attempts, a.attempt)
	}, args...)
	if err != nil {
		return nil, err
	}
	records, err := addSeries(from, rows)
	if err != nil {
		return nil, err
	}
	for i := range attempts {
		attempts[i].Record = records[i]
	}
	return attempts, nil
}

// addSeries makes records of rows. It decodes each series once.
func addSeries(from state.Source, rows []row) ([]Record, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	type seriesRow struct {
		id int64
		series
	}
	byID := map[int64]*series{}
	for i := range rows {
		byID[rows[i].series] = nil
	}
	const query = "SELECT s.id, d.instance, d.name, " + seriesColumns + `
FROM backup_series AS s JOIN backup_databases AS d ON d.id = s.db WHERE s.id IN (SELECT value FROM json_each(?))`
	ids := list[int64](slices.Collect(maps.Keys(byID)))
	fields := func(s *seriesRow) []any {
		return append([]any{&s.id, &s.shared.Instance, &s.shared.Database}, s.fields()...)
	}
	err := state.Each(from, query, fields, func(s seriesRow) { byID[s.id] = &s.series }, ids)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(rows))
	for i := range rows {
		s := byID[rows[i].series]
		if s == nil {
			return nil, fmt.Errorf("the catalog lacks the series of backup %s", rows[i].own.Tag)
		}
		records[i] = join(s, &rows[i])
	}
	return records, nil
}

func byAge(a, b Record) int { return cmp.Or(a.Recorded.Compare(b.Recorded), cmp.Compare(a.Tag, b.Tag)) }
