package overview

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCostlyReadsAreRationed(t *testing.T) {
	for _, c := range []struct {
		cost        time.Duration
		least, most int
	}{
		{time.Millisecond, 600, 600},
		{200 * time.Millisecond, 55, 61},
		{5 * time.Second, 10, 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			var r rationed[int]
			reads := 0
			for range 600 {
				got, _ := r.get(func() (int, error) {
					time.Sleep(c.cost)
					reads++
					return reads, nil
				})
				if got != reads {
					t.Fatalf("got read %d, not the latest, %d", got, reads)
				}
				time.Sleep(time.Second)
			}
			if reads < c.least || reads > c.most {
				t.Errorf("looking every second for ten minutes made %d reads of %v, want %d to %d", reads, c.cost, c.least, c.most)
			}
		})
	}
}
