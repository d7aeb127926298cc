package health

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/value"
)

const day = 24 * time.Hour

func TestOverdue(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	limits := recovery.MaxAge{Full: value.Duration(8 * day), Diff: value.Duration(2 * day), Log: value.Duration(2 * time.Hour), Check: value.Duration(15 * day)}
	for i, c := range []struct {
		age  Age
		want string
	}{
		{Age{NeedsLog: true}, "no full backup"},
		{Age{Exempt: "offline"}, ""},
		{Age{Full: ago(9 * day), Diff: ago(day)}, "the last full backup is 9d old, above 8d"},
		{Age{Full: ago(5 * day), Diff: ago(day)}, ""},
		{Age{Full: ago(5 * day)}, "the last full or differential backup is 5d old, above 2d"},
		{Age{Full: ago(5 * day), unchanging: true}, ""},
		{Age{Full: ago(time.Hour), NeedsLog: true}, ""},
		{Age{Full: ago(day), NeedsLog: true}, "no log backup"},
		{Age{Full: ago(time.Hour), Log: ago(day), NeedsLog: true}, "the last log backup is 1d old, above 2h"},
		{Age{Full: now, checkDue: ago(day)}, ""},
		{Age{Full: now, checkDue: ago(20 * day)}, "no good integrity check"},
	} {
		if c.age.judge(limits, now); strings.Join(c.age.Overdue, "; ") != c.want {
			t.Errorf("case %d: %q, want %q", i, c.age.Overdue, c.want)
		}
	}
}
