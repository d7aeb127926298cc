package broker

// Cleanup removes the conversations of a tag, on all queues, with no notice.
// Those in quarantine stay. Running handlers are cancelled and their answers
// are consumed; it returns when that is committed. Until then a Begin with the
// tag is dropped, like every Send. Afterwards the tag is as good as new.
func (b *Broker) Cleanup(tag int64) error {
	var running []*reader
	err := b.Write(func(tx *Tx) error {
		b.cleaning[tag]++
		running = b.removeTag(tag)
		if err := tx.deleteTag(tag); err != nil {
			tx.Fail(err)
		}
		return nil
	})
	for _, r := range running {
		<-r.done
	}
	if err != nil {
		return err
	}
	return b.Write(func(*Tx) error {
		b.cleaning[tag]--
		if b.cleaning[tag] == 0 {
			delete(b.cleaning, tag)
		}
		return nil
	})
}

// removeTag goes around Tx.edit, which would delete the rows one by one.
func (s *schedule) removeTag(tag int64) (running []*reader) {
	for _, c := range s.conversations {
		if c.tag != tag || c.quarantined {
			continue
		}
		s.move(c, func() {
			c.gone = true
			c.stored = false
			c.head = c.tail
		})
		s.markForDispatch(c.queue)
		s.forgetIfGone(c)
		if c.reader != nil {
			c.reader.cancel(ErrCleanedUp)
			running = append(running, c.reader)
		}
	}
	return running
}

// CleanupConversation is Tx.EndWithCleanup, and waits for a running handler as
// Cleanup does.
func (b *Broker) CleanupConversation(id ID) error {
	var running *reader
	err := b.Write(func(tx *Tx) error {
		if c := b.conversations[id]; c != nil {
			running = c.reader
		}
		return tx.EndWithCleanup(id)
	})
	if running != nil {
		<-running.done
	}
	if err != nil {
		return err
	}
	return b.store.Err()
}
