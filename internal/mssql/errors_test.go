package mssql

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func batch(numbers ...int32) error {
	e := &Error{}
	for _, n := range numbers {
		e.All = append(e.All, Message{n, fmt.Sprint("text ", n)})
	}
	return fmt.Errorf("wrapped: %w", e)
}

func TestClassifyLooksAtEveryErrorOfABatch(t *testing.T) {
	for _, c := range []struct {
		err  error
		want Class
	}{
		{batch(229), Permanent},
		{batch(1205, 3013), Transient},
		{batch(3202, 3013), Exhausted},
		{batch(1222), Busy},
		{batch(8928, 1205), Corrupt},
		{batch(8921), Permanent},
		{batch(942, 3013), Unavailable},
		{batch(2706), Vanished},
		{batch(40613), Away},
		{fmt.Errorf("%w (EOF)", ErrLost), Transient},
		{Mark(Permanent, batch(1088)), Permanent},
		{errors.New("anything else"), Permanent},
	} {
		if got := Classify(c.err); got != c.want {
			t.Errorf("%v: class %d, want %d", c.err, got, c.want)
		}
	}
}

func TestTheCauseIsReportedInPlaceOf3013(t *testing.T) {
	if text := batch(3201, 3013).Error(); !strings.Contains(text, "3201") || strings.Contains(text, "3013") {
		t.Error(text)
	}
}
