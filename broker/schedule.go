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
	stirred       []*queue // those on which something may now start
}

type queue struct {
	name       string
	service    *Service        // nil until served
	dormant    []*conversation // loaded, and waiting for a service
	disabled   string          // the reason, or ""
	maxReaders int
	readers    []*reader // by number from 1, with nil for a free one
	busy       int
	lanes      map[int64]*lane
	stirred    bool
}

// lane holds one tag's deliverable conversations on one queue, so that a single
// Wait covers them all.
type lane struct {
	ready, held heap
	size        int    // with those parked on a group
	waiting     bool   // Admit said so in this round
	reason      string // of the last Wait
}

// group is a lock and the conversations that found it taken. While it is free,
// each lane's best parked conversation has one at least as good in the ready
// heap, so a crowd on one group costs no more than a crowd on many.
type group struct {
	locked bool
	parked map[*lane]*heap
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
		q = &queue{name: name, lanes: map[int64]*lane{}}
		s.queues[name] = q
	}
	return q
}

func (s *schedule) serve(q *queue, service *Service) {
	q.service, q.maxReaders = service, service.MaxReaders
	for _, c := range q.dormant {
		s.move(c, func() {})
	}
	q.dormant = nil
	s.stir(q)
}

func (s *schedule) stir(q *queue) {
	if !q.stirred {
		q.stirred = true
		s.stirred = append(s.stirred, q)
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
	if c.lane = c.queue.lanes[c.tag]; c.lane == nil {
		c.lane = &lane{}
		c.queue.lanes[c.tag] = c.lane
	}
	c.lane.size++
	if c.held != "" {
		c.lane.held.add(c)
	} else {
		c.lane.ready.add(c)
	}
}

func (s *schedule) unplace(c *conversation) {
	if c.quarantined {
		others := slices.DeleteFunc(s.quarantine[c.group], func(x *conversation) bool { return x == c })
		if s.quarantine[c.group] = others; len(others) == 0 {
			delete(s.quarantine, c.group)
		}
	}
	if c.hasAlarm {
		s.alarms.remove(c)
	}
	if c.lane == nil {
		return
	}
	c.heap.remove(c)
	if g := s.groups[c.group]; g != nil {
		s.unpark(c.group, g, c.lane)
	}
	if c.lane.size--; c.lane.size == 0 {
		delete(c.queue.lanes, c.tag)
	}
	c.lane = nil
}

// best returns the first conversation of q that could start, or nil.
func (s *schedule) best(q *queue, now instant) (best *conversation) {
	for _, l := range q.lanes {
		if l.waiting {
			continue
		}
		// An overdue conversation stirs the queue again when it expires.
		if c := s.firstFree(l); c != nil && !c.lifetime.reached(now) && (best == nil || c.goesBefore(best)) {
			best = c
		}
	}
	return best
}

// firstFree parks conversations until the lane's best is one whose group is free.
func (s *schedule) firstFree(l *lane) *conversation {
	for l.ready.Len() > 0 {
		c := l.ready.top()
		g := s.groups[c.group]
		if g == nil || !g.locked {
			return c
		}
		if g.parked == nil {
			g.parked = map[*lane]*heap{}
		}
		if g.parked[l] == nil {
			g.parked[l] = &heap{}
		}
		l.ready.remove(c)
		g.parked[l].add(c)
	}
	return nil
}

// unpark makes the lane's best conversation on a free group ready again, and
// forgets what is no longer in use.
func (s *schedule) unpark(name string, g *group, l *lane) {
	if parked := g.parked[l]; parked != nil {
		if !g.locked && parked.Len() > 0 {
			c := parked.top()
			parked.remove(c)
			l.ready.add(c)
			s.stir(c.queue)
		}
		if parked.Len() == 0 {
			delete(g.parked, l)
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
	for l := range g.parked {
		s.unpark(name, g, l)
	}
}

func (s *schedule) wake() {
	for _, q := range s.queues {
		if len(q.lanes) > 0 {
			s.stir(q)
		}
	}
}

func (s *schedule) release(tag int64) {
	for _, q := range s.queues {
		l := q.lanes[tag]
		if l == nil {
			continue
		}
		for _, c := range slices.Clone(l.held.items) {
			s.move(c, func() { c.held = "" })
		}
		s.stir(q)
	}
}

// seat gives r the lowest free reader number.
func (q *queue) seat(r *reader) (number int) {
	i := slices.Index(q.readers, nil)
	if i < 0 {
		i, q.readers = len(q.readers), append(q.readers, nil)
	}
	q.readers[i] = r
	q.busy++
	return i + 1
}

func (q *queue) unseat(number int) {
	q.readers[number-1] = nil
	q.busy--
}
