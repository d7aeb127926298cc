package msdb

import (
	"testing"
	"time"
)

func TestTheZonesOfABackupsTimes(t *testing.T) {
	const unknown, summer, winter = 127, -16, -20
	for _, c := range []struct {
		started, finished string
		zone              int
		now, want         string
	}{
		{"00:10", "00:20", summer, "09:00-05:00", "00:10-04:00 00:20-04:00"},
		{"01:50", "01:10", summer, "09:00-05:00", "01:50-04:00 01:10-05:00"},
		{"00:30", "01:45", summer, "01:46-05:00", "00:30-04:00 01:45-05:00"},
		{"01:50", "03:10", winter, "03:10-04:00", "01:50-05:00 03:10-04:00"},
		{"00:10", "00:20", unknown, "09:00-05:00", "00:10-05:00 00:20-05:00 guessed"},
		{"00:10", "00:20", 49, "09:00-05:00", "00:10-05:00 00:20-05:00 guessed"},
		{"00:10", "00:20", -49, "09:00-05:00", "00:10-05:00 00:20-05:00 guessed"},
	} {
		parse := func(text string) time.Time {
			at, err := time.Parse("2006-01-02 15:04Z07:00", "2027-11-07 "+text)
			if err != nil {
				t.Fatal(err)
			}
			return at
		}
		now := parse(c.now)
		row := stripeRow{zone: c.zone, utc: now.UTC(), now: now.UTC().Add(OffsetOf(now))}
		row.Started, row.Finished = parse(c.started+"Z"), parse(c.finished+"Z")
		b := row.describe()
		got := b.Started.Format("15:04Z07:00 ") + b.Finished.Format("15:04Z07:00")
		if b.ZoneUnknown {
			got += " guessed"
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
