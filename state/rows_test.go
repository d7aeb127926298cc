package state_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/state"
)

func TestQueryKeepsRowsApart(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, exec(s, "INSERT INTO numbers VALUES (1, x'01'), (2, NULL), (3, x'03'), (4, x'04')"))
	type number struct {
		n      int
		filler []byte
	}
	fields := func(row *number) []any { return []any{&row.n, &row.filler} }
	got, err := state.Query(s, "SELECT n, filler FROM numbers WHERE n < ? ORDER BY n", fields, 4)
	must(t, err)
	if want := []number{{1, []byte{1}}, {2, nil}, {3, []byte{3}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyATransactionReadsItsOwnChanges(t *testing.T) {
	s := open(t, t.TempDir())
	var inside, outside []int
	must(t, s.Write(func(tx *state.Tx) (err error) {
		if _, err := tx.Exec(insert, 7); err != nil {
			return err
		}
		if inside, err = state.Column[int](tx, "SELECT n FROM numbers"); err != nil {
			return err
		}
		outside, err = state.Column[int](s, "SELECT n FROM numbers")
		return err
	}))
	if !slices.Equal(inside, []int{7}) {
		t.Errorf("the transaction read %v", inside)
	}
	if outside == nil || len(outside) > 0 {
		t.Errorf("the store read %#v, want an empty list", outside)
	}
}

func TestAFailedQueryNamesTheDirectory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, query := range []string{"SELECT n FROM nowhere", "SELECT 'not a number'"} {
		if _, err := state.Column[int](s, query); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s: %v", query, err)
		}
	}
}
