package catalog

import (
	"slices"

	"github.com/maintd/maintd/simulator/tsql"
)

// scope is what the expressions of one SELECT can name.
type scope struct {
	*program
	outer  *scope
	tables []table

	mayAggregate bool
	aggregated   bool
	groups       []string // the SQL of each GROUP BY key
	// loose lists the columns met outside aggregates and keys, which SQLite
	// would accept in a grouped query and SQL Server does not.
	loose []string
}

type table struct {
	alias  string
	column func(name string) (value, bool)
}

func (s *scope) column(n *node) value {
	for owner := s; owner != nil; owner = owner.outer {
		if v, ok := owner.ownColumn(n); ok {
			if !slices.Contains(owner.groups, v.sql) {
				owner.loose = append(owner.loose, n.text)
			}
			return v
		}
	}
	if n.qualifier != "" {
		return s.fail(tsql.Errorf(4104, 16, "The multi-part identifier \"%s.%s\" could not be bound.", n.qualifier, n.text))
	}
	return s.fail(invalidColumn(n.text))
}

func (s *scope) ownColumn(n *node) (found value, ok bool) {
	for _, t := range s.tables {
		if n.qualifier != "" && !s.same(t.alias, n.qualifier) {
			continue
		}
		switch v, has := t.column(n.text); {
		case has && ok:
			return s.fail(ambiguous(n.text)), true
		case has:
			found, ok = v, true
		case n.qualifier != "":
			return s.fail(invalidColumn(n.text)), true
		}
	}
	return found, ok
}

func invalidColumn(name string) error { return tsql.Errorf(207, 16, "Invalid column name '%s'.", name) }
func ambiguous(name string) error     { return tsql.Errorf(209, 16, "Ambiguous column name '%s'.", name) }
