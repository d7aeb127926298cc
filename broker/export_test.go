package broker

// Remembered counts what the broker keeps in memory on behalf of conversations.
func (b *Broker) Remembered() (n int) {
	_ = b.Write(func(*Tx) error {
		n = len(b.conversations) + len(b.groups) + len(b.quarantine) + len(b.alarms) + len(b.cleaning)
		for _, q := range b.queues {
			n += len(q.backlogs) + len(q.unserved) + q.busy
		}
		return nil
	})
	return n
}
