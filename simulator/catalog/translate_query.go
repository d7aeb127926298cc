package catalog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// query translates a whole statement.
func (p *program) query(q *Query) (string, []value) {
	for _, it := range q.items {
		if (it.target == "") != (q.items[0].target == "") {
			p.fail(tsql.Errorf(141, 15, "A SELECT statement that assigns a value to a variable must not be combined with data-retrieval operations."))
		}
		if _, ok := p.env.Variables[strings.ToLower(it.target)]; !ok && it.target != "" {
			p.fail(undeclared(it.target))
		}
	}
	return p.selection(q, nil)
}

// selection translates a SELECT whose columns are used; they are named o0, o1, ...
func (p *program) selection(q *Query, outer *scope) (string, []value) {
	if q.items == nil {
		p.fail(tsql.Unsupported("SELECT * outside EXISTS"))
	}
	return p.anySelection(q, outer)
}

func (p *program) anySelection(q *Query, outer *scope) (string, []value) {
	s := &scope{program: p, outer: outer}
	tail := s.from(q.from)
	if q.where != nil {
		tail += " WHERE " + s.condition(q.where)
	}
	tail += s.groupBy(q.groupBy)

	s.loose, s.mayAggregate = nil, true
	head, outputs := s.items(q)
	if q.having != nil {
		s.aggregated = true
		tail += " HAVING " + s.condition(q.having)
	}
	tail += s.orderBy(q, outputs)
	if s.aggregated && len(s.loose) > 0 {
		p.fail(tsql.Errorf(8120, 16, "Column '%s' is invalid because it is not contained in either an aggregate function or the GROUP BY clause.", s.loose[0]))
	}
	if q.top != nil {
		tail += " LIMIT " + p.cast((&scope{program: p}).value(q.top), bigIntType).sql
	}
	return head + tail, outputs
}

func (s *scope) items(q *Query) (string, []value) {
	if q.items == nil {
		return "SELECT 1", nil
	}
	outputs := make([]value, len(q.items))
	columns := make([]string, len(q.items))
	for i, it := range q.items {
		outputs[i] = s.value(it.value)
		if outputs[i].name = it.alias; it.alias == "" && it.value.op == opColumn {
			outputs[i].name = it.value.text
		}
		columns[i] = outputs[i].collated() + " AS o" + strconv.Itoa(i)
	}
	if q.distinct {
		return "SELECT DISTINCT " + strings.Join(columns, ", "), outputs
	}
	return "SELECT " + strings.Join(columns, ", "), outputs
}

func (s *scope) groupBy(keys []*node) string {
	if keys == nil {
		return ""
	}
	var values []value
	for _, key := range keys {
		s.loose = nil
		values = append(values, s.value(key))
		if s.loose == nil {
			s.fail(tsql.Errorf(164, 15, "Each GROUP BY expression must contain at least one column that is not an outer reference."))
		}
	}
	for _, v := range values {
		s.groups = append(s.groups, v.sql)
	}
	s.aggregated = true
	return " GROUP BY " + joinSQL(values, value.collated)
}

func (s *scope) orderBy(q *Query, outputs []value) string {
	if q.orderBy == nil {
		return ""
	}
	keys := make([]string, len(q.orderBy))
	for i, key := range q.orderBy {
		if keys[i] = s.orderKey(key.value, outputs, q.distinct); key.descending {
			keys[i] += " DESC"
		}
	}
	return " ORDER BY " + strings.Join(keys, ", ")
}

// orderKey prefers a position or a name in the select list to a source's column.
func (s *scope) orderKey(key *node, outputs []value, distinct bool) string {
	if position, err := strconv.Atoi(key.literal.Text); err == nil {
		if position < 1 || position > len(outputs) {
			s.fail(tsql.Errorf(108, 16, "The ORDER BY position number %d is out of range of the number of items in the select list.", position))
		}
		return key.literal.Text
	}
	if key.op == opColumn && key.qualifier == "" {
		named := func(out value) bool { return s.same(out.name, key.text) }
		if i := slices.IndexFunc(outputs, named); i >= 0 {
			if slices.ContainsFunc(outputs[i+1:], named) {
				s.fail(ambiguous(key.text))
			}
			return strconv.Itoa(i + 1)
		}
	}
	v := s.value(key)
	if distinct && !slices.ContainsFunc(outputs, func(out value) bool { return out.sql == v.sql }) {
		s.fail(tsql.Errorf(145, 15, "ORDER BY items must appear in the select list if SELECT DISTINCT is specified."))
	}
	return v.collated()
}

// from joins in the order written, which SQLite keeps for a CROSS JOIN, so that
// a table function is called only for rows that have passed the conditions.
func (s *scope) from(sources []source) string {
	sql := ""
	for i, src := range sources {
		switch {
		case i == 0:
			sql += " FROM "
		case src.outer:
			sql += " LEFT JOIN "
		default:
			sql += " CROSS JOIN "
		}
		if slices.ContainsFunc(s.tables, func(t table) bool { return s.same(t.alias, src.alias) }) {
			s.fail(tsql.Errorf(1011, 16, "The correlation name '%s' is specified multiple times in a FROM clause.", src.alias))
		}
		if src.derived != nil {
			sql += s.derivedTable(src)
		} else {
			sql += s.namedTable(src)
		}
		if src.on != nil {
			sql += " ON " + s.condition(src.on)
		}
	}
	return sql
}

func (s *scope) derivedTable(src source) string {
	sql, outputs := s.selection(src.derived, s.outer)
	s.derived++
	name := "d" + strconv.Itoa(s.derived)
	named := func(column string) int {
		return slices.IndexFunc(outputs, func(out value) bool { return s.same(out.name, column) })
	}
	for i, out := range outputs {
		if out.name == "" {
			s.fail(tsql.Errorf(8155, 16, "No column name was specified for column %d of '%s'.", i+1, src.alias))
		} else if named(out.name) != i {
			s.fail(tsql.Errorf(8156, 16, "The column '%s' was specified multiple times for '%s'.", out.name, src.alias))
		}
	}
	s.tables = append(s.tables, table{src.alias, func(column string) (value, bool) {
		i := named(column)
		if i < 0 {
			return null, false
		}
		return value{sql: fmt.Sprintf("%s.o%d", name, i), typ: outputs[i].typ, exact: outputs[i].exact}, true
	}})
	return "(" + sql + ") AS " + name
}

// maxTableRows keeps a query short: SQLite counts a table's rows out one by one.
const maxTableRows = 1_000_000

// namedTable is a user's table or else a view. A table has its rows, but no value in them.
func (s *scope) namedTable(src source) string {
	if s.err != nil || s.env.Table == nil || src.called || strings.EqualFold(src.name.Schema, "sys") {
		return s.viewTable(src)
	}
	rows, found, err := s.env.Table(src.name, src.hints)
	switch {
	case err != nil:
		return s.fail(err).sql
	case !found:
		return s.viewTable(src)
	case rows > maxTableRows:
		return s.fail(tsql.Unsupported("reading a table of more than %d rows", maxTableRows)).sql
	}
	s.tables = append(s.tables, table{src.alias, func(string) (value, bool) {
		return s.fail(tsql.Unsupported("reading the values in a table")), true
	}})
	count := s.bind(fmt.Sprint("rows", rows), rows, bigIntType).sql
	return "(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r LIMIT " + count + ") SELECT n FROM r)"
}

func (s *scope) viewTable(src source) string {
	if slices.ContainsFunc(src.hints, func(hint string) bool { return hint != "NOLOCK" && hint != "READUNCOMMITTED" }) {
		s.fail(tsql.Unsupported("locking a catalog view"))
	}
	sc := s.openView(src.name)
	if sc == nil {
		return ""
	}
	sql := sc.table + s.arguments(src, parameters[sc.name])
	s.tables = append(s.tables, table{src.alias, sc.column})
	return sql
}

func (s *scope) arguments(src source, types []Type) string {
	switch {
	case src.called && types == nil:
		s.fail(tsql.Errorf(215, 16, "Parameters supplied for object '%s' which is not a function.", src.name))
	case len(src.args) < len(types):
		s.fail(tsql.Errorf(313, 16, "An insufficient number of arguments were supplied for the procedure or function %s.", src.name))
	case len(src.args) > len(types):
		s.fail(tsql.Errorf(8144, 16, "Procedure or function %s has too many arguments specified.", src.name))
	}
	if !src.called || s.err != nil {
		return ""
	}
	visible := s
	if !src.applied {
		visible = &scope{program: s.program, outer: s.outer}
	}
	args := visible.values(src.args)
	for i := range args {
		args[i] = s.cast(args[i], types[i])
	}
	return "(" + joinSQL(args, plainSQL) + ")"
}
