package guards

import (
	"testing"
	"time"
)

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
