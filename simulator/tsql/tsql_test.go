package tsql

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestLexDecodesValues(t *testing.T) {
	tokens, err := lex(`a /* x /* y */ z */ [b]]c] "d""e" N'f''日' 'é日' 0xA0F @@SPID 1.5e3<=.5 -- rest`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, token := range tokens {
		got = append(got, token.Text)
	}
	want := []string{"a", "b]c", `d"e`, "f'日", "é?", "\x0a\x0f", "@@SPID", "1.5e3", "<=", ".5"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	for text, number := range map[string]int{
		"[a":                     105,
		"N'a":                    105,
		"/* /* */":               113,
		"[]":                     1038,
		"`a`":                    102,
		strings.Repeat("a", 129): 103,
		"table WITH A":           156,
		"t WITH A,":              102,
		"t WITH A, a":            1039,
		"t WITH B":               155,
		"a.b.c.d WITH A":         102,
	} {
		c := NewCursor(text)
		c.ObjectName()
		c.Expect("WITH")
		c.Options("TEST", func(name string) bool { return name == "A" })
		if all := All(c.Err()); len(all) != 1 || all[0].Number != number {
			t.Errorf("%s: got %v, want error %d", text, c.Err(), number)
		}
	}
}

func TestParseObjectName(t *testing.T) {
	for text, want := range map[string]ObjectName{
		"t":             {Object: "t"},
		"[a.b].[order]": {Schema: "a.b", Object: "order"},
		"d..t":          {Database: "d", Object: "t"},
		"d.s.t":         {"d", "s", "t"},
	} {
		if got, ok := ParseObjectName(text); !ok || got != want {
			t.Errorf("%s: got %+v, %v", text, got, ok)
		}
	}
	if _, ok := ParseObjectName("a b"); ok {
		t.Error("two words passed as a name")
	}
}

func TestAllKeepsTheOrder(t *testing.T) {
	err := fmt.Errorf("wrapped: %w", errors.Join(Errorf(3201, 16, "cause"), Errorf(3013, 16, "end")))
	if all := All(err); len(all) != 2 || all[0].Number != 3201 || all[1].Number != 3013 {
		t.Errorf("got %v", all)
	}
}
