package sqlserver

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// glanceTimeout is all the time that a Glance gets, its login included.
	glanceTimeout = 3 * time.Second
	// stallMemory is how long a subject that took too long is not asked about again.
	stallMemory = time.Minute
)

// Glance is for a read that work can do without, and must not wait for. It
// reads on a catalog session of its own. Once a read of a subject, such as
// "msdb", has run out of time, the next ones fail at once for a minute, so
// that many databases wait only once.
func Glance[T any](ctx context.Context, p *Pool, subject string, read func(context.Context, *Session) (T, error)) (found T, err error) {
	if err := p.stalls.recent(subject); err != nil {
		return found, err
	}
	late := fmt.Errorf("%w from %s within %s", ErrSilent, subject, glanceTimeout)
	hurried, cancel := context.WithTimeoutCause(ctx, glanceTimeout, late)
	defer cancel()
	s, err := p.Catalog(hurried, "")
	if err == nil {
		found, err = read(hurried, s)
		s.Release()
	}
	if err != nil && ctx.Err() == nil && hurried.Err() != nil {
		p.stalls.note(subject, late)
	}
	return found, err
}

// stalls remembers the subjects that took too long.
type stalls struct {
	mu    sync.Mutex
	noted map[string]stall
}

type stall struct {
	at  time.Time
	err error
}

func (s *stalls) note(subject string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noted == nil {
		s.noted = map[string]stall{}
	}
	s.noted[subject] = stall{time.Now(), err}
}

func (s *stalls) recent(subject string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, found := s.noted[subject]; found && time.Since(last.at) < stallMemory {
		return last.err
	}
	return nil
}
