package broker

import "slices"

// schedule is the broker's memory: which conversation could start next, and
// why the others cannot. It does no I/O.
type schedule struct {
	conversations map[ID]*conversation
	queues        map[string]*queue
	groups        map[string]*group // only those locked or waited for
	quarantine    map[string][]*conversation
	alarms        alarmHeap
	toDispatch    []*queue // those on which something may now start
}

type queue struct {
	name       string
	service    *Service        // nil until served
	unserved   []*conversation // loaded, and waiting for a service
	disabled   string          // the reason, or ""
	maxReaders int
	readers    []*reader // by number from 1, with nil for a free one
	busy       int
	backlogs   map[int64]*backlog
	marked     bool // it is in toDispatch
}

// backlog holds one tag's deliverable conversations on one queue, so that a single
// Wait covers them all.
type backlog struct {
	ready, held heap
	size        int    // with those parked on a group
	waiting     bool   // Admit said so in this round
	reason      string // of the last Wait
}

// group is a lock and the conversations that found it taken. While it is free,
// each backlog's best parked conversation has one at least as good in the ready
// heap, so a crowd on one group costs no more than a crowd on many.
type group struct {
	locked bool
	parked map[*backlog]*heap
}

func newSchedule() schedule {
	return schedule{
		conversations: map[ID]*conversation{},
		queues:        map[string]*queue{},
		groups:        map[string]*group{},
		quarantine:    map[string][]*conversation{},
	}
}

func (s *schedule) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{name: name, backlogs: map[int64]*backlog{}}
		s.queues[name] = q
	}
	return q
}

func (s *schedule) serve(q *queue, service *Service) {
	q.service = service
	q.maxReaders = service.MaxReaders
	for _, c := range q.unserved {
		s.move(c, func() {})
	}
	q.unserved = nil
	s.markForDispatch(q)
}

func (s *schedule) markForDispatch(q *queue) {
	if !q.marked {
		q.marked = true
		s.toDispatch = append(s.toDispatch, q)
	}
}

// move applies a change and files the conversation where it then belongs.
func (s *schedule) move(c *conversation, change func()) {
	s.unplace(c)
	change()
	s.place(c)
}

func (s *schedule) place(c *conversation) {
	if c.quarantined && !c.gone {
		s.quarantine[c.group] = append(s.quarantine[c.group], c)
	}
	if c.quarantined || c.gone || c.reader != nil || c.queue.service == nil {
		return
	}
	if c.alarm() != never {
		s.alarms.add(c)
	}
	if c.pending() == 0 || c.timer != never {
		return
	}
	c.backlog = c.queue.backlogs[c.tag]
	if c.backlog == nil {
		c.backlog = &backlog{}
		c.queue.backlogs[c.tag] = c.backlog
	}
	c.backlog.size++
	if c.held != "" {
		c.backlog.held.add(c)
	} else {
		c.backlog.ready.add(c)
	}
}

func (s *schedule) unplace(c *conversation) {
	if c.quarantined {
		others := slices.DeleteFunc(s.quarantine[c.group], func(x *conversation) bool { return x == c })
		s.quarantine[c.group] = others
		if len(others) == 0 {
			delete(s.quarantine, c.group)
		}
	}
	if c.hasAlarm {
		s.alarms.remove(c)
	}
	if c.backlog == nil {
		return
	}
	c.heap.remove(c)
	if g := s.groups[c.group]; g != nil {
		s.unpark(c.group, g, c.backlog)
	}
	c.backlog.size--
	if c.backlog.size == 0 {
		delete(c.queue.backlogs, c.tag)
	}
	c.backlog = nil
}

// best returns the first conversation of q that could start, or nil.
func (s *schedule) best(q *queue, now instant) (best *conversation) {
	for _, bl := range q.backlogs {
		if bl.waiting {
			continue
		}
		// An overdue conversation marks the queue again when it expires.
		c := s.firstFree(bl)
		if c != nil && !c.lifetime.reached(now) && (best == nil || c.goesBefore(best)) {
			best = c
		}
	}
	return best
}

// firstFree parks conversations until the backlog's best is one whose group is free.
func (s *schedule) firstFree(bl *backlog) *conversation {
	for bl.ready.Len() > 0 {
		c := bl.ready.top()
		g := s.groups[c.group]
		if g == nil || !g.locked {
			return c
		}
		if g.parked == nil {
			g.parked = map[*backlog]*heap{}
		}
		if g.parked[bl] == nil {
			g.parked[bl] = &heap{}
		}
		bl.ready.remove(c)
		g.parked[bl].add(c)
	}
	return nil
}

// unpark makes the backlog's best conversation on a free group ready again, and
// forgets what is no longer in use.
func (s *schedule) unpark(name string, g *group, bl *backlog) {
	if parked := g.parked[bl]; parked != nil {
		if !g.locked && parked.Len() > 0 {
			c := parked.top()
			parked.remove(c)
			bl.ready.add(c)
			s.markForDispatch(c.queue)
		}
		if parked.Len() == 0 {
			delete(g.parked, bl)
		}
	}
	if !g.locked && len(g.parked) == 0 {
		delete(s.groups, name)
	}
}

func (s *schedule) lock(name string) {
	if g := s.groups[name]; g != nil {
		g.locked = true
	} else if name != "" {
		s.groups[name] = &group{locked: true}
	}
}

func (s *schedule) unlock(name string) {
	g := s.groups[name]
	if g == nil {
		return
	}
	g.locked = false
	if len(g.parked) == 0 {
		delete(s.groups, name)
	}
	for bl := range g.parked {
		s.unpark(name, g, bl)
	}
}

func (s *schedule) wake() {
	for _, q := range s.queues {
		if len(q.backlogs) > 0 {
			s.markForDispatch(q)
		}
	}
}

func (s *schedule) release(tag int64) {
	for _, q := range s.queues {
		bl := q.backlogs[tag]
		if bl == nil {
			continue
		}
		for _, c := range slices.Clone(bl.held.items) {
			s.move(c, func() { c.held = "" })
		}
		s.markForDispatch(q)
	}
}

// takeReader gives r the lowest free reader number.
func (q *queue) takeReader(r *reader) (number int) {
	i := slices.Index(q.readers, nil)
	if i < 0 {
		i = len(q.readers)
		q.readers = append(q.readers, nil)
	}
	q.readers[i] = r
	q.busy++
	return i + 1
}

func (q *queue) freeReader(number int) {
	q.readers[number-1] = nil
	q.busy--
}
