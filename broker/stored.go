package broker

import (
	"time"

	"github.com/maintd/maintd/state"
)

// storedState is conversation.state for a row that nobody serves, at time ?1.
const storedState = `CASE
	WHEN quarantined THEN 'quarantined'
	WHEN in_flight THEN 'interrupted'
	WHEN head = tail THEN 'idle'
	WHEN timer > ?1 THEN 'delayed'
	WHEN queue IN (SELECT name FROM disabled_queues) THEN 'held'
	ELSE 'waiting' END`

// Stored returns the View of what is on disk, for a read-only store. It lets
// SQLite do the counting and loads only the rows that it returns.
func Stored(store *state.Store) View { return storedView{store} }

type storedView struct{ store *state.Store }

// tagTotals adds up one tag's conversations on one queue.
type tagTotals struct {
	tag   int64
	queue string

	conversations, quarantined int
	depth, deliverable         int // messages
}

const tagTotalsQuery = `SELECT tag, queue, count(*), sum(quarantined), sum((tail - head) * (NOT quarantined)),
		sum((tail - head) * (NOT (quarantined OR in_flight OR timer > ?)))
	FROM conversations GROUP BY tag, queue`

func (t *tagTotals) fields() []any {
	return []any{&t.tag, &t.queue, &t.conversations, &t.quarantined, &t.depth, &t.deliverable}
}

func (v storedView) Queues() ([]QueueStatus, error) {
	s := newSchedule()
	if err := s.loadQueues(v.store); err != nil {
		return nil, err
	}
	totals := s.newTally()
	err := state.Each(v.store, tagTotalsQuery, (*tagTotals).fields, func(t tagTotals) {
		queue := s.queue(t.queue)
		if totals[queue] == nil {
			totals[queue] = queue.emptyStatus()
		}
		q := totals[queue]
		q.Conversations += t.conversations
		q.Quarantined += t.quarantined
		q.Depth += t.depth
		q.addTag(t.tag)
		if !q.Enabled && t.deliverable > 0 {
			q.addHeld(queue.heldReason(), t.deliverable)
		}
	}, time.Now().UnixNano())
	return totals.sorted(), err
}

func (v storedView) Conversations(f Filter) ([]Status, error) {
	now := instantOf(time.Now())
	limit := f.Limit
	if limit <= 0 {
		limit = -1 // SQLite's "all"
	}
	s, err := v.load(`WHERE ?2 IN ('', queue) AND ?3 IN (0, tag) AND (?4 = '' OR ?4 = `+storedState+`)
		ORDER BY quarantined DESC, in_flight DESC, id LIMIT ?5`, int64(now), f.Queue, f.Tag, string(f.State), limit)
	return s.list(f, now), err
}

func (v storedView) Conversation(id ID) (Status, []Message, error) {
	s, err := v.load("WHERE id = ?", int64(id))
	if err != nil {
		return Status{}, nil, err
	}
	c := s.conversations[id]
	if c == nil {
		return Status{}, nil, errNoConversation(id)
	}
	status := c.status(instantOf(time.Now()))
	messages, err := readMessages(v.store, status)
	return status, messages, err
}

func (v storedView) load(clauses string, args ...any) (*schedule, error) {
	s := newSchedule()
	err := s.loadQueues(v.store)
	if err == nil {
		err = s.loadConversations(v.store, clauses, args)
	}
	return &s, err
}
