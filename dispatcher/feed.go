package dispatcher

import (
	"slices"
	"sync"

	"github.com/maintd/maintd/state/history"
)

// feedKept is how many entries a follower may fall behind without missing any.
const feedKept = 2048

// feed keeps a run's latest steps and events for its followers.
type feed struct {
	mu      sync.Mutex
	entries []feedEntry
	dropped int
}

// feedEntry is a step or an event.
type feedEntry struct {
	step  *history.Step
	event *history.Event
}

func (f *feed) add(entry feedEntry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.entries) == 2*feedKept {
		f.entries = slices.Delete(f.entries, 0, feedKept)
		f.dropped += feedKept
	}
	f.entries = append(f.entries, entry)
}

// fill adds the entries after those seen to an update, and returns how many have been seen with them.
func (f *feed) fill(u *Update, seen int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range f.entries[max(seen-f.dropped, 0):] {
		if entry.step != nil {
			u.Steps = append(u.Steps, *entry.step)
		} else {
			u.Events = append(u.Events, *entry.event)
		}
	}
	return f.dropped + len(f.entries)
}
