package overview

import (
	"sync"
	"time"
)

// rationed keeps a value for a multiple of the time that it took to read. A
// small fleet is thus always fresh, and a large one takes a bounded share of a
// core, however many people look.
type rationed[T any] struct {
	mu    sync.Mutex
	value T
	err   error
	until time.Time
}

const (
	keptPerRead = 50
	longestKept = time.Minute
)

func (r *rationed[T]) get(read func() (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start := time.Now(); !start.Before(r.until) {
		r.value, r.err = read()
		r.until = time.Now().Add(min(keptPerRead*time.Since(start), longestKept))
	}
	return r.value, r.err
}
