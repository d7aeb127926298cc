package broker

import (
	"database/sql"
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

func (v storedView) Queues() ([]QueueStatus, error) {
	s := newSchedule()
	if err := s.loadQueues(v.store.DB()); err != nil {
		return nil, v.store.Explain(err)
	}
	totals := s.newTally()
	err := eachRow(v.store.DB(), func(rows *sql.Rows) error {
		var tag int64
		var name string
		var conversations, quarantined, depth, deliverable int
		err := rows.Scan(&tag, &name, &conversations, &quarantined, &depth, &deliverable)
		queue := s.queue(name)
		if totals[queue] == nil {
			totals[queue] = queue.emptyStatus()
		}
		q := totals[queue]
		q.Conversations += conversations
		q.Quarantined += quarantined
		q.Depth += depth
		if q.addTag(tag); !q.Enabled && deliverable > 0 {
			q.addHeld(queue.heldReason(), deliverable)
		}
		return err
	}, `SELECT tag, queue, count(*), sum(quarantined), sum((tail - head) * (NOT quarantined)),
			sum((tail - head) * (NOT (quarantined OR in_flight OR timer > ?)))
		FROM conversations GROUP BY tag, queue`, time.Now().UnixNano())
	return totals.sorted(), v.store.Explain(err)
}

func (v storedView) Conversations(f Filter) ([]Status, error) {
	now, limit := instantOf(time.Now()), f.Limit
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
	messages, err := readMessages(v.store.DB(), status)
	return status, messages, v.store.Explain(err)
}

func (v storedView) load(clauses string, args ...any) (*schedule, error) {
	s := newSchedule()
	err := s.loadQueues(v.store.DB())
	if err == nil {
		err = s.loadConversations(v.store.DB(), clauses, args)
	}
	return &s, v.store.Explain(err)
}
