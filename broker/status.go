package broker

import (
	"cmp"
	"slices"
	"time"
)

// State is where a conversation stands.
type State string

const (
	Quarantined State = "quarantined" // its first message is poison
	Running     State = "running"
	Interrupted State = "interrupted" // its owner died during a delivery, and no new one serves its queue
	Idle        State = "idle"        // it has no message
	Delayed     State = "delayed"     // by its timer
	Held        State = "held"        // by Admit or by a disabled queue
	Waiting     State = "waiting"     // for a reader, its group or its turn
)

// States lists every State.
var States = []State{Quarantined, Running, Interrupted, Idle, Delayed, Held, Waiting}

// Status describes a conversation.
type Status struct {
	ID         ID        `json:"id"`
	Queue      string    `json:"queue"`
	Tag        int64     `json:"tag"`
	Group      string    `json:"group"`
	Label      string    `json:"label"`
	Priority   int       `json:"priority"`
	State      State     `json:"state"`
	Pending    int       `json:"pending_messages"`
	Deliveries int       `json:"deliveries"` // of the first pending message
	Reader     int       `json:"reader,omitzero"`
	LastError  string    `json:"last_error,omitzero"`
	HeldReason string    `json:"held_reason,omitzero"`
	Timer      time.Time `json:"timer,omitzero"`
	Lifetime   time.Time `json:"lifetime,omitzero"`
}

// QueueStatus describes a queue.
type QueueStatus struct {
	Name           string      `json:"name"`
	Enabled        bool        `json:"enabled"`
	DisabledReason string      `json:"disabled_reason,omitzero"`
	Readers        int         `json:"readers"`
	MaxReaders     int         `json:"max_readers"` // 0 while nobody serves it
	Depth          int         `json:"depth"`       // pending messages, without those in quarantine
	Conversations  int         `json:"conversations"`
	Quarantined    int         `json:"quarantined"` // conversations
	Held           []HeldCount `json:"held,omitzero"`
	Tags           []int64     `json:"tags,omitzero"` // of its conversations, ascending
}

// HeldMessages adds up Held.
func (q QueueStatus) HeldMessages() (n int) {
	for _, held := range q.Held {
		n += held.Messages
	}
	return n
}

// HeldCount is the number of a queue's messages held for one reason.
type HeldCount struct {
	Reason   string `json:"reason"`
	Messages int    `json:"messages"`
}

// Filter selects conversations. Zero fields select all.
type Filter struct {
	Queue string `json:"queue,omitzero"`
	Tag   int64  `json:"tag,omitzero"`
	State State  `json:"state,omitzero"`
	Limit int    `json:"limit,omitzero"`
}

// state has a twin in SQL, storedState.
func (c *conversation) state(now instant) (state State, heldReason string) {
	switch {
	case c.quarantined:
		return Quarantined, ""
	case c.reader != nil:
		return Running, ""
	case c.inFlight && c.queue.service == nil:
		return Interrupted, ""
	case c.pending() == 0:
		return Idle, ""
	case c.timer > now:
		return Delayed, ""
	case c.queue.disabled != "":
		return Held, c.queue.heldReason()
	case c.held != "":
		return Held, c.held
	case c.backlog != nil && c.backlog.reason != "":
		return Held, c.backlog.reason
	}
	return Waiting, ""
}

func (q *queue) heldReason() string { return "queue disabled: " + q.disabled }

func (c *conversation) status(now instant) Status {
	s := Status{
		ID: c.id, Queue: c.queue.name, Tag: c.tag, Group: c.group, Label: c.label, Priority: c.priority,
		Pending: c.pending(), Deliveries: c.deliveries, LastError: c.lastError, Lifetime: c.lifetime.time(),
	}
	s.State, s.HeldReason = c.state(now)
	switch s.State {
	case Running:
		s.Reader = c.reader.Reader
	case Delayed:
		s.Timer = c.timer.time()
	}
	return s
}

// list puts the conversations that need attention first, then the oldest.
func (s *schedule) list(f Filter, now instant) []Status {
	type match struct {
		urgency int
		id      ID
	}
	var matches []match
	for _, c := range s.conversations {
		if f.Queue != "" && c.queue.name != f.Queue || f.Tag != 0 && c.tag != f.Tag {
			continue
		}
		if state, _ := c.state(now); f.State == "" || state == f.State {
			matches = append(matches, match{c.urgency(), c.id})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(b.urgency, a.urgency), cmp.Compare(a.id, b.id))
	})
	if f.Limit > 0 {
		matches = matches[:min(f.Limit, len(matches))]
	}
	list := make([]Status, len(matches))
	for i, m := range matches {
		list[i] = s.conversations[m.id].status(now)
	}
	return list
}

func (c *conversation) urgency() int {
	switch {
	case c.quarantined:
		return 2
	case c.inFlight:
		return 1
	}
	return 0
}

// tally adds up the queues of a schedule.
type tally map[*queue]*QueueStatus

func (s *schedule) newTally() tally {
	t := tally{}
	for _, q := range s.queues {
		t[q] = q.emptyStatus()
	}
	return t
}

func (q *queue) emptyStatus() *QueueStatus {
	return &QueueStatus{
		Name: q.name, Enabled: q.disabled == "", DisabledReason: q.disabled,
		Readers: q.busy, MaxReaders: q.maxReaders,
	}
}

func (q *QueueStatus) addTag(tag int64) {
	if i, found := slices.BinarySearch(q.Tags, tag); !found {
		q.Tags = slices.Insert(q.Tags, i, tag)
	}
}

func (q *QueueStatus) addHeld(reason string, messages int) {
	i, found := slices.BinarySearchFunc(q.Held, reason, func(h HeldCount, reason string) int {
		return cmp.Compare(h.Reason, reason)
	})
	if !found {
		q.Held = slices.Insert(q.Held, i, HeldCount{Reason: reason})
	}
	q.Held[i].Messages += messages
}

func (t tally) sorted() []QueueStatus {
	queues := make([]QueueStatus, 0, len(t))
	for _, q := range t {
		queues = append(queues, *q)
	}
	slices.SortFunc(queues, func(a, b QueueStatus) int { return cmp.Compare(a.Name, b.Name) })
	return queues
}
