package value

import (
	"strings"
	"testing"
)

var durations = map[string]string{
	"0": "0s", "90m": "1h30m", "1d": "1d", "1.5 Days": "1d12h", " 2 weeks ": "14d", "1H30M": "1h30m",
	"1h 30 min": "1h30m", "250ms": "250ms", "0.1s": "100ms", "100000d1ms": "100000d1ms",
}

func TestDuration(t *testing.T) {
	for text, want := range durations {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != want {
			t.Errorf("%q = %v, %v; want %s", text, d, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "with a unit", "90": "with a unit", "1h0": "with a unit", "-1h": "with a unit", "1 month": "with a unit", "1:30": "with a unit",
		"3M": "minutes or months", "1M 2d": "minutes or months", "999999w": "too long",
	} {
		if err := new(Duration).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for text := range durations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d, again Duration
		if d.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(d.String())); err != nil || again != d || d < 0 {
			t.Errorf("%q is %d, printed as %s and read back as %d, %v", text, d, d, again, err)
		}
	})
}
