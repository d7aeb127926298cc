package broker

import (
	"cmp"

	"github.com/maintd/maintd/state"
)

const (
	// idsPerReservation spares most commits a write to conversation_ids.
	idsPerReservation = 1000

	interruptedError = "maintd stopped during the delivery"

	conversationColumns = `tag, queue, id, head, tail, deliveries, in_flight, quarantined, ending, timer,
		last_error, tier, score, priority, lifetime, disable_on_poison, group_key, label`
)

func (b *Broker) load() error {
	if err := b.store.DB().QueryRow("SELECT reserved FROM conversation_ids").Scan(&b.reservedID); err != nil {
		return b.store.Explain(err)
	}
	b.lastID = b.reservedID
	if err := b.loadQueues(b.store); err != nil {
		return err
	}
	return b.loadConversations(b.store, "", nil)
}

func (s *schedule) loadQueues(store *state.Store) error {
	type disabled struct{ queue, reason string }
	fields := func(d *disabled) []any { return []any{&d.queue, &d.reason} }
	return state.Each(store, "SELECT name, reason FROM disabled_queues", fields, func(d disabled) {
		s.queue(d.queue).disabled = d.reason
	})
}

// storedConversation is a row of conversationColumns.
type storedConversation struct {
	id    ID
	queue string
	restorable
}

func (c *storedConversation) fields() []any {
	return []any{
		&c.tag, &c.queue, &c.id, &c.head, &c.tail, &c.deliveries, &c.inFlight, &c.quarantined, &c.ending, &c.timer,
		&c.lastError, &c.rank.Tier, &c.rank.Score, &c.priority, &c.lifetime, &c.disableOnPoison, &c.group, &c.label,
	}
}

func (s *schedule) loadConversations(store *state.Store, clauses string, args []any) error {
	query := "SELECT " + conversationColumns + " FROM conversations " + clauses
	return state.Each(store, query, (*storedConversation).fields, s.addStored, args...)
}

func (s *schedule) addStored(stored storedConversation) {
	c := &conversation{id: stored.id, queue: s.queue(stored.queue), restorable: stored.restorable, stored: true}
	if c.inFlight {
		c.lastError = interruptedError
	}
	c.queue.unserved = append(c.queue.unserved, c)
	s.conversations[c.id] = c
	s.place(c)
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.Exec(query, args...)
	return err
}

// flush writes the rows of the conversations that the transaction touched.
func (tx *Tx) flush() error {
	b := tx.broker
	for _, t := range tx.touched {
		if err := tx.store(t.conversation, t.before.row); err != nil {
			return err
		}
		t.conversation.touched = false
		b.forgetIfGone(t.conversation)
	}
	if b.lastID <= b.reservedID {
		return nil
	}
	b.reservedID = b.lastID + idsPerReservation
	return tx.exec("UPDATE conversation_ids SET reserved = ?", int64(b.reservedID))
}

func (tx *Tx) store(c *conversation, before row) error {
	if c.stored && (c.gone || c.tag != before.tag) {
		c.stored = false
		if err := tx.exec("DELETE FROM conversations WHERE tag = ? AND queue = ? AND id = ?",
			before.tag, c.queue.name, int64(c.id)); err != nil {
			return err
		}
	}
	switch {
	case c.gone && c.pending() > 0:
		c.head = c.tail
		return tx.exec("DELETE FROM messages WHERE tag = ? AND conversation = ?", c.tag, int64(c.id))
	case c.gone, c.stored && c.row == before:
		return nil
	}
	c.stored = true
	// SQLite takes a score of NaN for NULL.
	return tx.exec("REPLACE INTO conversations ("+conversationColumns+
		") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ifnull(?, 0), ?, ?, ?, ?, ?)",
		c.tag, c.queue.name, int64(c.id), c.head, c.tail, c.deliveries, c.inFlight, c.quarantined, c.ending,
		int64(c.timer), c.lastError, c.rank.Tier, c.rank.Score, c.priority, int64(c.lifetime),
		c.disableOnPoison, c.group, c.label)
}

func (tx *Tx) deleteTag(tag int64) error {
	if err := tx.exec("DELETE FROM conversations WHERE tag = ? AND NOT quarantined", tag); err != nil {
		return err
	}
	var kept bool
	if err := tx.QueryRow("SELECT EXISTS (SELECT 1 FROM conversations WHERE tag = ?)", tag).Scan(&kept); err != nil {
		return err
	}
	if !kept { // without a subquery, SQLite deletes in one pass
		return tx.exec("DELETE FROM messages WHERE tag = ?", tag)
	}
	return tx.exec(`DELETE FROM messages WHERE tag = ?1
		AND conversation NOT IN (SELECT id FROM conversations WHERE tag = ?1)`, tag)
}

func (tx *Tx) insertMessage(c *conversation, m Message) error {
	return tx.exec("INSERT INTO messages (tag, conversation, sequence, deliveries, type, body) VALUES (?, ?, ?, ?, ?, ?)",
		c.tag, int64(c.id), c.tail, m.Deliveries, m.Type, m.Body)
}

const whereHead = " FROM messages WHERE tag = ? AND conversation = ? AND sequence = ?"

func (tx *Tx) readHead(c *conversation) (m Message, err error) {
	err = tx.QueryRow("SELECT type, body"+whereHead, c.tag, int64(c.id), c.head).Scan(&m.Type, &m.Body)
	return m, err
}

// dropHead deletes the first message and takes up the count of the next.
func (tx *Tx) dropHead(c *conversation) error {
	if err := tx.exec("DELETE"+whereHead, c.tag, int64(c.id), c.head); err != nil {
		return err
	}
	c.head++
	c.deliveries = 0
	if c.pending() == 0 {
		return nil
	}
	return tx.QueryRow("SELECT deliveries"+whereHead, c.tag, int64(c.id), c.head).Scan(&c.deliveries)
}

func (tx *Tx) retagMessages(c *conversation, tag int64) error {
	return tx.exec("UPDATE messages SET tag = ? WHERE tag = ? AND conversation = ?", tag, c.tag, int64(c.id))
}

func readMessages(from state.Source, c Status) ([]Message, error) {
	const query = "SELECT type, body, deliveries FROM messages WHERE tag = ? AND conversation = ? ORDER BY sequence"
	fields := func(m *Message) []any { return []any{&m.Type, &m.Body, &m.Deliveries} }
	messages, err := state.Query(from, query, fields, c.Tag, int64(c.ID))
	if len(messages) > 0 {
		messages[0].Deliveries = c.Deliveries // the conversation keeps the count of its first
	}
	return messages, err
}

func (tx *Tx) disable(q *queue, reason string) error {
	reason = cmp.Or(reason, "no reason given")
	err := tx.exec("REPLACE INTO disabled_queues (name, reason) VALUES (?, ?)", q.name, reason)
	if err == nil {
		q.disabled = reason
	}
	return err
}

func (tx *Tx) enable(q *queue) error {
	err := tx.exec("DELETE FROM disabled_queues WHERE name = ?", q.name)
	if err == nil {
		q.disabled = ""
		tx.broker.markForDispatch(q)
	}
	return err
}
