package broker

import "sync"

// mailbox carries changes to the writer from callers that may not wait for it,
// the writer's own callbacks among them.
type mailbox struct {
	bell chan struct{} // asks the broker's loop for a transaction

	mu      sync.Mutex
	changes []func()
}

func (m *mailbox) post(change func()) {
	m.mu.Lock()
	m.changes = append(m.changes, change)
	m.mu.Unlock()
	m.ring()
}

func (m *mailbox) ring() {
	select {
	case m.bell <- struct{}{}:
	default:
	}
}

// apply makes the changes posted so far.
func (m *mailbox) apply() {
	m.mu.Lock()
	changes := m.changes
	m.changes = nil
	m.mu.Unlock()
	for _, change := range changes {
		change()
	}
}
