package reindex

import (
	"testing"

	"github.com/maintd/maintd/sqlserver/space"
)

func TestRunningRebuildsShareTheRoom(t *testing.T) {
	var r reservations
	// Each asks a filegroup and a log of 1000 pages, which hold so many.
	take := func(starts, waits bool, copyPages, dataUsed, logPages, logUsed int64) *claim {
		t.Helper()
		c := &claim{copyPages: copyPages, logPages: logPages,
			data: space.Room{Size: 1000, Free: 1000 - dataUsed, Filegroup: 1}, log: space.Room{Size: 1000, Free: 1000 - logUsed}}
		short := r.take(c)
		if (short == nil) != starts || short != nil && short.passing != waits {
			t.Fatalf("%+v: %+v", c, short)
		}
		return c
	}
	first := take(true, false, 500, 0, 600, 0)
	take(false, true, 500, 0, 0, 0)
	take(false, false, 900, 0, 0, 0)
	take(false, true, 100, 0, 300, 0)
	r.release(take(true, false, 300, 400, 200, 480)) // what the first has written counts once
	take(false, true, 700, 400, 0, 480)
	take(false, true, 100, 400, 700, 480)
	take(false, false, 100, 400, 700, 680) // the rest of the log is somebody else's
	r.release(first)
	r.release(take(true, false, 800, 0, 800, 0))
	if len(r.running) > 0 {
		t.Errorf("left over: %v", r.running)
	}
}
