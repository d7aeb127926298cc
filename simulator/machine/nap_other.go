//go:build !linux

package machine

import "time"

// nap reports that this system has to make do with Go's timers.
func nap(time.Duration) bool { return false }
