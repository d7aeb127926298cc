package machine

import (
	"syscall"
	"time"
)

// nap sleeps in the kernel, to within some 50 µs, and reports that it can.
func nap(d time.Duration) bool {
	length := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&length, nil) // callers look at the clock again
	return true
}
