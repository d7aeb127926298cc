package broker_test

import (
	"errors"
	"time"

	"pgregory.net/rapid"

	"github.com/maintd/maintd/broker"
)

// The operations that TestAgainstModel draws from.

func (g *game) begin(t *rapid.T) {
	c := &modelConversation{ending: rapid.Bool().Draw(t, "end"), Conversation: broker.Conversation{
		Queue: anyQueue.Draw(t, "queue"), Group: anyGroup.Draw(t, "group"), Tag: anyTag.Draw(t, "tag"),
		Priority: rapid.IntRange(4, 6).Draw(t, "priority"), Rank: anyRank.Draw(t, "rank"),
		DisableOnPoison: rapid.IntRange(0, 5).Draw(t, "disable") == 5,
	}}
	if lifetime := rapid.SampledFrom([]int{0, 0, 0, -1, 3, 20}).Draw(t, "lifetime"); lifetime != 0 {
		c.Lifetime = time.Now().Add(time.Duration(lifetime) * time.Second)
	}
	counts := rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 3, 4, 4, 5}), 0, 3).Draw(t, "deliveries")
	g.write(t, func(tx *broker.Tx) (err error) {
		c.id, err = tx.Begin(c.Conversation)
		g.expect(c.id > g.lastID, "id %d after %d", c.id, g.lastID)
		g.lastID, g.conversations = c.id, append(g.conversations, c)
		for _, deliveries := range counts {
			err = errors.Join(err, g.send(tx, c, deliveries))
		}
		if c.ending {
			err = errors.Join(err, tx.End(c.id))
		}
		return err
	})
}

func (g *game) change(t *rapid.T) {
	c := g.pick(t, func(*modelConversation) bool { return true })
	rank := anyRank.Draw(t, "rank")
	change := rapid.SampledFrom([]string{"send", "rank", "requeue", "hold", "end", "error", "cleanup"}).Draw(t, "change")
	g.write(t, func(tx *broker.Tx) error {
		switch change {
		case "send":
			return g.send(tx, c, 0)
		case "rank":
			c.Rank = rank
			return tx.SetRank(c.id, rank)
		case "requeue":
			g.toRank[c.id] = rank
		case "hold":
			g.toHold[c.id] = true
		case "end":
			c.ending = true
			return tx.End(c.id)
		case "error":
			g.remove(c)
			g.endings[c.id] = errPlayed
			return tx.EndWithError(c.id, errPlayed)
		case "cleanup":
			g.remove(c)
			return tx.EndWithCleanup(c.id)
		}
		return nil
	})
}

// undone changes everything in a transaction that fails, and the model not at all.
func (g *game) undone(t *rapid.T) {
	end := rapid.Bool().Draw(t, "end")
	err := g.broker.Write(func(tx *broker.Tx) error {
		id, _ := tx.Begin(broker.Conversation{Queue: "a"})
		_ = tx.Send(id, step("undone"))
		for _, c := range g.conversations {
			_ = errors.Join(tx.Send(c.id, step("undone")), tx.SetRank(c.id, broker.Rank{Tier: 9}), tx.Resume(c.id, 9))
			if end {
				_ = tx.EndWithError(c.id, errPlayed)
			}
		}
		return errPlayed
	})
	g.expect(errors.Is(err, errPlayed), "a failed transaction returned %v", err)
}

func (g *game) answer(t *rapid.T) {
	c := g.pick(t, func(c *modelConversation) bool { return c.reader != 0 })
	switch rapid.SampledFrom([]string{"reply", "retry", "retry", "poison", "follow up", "later", "refund", "end"}).Draw(t, "answer") {
	case "reply":
		g.give(c, broker.Replied, broker.Reply(nil))
	case "follow up":
		g.give(c, broker.Replied, broker.Reply([]byte("follow up")))
	case "retry":
		g.give(c, broker.Retried, broker.Retry(nil, errPlayed))
	case "poison":
		g.give(c, broker.Poisoned, broker.Poison(nil, errPlayed))
	case "later":
		g.give(c, broker.Refunded, broker.Later(nil, 3*time.Second))
	case "refund":
		g.give(c, broker.Refunded, broker.Refund(nil))
	case "end":
		g.give(c, broker.Ended, broker.End(nil, errPlayed))
	}
}

func (g *game) give(c *modelConversation, kind broker.NoticeKind, answer broker.Answer) {
	g.given = kind
	g.handlers[c.id].answer <- answer
}

func (g *game) control(t *rapid.T) {
	queue, tag := anyQueue.Draw(t, "queue"), anyTag.Draw(t, "tag")
	switch rapid.SampledFrom([]string{"limit", "pause", "release", "switch"}).Draw(t, "control") {
	case "limit":
		g.limits[queue] = rapid.IntRange(1, 4).Draw(t, "limit")
		g.broker.SetMaxReaders(queue, g.limits[queue])
	case "pause":
		g.paused[tag] = !g.paused[tag]
		g.broker.Wake()
	case "release":
		for _, c := range g.conversations {
			c.held = c.held && c.Tag != tag
		}
		g.broker.Release(tag)
	case "switch":
		if g.disabled[queue] = !g.disabled[queue]; g.disabled[queue] {
			must(t, g.broker.Disable(queue, "played"))
		} else {
			must(t, g.broker.Enable(queue))
		}
	}
}

func (g *game) repair(t *rapid.T) {
	c := g.pick(t, func(c *modelConversation) bool { return c.quarantined })
	if rapid.Bool().Draw(t, "resume") {
		c.Tag, c.quarantined, c.Lifetime, c.messages[0].Deliveries = anyTag.Draw(t, "tag"), false, time.Time{}, 0
		g.write(t, func(tx *broker.Tx) error { return tx.Resume(c.id, c.Tag) })
		return
	}
	old := g.where(func(other *modelConversation) bool { return other.quarantined && other.Group == c.Group })
	for _, c := range old {
		g.remove(c)
	}
	g.write(t, func(tx *broker.Tx) error {
		tx.Supersede(c.Group) // the next check finds any that stays, or that goes without cause
		return nil
	})
}

func (g *game) sleep(t *rapid.T) {
	g.write(t, func(*broker.Tx) error { return nil }) // hands the model over to the writer, which timers will wake
	time.Sleep(time.Duration(rapid.IntRange(1, 12).Draw(t, "seconds")) * time.Second)
}

func (g *game) rare(t *rapid.T) {
	switch rapid.SampledFrom([]string{"cleanup", "crash", "restart"}).Draw(t, "event") {
	case "cleanup":
		g.cleanup(t, anyTag.Draw(t, "tag"), rapid.Bool().Draw(t, "quarantined too"))
	case "crash":
		g.crash(t)
	case "restart":
		g.stop()
		g.start(t, g.store.Dir())
	}
}

func (g *game) cleanup(t *rapid.T, tag int64, quarantinedToo bool) {
	var quarantined []*modelConversation
	for _, c := range g.conversations {
		if c.Tag == tag && c.quarantined {
			quarantined = append(quarantined, c)
		} else if c.Tag == tag {
			g.remove(c)
		}
	}
	must(t, g.broker.Cleanup(tag))
	if quarantinedToo {
		for _, c := range quarantined {
			g.remove(c)
			must(t, g.broker.CleanupConversation(c.id))
		}
	}
}
