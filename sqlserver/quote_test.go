package sqlserver_test

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/tsql"
	"github.com/maintd/maintd/sqlserver"
)

// The simulator's lexer shares no code with the quoting.
func FuzzAnyNameIsOneToken(f *testing.F) {
	for _, seed := range []string{"a]b", "O'Neil", "]; DROP TABLE x --", "'; KILL 1 --", "v1.2", "注文", "a\\\nb", "a\\\r\nb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name = strings.ToValidUTF8(name, "?"); name == "" || len(name) > 128 {
			t.Skip()
		}
		c := tsql.NewCursor(sqlserver.Name(name) + " " + sqlserver.Literal(name))
		if identifier, literal := c.Name(), c.Take(tsql.String); c.Err() != nil || identifier != name || literal != name || !c.Done() {
			t.Fatalf("%q was read as %q and %q: %v", name, identifier, literal, c.Err())
		}
	})
}
