// Package value holds the small things that people write in a config or on the
// command line (durations, sizes, times, paths, secrets), and their ways of printing.
package value

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// Duration is written like 90m, 1h30m, 7d or 2 weeks. A bare number other than
// 0 is refused, since its unit would be a guess.
type Duration time.Duration

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]+)\s*`)
	capitalM      = regexp.MustCompile(`^[^Hh]*\d\s*M([^A-Za-z]|$)`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

const day = 24 * time.Hour

// UnmarshalText reads a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.TrimSpace(string(text)))
	if capitalM.Match(text) {
		return fmt.Errorf("%q could be minutes or months; write m for minutes, or days such as 30d", text)
	}
	if rest == "0" {
		rest = "0s"
	}
	var milliseconds float64
	for {
		part := durationPart.FindStringSubmatch(rest)
		var unit time.Duration
		if part != nil {
			unit = durationUnits[part[2]]
			if unit == 0 && len(part[2]) > 2 {
				unit = durationUnits[strings.TrimSuffix(part[2], "s")]
			}
		}
		if unit == 0 {
			return fmt.Errorf("%q is not a duration; write it with a unit, like 30s, 90m, 12h, 7d or 2w", text)
		}
		count, _ := strconv.ParseFloat(part[1], 64)
		milliseconds += count * float64(unit.Milliseconds())
		rest = rest[len(part[0]):]
		if rest == "" {
			break
		}
	}
	if milliseconds > float64(time.Duration(math.MaxInt64).Milliseconds()) {
		return fmt.Errorf("%q is too long a duration", text)
	}
	*d = Duration(math.Round(milliseconds)) * Duration(time.Millisecond)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String is exact to the millisecond and leaves out units that are zero: 1d12h.
func (d Duration) String() string {
	text := ""
	rest := time.Duration(d)
	for _, name := range []string{"d", "h", "m", "s", "ms"} {
		if unit := durationUnits[name]; rest >= unit {
			text += strconv.FormatInt(int64(rest/unit), 10) + name
			rest %= unit
		}
	}
	if text == "" {
		return "0s"
	}
	return text
}

// Rough prints a duration for people, in about two units.
func Rough(d time.Duration) string {
	switch {
	case d >= day:
		d = d.Round(time.Hour)
	case d >= time.Hour:
		d = d.Round(time.Minute)
	case d >= 10*time.Second:
		d = d.Round(time.Second)
	case d >= time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return Duration(d).String()
}

// List is a list of texts, for which a single text may be written too.
type List []string

// UnmarshalYAML reads a sequence or one scalar.
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = List{node.Value}
		return nil
	}
	return node.Load((*[]string)(l))
}
