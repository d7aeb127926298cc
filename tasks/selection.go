package tasks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// Databases selects databases. An entry is user, system, all, a name or %
// pattern, or ag:PATTERN for the databases of availability groups. A leading
// minus excludes, whatever the order. Brackets make text literal: [user], [100%].
type Databases struct {
	terms []databaseTerm
}

type databaseTerm struct {
	term
	keyword string
	group   bool
	// growingLogs has the keyword user match each database that needs log backups.
	growingLogs bool
}

// ParseDatabases reads a selection. Without an entry that includes, it starts from fallback.
func ParseDatabases(entries []string, fallback string) (Databases, error) {
	var d Databases
	for _, entry := range entries {
		t, err := parseTerm(entry, 1)
		if err != nil {
			return d, err
		}
		parsed := databaseTerm{term: t}
		switch word := strings.ToLower(strings.TrimSpace(strings.TrimPrefix(t.text, "-"))); {
		case word == "user", word == "system", word == "all":
			parsed.keyword = word
		case strings.HasPrefix(word, "ag:"):
			parsed.group = true
			_, group, _ := strings.Cut(t.text, ":")
			parsed.parts[0], err = parsePattern(group)
			if err != nil {
				return d, fmt.Errorf("%q: %w", entry, err)
			}
		}
		d.terms = append(d.terms, parsed)
	}
	if !slices.ContainsFunc(d.terms, func(t databaseTerm) bool { return !t.exclude }) {
		d.terms = append(d.terms, databaseTerm{term: term{text: fallback}, keyword: fallback})
	}
	return d, nil
}

// ForLogBackups returns the selection in which user also includes the system databases
// whose logs grow until they are backed up: a contained group's, and a distributor's.
func (d Databases) ForLogBackups() Databases {
	d.terms = slices.Clone(d.terms)
	for i, t := range d.terms {
		d.terms[i].growingLogs = t.keyword == "user" && !t.exclude
	}
	return d
}

func (t databaseTerm) matches(server sqlserver.Server, db Database) bool {
	switch {
	case t.broad() && (db.Name == "tempdb" || db.Reserved(server)): // nobody means these, unless they name them
		return false
	case t.growingLogs && db.NeedsLogBackups():
		return true
	case t.keyword != "":
		return t.keyword == "all" || (t.keyword == "system") == db.System()
	case t.group:
		return db.Replicated && t.parts[0].matches(db.Group, false)
	}
	return t.parts[0].matches(db.Name, server.CaseSensitive)
}

// open reports whether the entry includes databases that it does not name.
func (t databaseTerm) open() bool { return !t.exclude && t.broad() }

// broad reports an entry that is not one database's name.
func (t databaseTerm) broad() bool { return t.keyword != "" || t.group || len(t.parts[0]) > 1 }

// Includes reports whether the selection covers a database.
func (d Databases) Includes(server sqlserver.Server, db Database) bool {
	included := false
	for _, t := range d.terms {
		if t.matches(server, db) {
			if t.exclude {
				return false
			}
			included = true
		}
	}
	return included
}

// Select picks from a server's databases. If a name or pattern that is to be
// included matches nothing, or the server may hide a match, it returns what did
// match and an error.
func (d Databases) Select(server sqlserver.Server, all []Database) (selected []Database, err error) {
	for _, db := range all {
		if d.Includes(server, db) {
			db.Named = slices.ContainsFunc(d.terms, func(t databaseTerm) bool { return !t.open() && t.matches(server, db) })
			selected = append(selected, db)
		}
	}
	var missing []string
	for _, t := range d.terms {
		if !t.exclude && t.keyword == "" && !slices.ContainsFunc(all, func(db Database) bool { return t.matches(server, db) }) {
			missing = append(missing, fmt.Sprintf("%q", t.text))
		}
	}
	switch {
	case server.HidesDatabases && (missing != nil || slices.ContainsFunc(d.terms, databaseTerm.open)):
		err = fmt.Errorf("%s shows the login only the databases that it owns, so others may be left out; "+
			"grant it VIEW ANY DATABASE, or select its own by name", server.Name)
	case missing != nil:
		err = fmt.Errorf("no database on %s matches %s; check the spelling, and that the login may see it",
			server.Name, strings.Join(missing, " or "))
	}
	return selected, err
}

// Objects selects tables or indexes by dotted names, counted from the right:
// [[database.]schema.]table, and for indexes [[[database.]schema.]table.]index.
// Patterns, brackets and the minus are as for Databases. The zero value selects all.
type Objects struct {
	terms []term
}

// ParseTables reads a selection of tables.
func ParseTables(entries []string) (Objects, error) { return parseObjects(entries, 3) }

// ParseIndexes reads a selection of indexes or statistics.
func ParseIndexes(entries []string) (Objects, error) { return parseObjects(entries, 4) }

// ParseFilegroups reads a selection of filegroups: [database.]filegroup.
func ParseFilegroups(entries []string) (Objects, error) { return parseObjects(entries, 2) }

func parseObjects(entries []string, maxParts int) (Objects, error) {
	var o Objects
	for _, entry := range entries {
		t, err := parseTerm(entry, maxParts)
		if err != nil {
			return o, err
		}
		o.terms = append(o.terms, t)
	}
	return o, nil
}

// Wanted lists the entries that include, for Profile.MustMatch.
func (o Objects) Wanted() []string {
	var wanted []string
	for _, t := range o.terms {
		if !t.exclude {
			wanted = append(wanted, t.text)
		}
	}
	return wanted
}

// Includes reports whether the selection covers an object, given as schema,
// table and, for indexes, index. It adds the entries that match to plan.Matched,
// unless plan is nil.
func (o Objects) Includes(plan *Plan, db Database, names ...string) bool {
	everything := true
	included := false
	excluded := false
	for _, t := range o.terms {
		everything = everything && t.exclude
		if !t.matchesObject(db, names) {
			continue
		}
		excluded = excluded || t.exclude
		included = included || !t.exclude
		if plan != nil && !t.exclude && !slices.Contains(plan.Matched, t.text) {
			plan.Matched = append(plan.Matched, t.text)
		}
	}
	return (everything || included) && !excluded
}

func (t term) matchesObject(db Database, names []string) bool {
	for i, p := range t.parts {
		name := db.Name
		caseSensitive := false
		if at := len(names) - len(t.parts) + i; at >= 0 {
			name = names[at]
			caseSensitive = db.CaseSensitive
		}
		if !p.matches(name, caseSensitive) {
			return false
		}
	}
	return true
}
