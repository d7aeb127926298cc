package main

import (
	"time"

	"github.com/maintd/maintd/value"
)

// direction says which way a duration or a time of day is counted from now.
type direction int

const (
	past   direction = -1
	future direction = 1
)

var timeLayouts = []string{
	time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly,
}

// parseTime reads a flag's time, in the local zone unless it names one. Empty is the zero time.
func parseTime(flag, text string, towards direction) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	now := time.Now()
	var d value.Duration
	if d.UnmarshalText([]byte(text)) == nil {
		return now.Add(time.Duration(towards) * time.Duration(d)), nil
	}
	if clock, err := time.Parse("15:04", text); err == nil {
		t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), 0, 0, time.Local)
		if t.Compare(now) != int(towards) {
			t = t.AddDate(0, 0, int(towards))
		}
		return t, nil
	}
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, usagef("%s %q is not a time; write it like 2h, 06:00, 2027-01-31 or \"2027-01-31 22:00\"", flag, text)
}
