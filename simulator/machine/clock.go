package machine

import (
	"math"
	"time"
)

// A Clock counts simulated seconds.
type Clock struct {
	start time.Time
	speed float64
	// precise is whether napping moves the clock. It does not on a fake one.
	precise bool
}

// NewClock starts a clock that runs speed times as fast as real time.
func NewClock(speed float64) Clock {
	start := time.Now()
	return Clock{start: start, speed: speed, precise: nap(time.Microsecond) && time.Since(start) > 0}
}

// Seconds is the simulated time since the clock started.
func (c Clock) Seconds() float64 { return time.Since(c.start).Seconds() * c.speed }

// Now is the simulated date.
func (c Clock) Now() time.Time { return c.start.Add(duration(c.Seconds())) }

// Real is how long simulated seconds really take.
func (c Clock) Real(seconds float64) time.Duration { return duration(seconds / c.speed) }

// duration rounds up, and stops at a century instead of overflowing.
func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(math.Ceil(min(seconds, century) * 1e9))
}

// sleep returns at about the simulated time until, or earlier; at once when
// woken. Go's timers can be a millisecond late, which speed would magnify, so
// the last stretch is spent in short naps.
func (c Clock) sleep(until float64, wake <-chan struct{}) {
	const timerSlack, longestNap = 1200 * time.Microsecond, 250 * time.Microsecond
	left := max(c.Real(until-c.Seconds()), 1)
	if c.precise {
		if left <= timerSlack {
			nap(min(left, longestNap))
			return
		}
		left -= timerSlack
	}
	timer := time.NewTimer(left)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	}
}
