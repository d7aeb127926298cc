package reindex

import "testing"

func TestRunningRebuildsShareTheRoom(t *testing.T) {
	r, data := reservations{groups: map[filegroup]*reservation{}}, filegroup{database: "Shop", id: 1}
	take := func(in filegroup, pages, free int64, starts, waits bool) func() {
		t.Helper()
		release, wait := r.take(in, pages, free)
		if (release != nil) != starts || wait != waits {
			t.Fatalf("%d pages of %d: starts %v, waits %v", pages, free, release != nil, wait)
		}
		return release
	}
	first := take(data, 100, 150, true, false)
	take(data, 100, 150, false, true)
	take(data, 200, 150, false, false)
	take(filegroup{database: "Shop", id: 2}, 100, 150, true, false)()
	take(data, 50, 60, true, false)() // the pages that the first has written count once
	first()
	take(data, 100, 150, true, false)()
	if len(r.groups) > 0 {
		t.Errorf("left over: %v", r.groups)
	}
}
