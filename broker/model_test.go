package broker_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/broker"
)

// model is the broker written plainly: a list, searched from the start for
// every question.
type model struct {
	conversations []*modelConversation
	limits        map[string]int
	disabled      map[string]bool
	paused        map[int64]bool // tags for which Admit says Wait
}

type modelConversation struct {
	broker.Conversation
	id       broker.ID
	messages []broker.Message
	timer    time.Time
	reader   int // 0 unless running

	quarantined, ending, held bool
	cleanedUp                 bool // but its handler has not answered yet
}

func (m *model) find(id broker.ID) *modelConversation {
	if i := slices.IndexFunc(m.conversations, func(c *modelConversation) bool { return c.id == id }); i >= 0 {
		return m.conversations[i]
	}
	return nil
}

func (m *model) where(keep func(*modelConversation) bool) (found []*modelConversation) {
	for _, c := range m.conversations {
		if keep(c) {
			found = append(found, c)
		}
	}
	return found
}

func (m *model) remove(c *modelConversation) {
	if c.reader != 0 {
		c.cleanedUp, c.messages = true, nil
		return
	}
	m.conversations = m.where(func(other *modelConversation) bool { return other != c })
}

func (m *model) running(queue string) []*modelConversation {
	return m.where(func(c *modelConversation) bool { return c.reader != 0 && c.Queue == queue })
}

func (m *model) freeReader(queue string) int {
	for number := 1; ; number++ {
		if !slices.ContainsFunc(m.running(queue), func(c *modelConversation) bool { return c.reader == number }) {
			return number
		}
	}
}

func (m *model) locked(group string) bool {
	return group != "" && len(m.where(func(c *modelConversation) bool { return c.reader != 0 && c.Group == group })) > 0
}

// next returns the conversation that queue has to start now, or nil.
func (m *model) next(queue string) *modelConversation {
	ready := m.where(func(c *modelConversation) bool {
		return c.Queue == queue && len(c.messages) > 0 && c.reader == 0 && !c.quarantined && !c.held &&
			!m.paused[c.Tag] && !m.locked(c.Group) && !c.timer.After(time.Now())
	})
	if len(ready) == 0 || m.disabled[queue] || len(m.running(queue)) >= m.limits[queue] {
		return nil
	}
	return slices.MinFunc(ready, func(a, b *modelConversation) int {
		return cmp.Or(b.Priority-a.Priority, b.Rank.Tier-a.Rank.Tier, cmp.Compare(b.Rank.Score, a.Rank.Score), int(a.id-b.id))
	})
}

func (c *modelConversation) overdue() bool {
	return !c.Lifetime.IsZero() && !c.Lifetime.After(time.Now()) && c.reader == 0 && !c.quarantined
}

func (c *modelConversation) done() bool { return c.ending && len(c.messages) == 0 && c.reader == 0 }

// describe is the part of a conversation that the model and both views share.
func describe(id broker.ID, tag int64, quarantined, inFlight bool, messages []broker.Message) string {
	text := fmt.Sprintf("%d: tag %d, quarantined %t, in flight %t,", id, tag, quarantined, inFlight)
	for _, m := range messages {
		text += fmt.Sprintf(" %s/%d", m.Body, m.Deliveries)
	}
	return text
}
