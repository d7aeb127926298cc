package broker

import (
	"cmp"
	"time"
)

// ID names a conversation. A state directory never gives out the same one twice.
type ID int64

// Conversation is what Begin needs to know.
type Conversation struct {
	Queue string

	// Group is locked, across all queues, while a message is delivered. The
	// empty group locks nothing.
	Group string

	Tag      int64 // gathers conversations for Wait, Release and Cleanup
	Priority int   // 1 to 10, and higher goes first; 0 means 5
	Rank     Rank
	Lifetime time.Time // when it expires; zero means never
	Label    string    // for people

	// DisableOnPoison makes a poison message disable the whole queue, as in
	// Service Broker, besides quarantining its conversation.
	DisableOnPoison bool
}

// Rank orders conversations of equal priority: the higher Tier goes first, then
// the higher Score, then the older conversation.
type Rank struct {
	Tier  int
	Score float64
}

func (r Rank) compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Tier, other.Tier), cmp.Compare(r.Score, other.Score))
}

// conversation is the head of an open conversation. Its messages stay on disk.
type conversation struct {
	id    ID
	queue *queue
	restorable

	reader  *reader // delivering its first message, or nil
	held    string  // Admit's reason to Hold
	stored  bool    // it has a row
	touched bool    // by the transaction in progress

	// Where the schedule has put it.
	hasAlarm   bool
	heapIndex  int32
	alarmIndex int32
	backlog    *backlog
	heap       *heap
}

// restorable is what a failed transaction restores.
type restorable struct {
	row
	rank    Rank  // only a hint, so it is stored when the row next changes
	gone    bool  // ended, and forgotten once no handler has it
	failure error // from EndWithError, until Consume has heard
}

// row is what has to be on disk. The migration describes the columns.
type row struct {
	tag             int64
	head, tail      int
	deliveries      int
	priority        int
	timer, lifetime instant
	inFlight        bool
	quarantined     bool
	ending          bool
	disableOnPoison bool
	lastError       string
	group, label    string
}

func (c *conversation) pending() int { return c.tail - c.head }

func (c *conversation) goesBefore(other *conversation) bool {
	return cmp.Or(cmp.Compare(c.priority, other.priority), c.rank.compare(other.rank), cmp.Compare(other.id, c.id)) > 0
}

// alarm returns the earlier of the timer and the lifetime.
func (c *conversation) alarm() instant {
	if c.timer == never || c.lifetime.reached(c.timer) {
		return c.lifetime
	}
	return c.timer
}

// instant is a time in Unix nanoseconds, a third the size of a time.Time.
type instant int64

const never instant = 0

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return never
	}
	return instant(t.Sub(time.Unix(0, 0))) // Sub saturates where UnixNano overflows
}

func (i instant) reached(now instant) bool { return i != never && i <= now }

func (i instant) time() time.Time {
	if i == never {
		return time.Time{}
	}
	return time.Unix(0, int64(i))
}
