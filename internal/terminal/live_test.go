//go:build unix

package terminal

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachDrawingErasesAllOfTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		live := newLiveLines(&screen)
		expect := func(want string) {
			t.Helper()
			if screen.String() != want {
				t.Errorf("drew %q, want %q", screen.String(), want)
			}
			screen.Reset()
			time.Sleep(time.Second)
		}
		live.set([]string{"run", "reader 1", "reader 2"})
		expect("\rrun\nreader 1\nreader 2\n")
		Line(live, "stays")
		expect("\r\x1b[3A\x1b[Jstays\nrun\nreader 1\nreader 2\n")
		live.set(slices.Repeat([]string{strings.Repeat("x", 200)}, 50))
		expect("\r\x1b[3A\x1b[J" + strings.Repeat(strings.Repeat("x", 78)+"…\n", 23))
		live.set(nil)
		expect("\r\x1b[23A\x1b[J")
	})
}
