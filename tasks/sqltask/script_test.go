package sqltask

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/simulator/tsql"
	"github.com/maintd/maintd/sqlserver"
)

func TestBatches(t *testing.T) {
	for text, want := range map[string]string{
		"a\nGO\nb":                          "a|b",
		"a\r\n  go  \r\nb\r\nGO":            "a|b",
		"a\nGO 3 -- thrice\nb\nGo;\n":       "a|a|a|b",
		"a\nGO /* next */\nb":               "a|b",
		"GO /* a */ b /* c */":              "GO /* a */ b /* c */",
		"GO\nGO\n-- nothing\nGO 5\na":       "a",
		"GOTO x\nGO x\na GO\n::f()":         "GOTO x\nGO x\na GO\n::f()",
		"'it''s\nGO\n'\nGO\nb":              "'it''s\nGO\n'|b",
		"[a]]\nGO\n] \"\nGO\n\"":            "[a]]\nGO\n] \"\nGO\n\"",
		"a /* /* */\nGO\n*/\nGO\nb":         "a /* /* */\nGO\n*/|b",
		"a -- it's /*\nGO\n'--' /*/'*/\nGO": "a -- it's /*|'--' /*/'*/",
	} {
		s, err := parse(text)
		var sent []string
		for _, b := range s.batches {
			for range b.times {
				sent = append(sent, strings.TrimSpace(b.render("")))
			}
		}
		if got := strings.Join(sent, "|"); got != want || err != nil {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
}

func TestPlaceholders(t *testing.T) {
	for text, want := range map[string]string{
		"x {table}.c, {table}":                "x [s].[O'N]]].c, [s].[O'N]]]",
		"x N'{table} and {table}'":            "x N'[s].[O''N]]] and [s].[O''N]]]'",
		"THEN'{table}'":                       "THEN N'[s].[O''N]]]'",
		"{table} -- {table}\n/* {table} */":   "[s].[O'N]]] -- {table}\n/* {table} */",
		"a {table}\nGO 2\nb\nGO\n{table}\nGO": "a [s].[O'N]]]\nGO 2\nb\nGO\n[s].[O'N]]]",
	} {
		s, err := parse(text)
		if got := s.render(sqlserver.Name("s", "O'N]")); got != want || err != nil || !s.perTable || s.nested {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
	if s, _ := parse("x -- for each {table}"); s.perTable {
		t.Error("a comment made the script run for each table")
	}
}

// The simulator's lexer, which shares nothing with this parser, must read any
// name back whole, in code and in a string.
func FuzzAnyNameStaysOneName(f *testing.F) {
	for _, name := range []string{"a", "]; DROP TABLE x --", "'", "*/", "\nGO\n", "{table}", "表"} {
		f.Add(name)
	}
	s, _ := parse("/* {table} */ {table} '{table}' END")
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || len(name) > 128 || strings.ToValidUTF8(name, "") != name {
			t.Skip()
		}
		c := tsql.NewCursor(s.render(sqlserver.Name(name)))
		identifier, literal := c.Name(), c.Take(tsql.String)
		if c.Expect("END"); c.Err() != nil || identifier != name || literal != sqlserver.Name(name) {
			t.Errorf("read %q and %q: %v", identifier, literal, c.Err())
		}
	})
}

// What `maintd plan --sql` prints must mean the same when it is read again.
func FuzzParse(f *testing.F) {
	f.Add("a '{table}'\nGO 2\n/* /* */ */ [b]]\"]\ngo -- c")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parse(text)
		if err != nil {
			t.Skip()
		}
		second, err := parse(first.render(placeholder))
		if err != nil || len(second.batches) != len(first.batches) {
			t.Errorf("%q became %q: %v", text, first.render(placeholder), err)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for options, want := range map[string]string{
		"":                          "statement: give either",
		"{statement: a, file: b}":   "statement: give either",
		"file: missing.sql":         "file: open missing.sql",
		statementOption("-- a\nGO"): "no statement to run",
		statementOption("a\nGO 0"):  "line 2: the count after GO",
		statementOption("a\nGO 99999999999999999999"): "line 2: the count after GO",
		statementOption("a\n\n'b\nGO\n"):              "line 3: a ' is not closed",
		`statement: "/* /* */ a"`:                     "comment is not closed",
		statementOption("a\n :setvar x 1"):            "line 2: sqlcmd",
		`statement: "x [{table}]"`:                    "quoted already",
		"{statement: a, tables: b}":                   "tables: has no effect",
		"{statement: '{table}', tables: '['}":         "tables: ",
		"{statement: a, lock_timeout: 30d}":           "lock_timeout: ",
	} {
		if _, err := configtest.Parse(Definition, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func TestFiles(t *testing.T) {
	const text = "PRINT N'größe'\r\nGO\r\nPRINT 2"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, c := range map[string]struct{ content, problem string }{
		"plain":       {text, ""},
		"marked":      {"\ufeff" + text, ""},
		"UTF-16":      {wide, ""},
		"a code page": {"PRINT 'gr\xf6\xdfe'", "save it as UTF-8"},
		"too large":   {strings.Repeat(" ", maxScript+1), "limit of 16 MiB"},
	} {
		dir, task := t.TempDir(), Task{File: "job.sql"}
		if err := os.WriteFile(filepath.Join(dir, task.File), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := task.Validate(dir)
		if c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) ||
			c.problem == "" && (err != nil || task.script.render("") != "PRINT N'größe'\nGO\nPRINT 2") {
			t.Errorf("%s: %q, %v", name, task.script.render(""), err)
		}
	}
}
