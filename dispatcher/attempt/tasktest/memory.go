package tasktest

import (
	"slices"
	"sync"

	"github.com/maintd/maintd/tasks"
)

// Memory is a tasks.Memory that lasts as long as the process. The zero value is empty.
type Memory struct {
	mu    sync.Mutex
	facts []tasks.Fact
}

// Recall lists the facts of a kind, oldest first.
func (m *Memory) Recall(server, database, kind string) ([]tasks.Fact, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.facts), func(f tasks.Fact) bool {
		return f.Kind != kind || server != "" && f.Server != server || database != "" && f.Database != database
	}), nil
}

// Record replaces or forgets facts.
func (m *Memory) Record(facts ...tasks.Fact) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, fact := range facts {
		m.facts = slices.DeleteFunc(m.facts, func(f tasks.Fact) bool {
			return f.Key == fact.Key && f.Kind == fact.Kind && f.Database == fact.Database && f.Server == fact.Server
		})
		if fact.Value != nil {
			m.facts = append(m.facts, fact)
		}
	}
	return nil
}
