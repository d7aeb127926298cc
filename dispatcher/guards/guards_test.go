package guards

import (
	"testing"
	"time"
)

func TestLogLimit(t *testing.T) {
	const mb = megabyte / pageBytes
	free := new(int64(100 * megabyte))
	for name, c := range map[string]struct {
		files  []logFile
		wantMB int64
	}{
		"cannot grow":          {[]logFile{{10 * mb, -1, 0, "L", free}}, 10},
		"has a maximum":        {[]logFile{{10 * mb, 50 * mb, 1, "L", free}}, 50},
		"volume is smaller":    {[]logFile{{10 * mb, -1, 1, "L", free}}, 110},
		"two share one volume": {[]logFile{{10 * mb, -1, 1, "L", free}, {10 * mb, -1, 1, "L", free}}, 120},
		"volume is unknown":    {[]logFile{{10 * mb, 500 * mb, 1, "", nil}}, 500},
	} {
		if got := logLimit(c.files) / megabyte; got != c.wantMB {
			t.Errorf("%s: %d MB, want %d", name, got, c.wantMB)
		}
	}
}

func TestVictimFollowsChainsToAUser(t *testing.T) {
	a := Activity{waits: []wait{
		{session: 70, blocker: 20, milliseconds: 31_000, user: true},
		{session: 20, blocker: 51, milliseconds: 90_000},
		{session: 71, blocker: 72, milliseconds: 99_000, user: true},
		{session: 72, blocker: 71, milliseconds: 99_000, user: true},
	}}
	if victim, waited := a.Victim(51); victim != 70 || waited != 31*time.Second {
		t.Errorf("session %d waited %s", victim, waited)
	}
	if victim, _ := a.Victim(52); victim != 0 {
		t.Errorf("session %d waits for one that blocks nobody", victim)
	}
}
