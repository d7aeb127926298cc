package sqlserver

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	driver "github.com/microsoft/go-mssqldb"
)

func batch(numbers ...int32) error {
	e := &Error{}
	for _, n := range numbers {
		e.All = append(e.All, Message{Number: n, Text: fmt.Sprint("text ", n)})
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
		{batch(8985), Permanent}, // DBCC SHRINKFILE with a misspelt name
		{batch(601), Transient},
		{batch(17142), Away},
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

// The driver goes by a flag at the end of the reply, not by the severity.
func TestASevereErrorCostsTheSession(t *testing.T) {
	for severity, lost := range map[uint8]bool{16: false, 19: false, 20: true, 24: true} {
		s := &Session{pool: &Pool{}}
		err := s.explain(t.Context(), driver.Error{Number: 824, Class: severity})
		if s.Lost() != lost || errors.Is(err, ErrLost) != lost || Classify(err) != Corrupt {
			t.Errorf("severity %d: lost is %t after %v", severity, s.Lost(), err)
		}
	}
}
