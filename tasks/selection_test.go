package tasks

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/maintd/maintd/sqlserver"
)

func TestSelectDatabases(t *testing.T) {
	all := []Database{{Name: "Sales", Replicated: true, Group: "AG East"}}
	for name := range strings.SplitSeq("master|msdb|tempdb|rdsadmin|Sales_2|user|100%|a,b|x.y]|-m", "|") {
		all = append(all, Database{Name: name})
	}
	for list, want := range map[string]string{
		"":                       "Sales Sales_2 user 100% a,b x.y] -m",
		"SYSTEM":                 "master msdb",
		"-user, all":             "master msdb",
		"-%s%, -[100%], - [a,b]": "x.y] -m",
		"sales":                  "Sales",
		"%db":                    "msdb",
		"tempdb":                 "tempdb",
		"[user], [-m], [x.y]]]":  "user x.y] -m",
		"[Sales]%[2], x.%":       "Sales_2 x.y]",
		"AG: ag e%":              "Sales",
		"s%, -ag:%":              "Sales_2",
		"Sales, -Gone":           "Sales",
		"Sale_, a%a, master":     `master no database on SQL1 matches "Sale_" or "a%a"; check the spelling, and that the login may see it`,
	} {
		selection, err := ParseDatabases(Split(list), "user")
		if err != nil {
			t.Fatal(err)
		}
		selected, err := selection.Select(sqlserver.Server{Name: "SQL1"}, all)
		var got []string
		for _, db := range selected {
			got = append(got, db.Name)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %q, want %s", list, got, want)
		}
	}
	selection, _ := ParseDatabases([]string{"sales"}, "user")
	if selection.Includes(sqlserver.Server{CaseSensitive: true}, all[0]) {
		t.Error("sales is Sales on a case-sensitive server")
	}
}

func TestSelectTables(t *testing.T) {
	for list, want := range map[string]bool{
		"": true, "[order.lines]": true, "dbo.order%": true, "shop.%.%": true, "-sales.%": true,
		"order.lines": false, "other.dbo.%": false, "-dbo.%, %lines": false,
	} {
		tables, err := ParseTables(Split(list))
		if got := tables.Includes(nil, Database{Name: "Shop"}, "dbo", "Order.Lines"); err != nil || got != want {
			t.Errorf("%q includes it: %v, %v", list, got, err)
		}
	}
	indexes, _ := ParseIndexes(Split("t.PK%, -%_old, other"))
	var plan Plan
	if indexes.Includes(&plan, Database{}, "dbo", "t", "PK_old") || !slices.Equal(plan.Matched, []string{"t.PK%"}) {
		t.Errorf("an excluded index is included, or does not count as a match: %q", plan.Matched)
	}
	if got := indexes.Wanted(); !slices.Equal(got, []string{"t.PK%", "other"}) {
		t.Errorf("wanted %q", got)
	}
}

func TestWrongSelections(t *testing.T) {
	for _, entry := range []string{"", "-", "[]", "[a", "[a]]", "ag:", strings.Repeat("[", 1<<20)} {
		if _, err := ParseDatabases(append(Split(entry), entry), "user"); err == nil {
			t.Errorf("databases %.20q are accepted", entry)
		}
	}
	for _, entry := range []string{"a.b.c.d", "db..t", "dbo."} {
		if _, err := ParseTables([]string{entry}); err == nil {
			t.Errorf("tables %q are accepted", entry)
		}
	}
}

// Any name in brackets is one entry, which selects that name and no other.
func FuzzBracketedName(f *testing.F) {
	for _, name := range []string{"a,b", "100%", "-x", "user", "ag:a", " a]. [", "表"} {
		f.Add(name, "other")
	}
	f.Fuzz(func(t *testing.T, name, other string) {
		if name == "" || len(name) > 384 {
			return
		}
		quoted := sqlserver.Name(name)
		databases, err1 := ParseDatabases(Split(quoted), "user")
		tables, err2 := ParseTables(Split(quoted + "." + quoted))
		if err1 != nil || err2 != nil {
			t.Fatal(err1, err2)
		}
		for _, candidate := range []string{name, other} {
			db := Database{Name: candidate, CaseSensitive: true}
			if want := candidate == name; databases.Includes(sqlserver.Server{CaseSensitive: true}, db) != want || tables.Includes(nil, db, name, candidate) != want {
				t.Errorf("%s selects %q: want %v", quoted, candidate, want)
			}
		}
	})
}

// Any text parses or is refused, and a plain pattern agrees with a regular expression.
func FuzzPattern(f *testing.F) {
	f.Add("a%b%a", "aba")
	f.Add("-ag:[x]%, a.b", "x")
	f.Fuzz(func(t *testing.T, text, name string) {
		if databases, err := ParseDatabases(Split(text), "all"); err == nil {
			databases.Includes(sqlserver.Server{}, Database{Name: name, Replicated: true, Group: name})
		}
		if indexes, err := ParseIndexes(Split(text)); err == nil {
			indexes.Includes(&Plan{}, Database{Name: name}, name, name, name)
		}
		p, err := parsePattern(text)
		if err != nil || len(text) > 100 || strings.Contains(text, "[") || !utf8.ValidString(text) || !utf8.ValidString(name) {
			return
		}
		model := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(text)), "%", ".*") + `$`)
		if got := p.matches(name, true); got != model.MatchString(name) {
			t.Errorf("%q matches %q: %v", text, name, got)
		}
	})
}
