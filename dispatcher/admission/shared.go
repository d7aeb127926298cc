package admission

import (
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
)

// sharedLimits counts the readers under the named limits that servers share.
type sharedLimits struct {
	mu   sync.Mutex
	busy map[sharedLimit]int
}

type sharedLimit struct {
	name  string
	queue tasks.Queue
}

// full reports whether one of the limits has no reader left for a queue.
func (s *sharedLimits) full(limits []config.Limit, queue tasks.Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, limit := range limits {
		most := capacity(limit, queue)
		if most > 0 && s.busy[sharedLimit{limit.Name, queue}] >= most {
			return true
		}
	}
	return false
}

// count notes that a reader is taken or, with -1, free again.
func (s *sharedLimits) count(limits []config.Limit, queue tasks.Queue, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, limit := range limits {
		s.busy[sharedLimit{limit.Name, queue}] += change
	}
}

// capacity is 0 where the limit sets no bound.
func capacity(limit config.Limit, queue tasks.Queue) int {
	switch queue.Policy().Limit {
	case tasks.MaxReaders:
		return limit.Readers
	case tasks.MaxBackups:
		return limit.Backups
	}
	return 0
}
