package value_test

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/value"
)

func TestNearest(t *testing.T) {
	known := []string{"Servers", "Server", "Jobs", "Logs", "Größe"}
	for name, want := range map[string]string{
		"server":    "Server", // a better one comes later
		"SEVRER":    "Server",
		"jogs":      "Jobs", // the first of two as near
		"größe12":   "Größe",
		"größe123":  "",
		"schedules": "",
		"":          "",
	} {
		if got := value.Nearest(name, known, 2, strings.ToLower); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
