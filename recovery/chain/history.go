package chain

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"
)

// history holds a database's backups. It answers each question without a scan,
// since a walk asks once for each of tens of thousands of log backups.
type history struct {
	// sets holds them from oldest to newest.
	sets       []*Set
	all, links index
	// fulls holds those that can be a base, newest first.
	fulls map[checkpoint][]*Set
}

type checkpoint struct {
	family string
	lsn    LSN
}

// newHistory orders by LSN, which no clock disturbs. Only forks are ordered by
// time, and the current one comes last whatever the times say.
func newHistory(sets []*Set, current Fork) history {
	h := history{all: newIndex(sets, func(*Set) bool { return true }), fulls: map[checkpoint][]*Set{}}
	began := map[Fork]time.Time{}
	for fork, own := range h.all {
		slices.SortStableFunc(own, func(a, b *Set) int { return cmp.Or(a.Last.Compare(b.Last), a.Finished.Compare(b.Finished)) })
		began[fork] = slices.MinFunc(own, func(a, b *Set) int { return a.Finished.Compare(b.Finished) }).Finished
	}
	delete(began, current)
	forks := slices.SortedFunc(maps.Keys(began), func(a, b Fork) int {
		return cmp.Or(began[a].Compare(began[b]), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Family, b.Family))
	})
	for _, fork := range append(forks, current) {
		h.sets = append(h.sets, h.all[fork]...)
	}
	h.links = newIndex(h.sets, (*Set).isLink)
	for _, s := range slices.Backward(h.sets) {
		if s.Type == Full && !s.CopyOnly {
			at := checkpoint{s.Family, s.Checkpoint}
			h.fulls[at] = append(h.fulls[at], s)
		}
	}
	return h
}

// before lists the log backups that log can follow, newest first. There is one
// at most, unless log changes forks: then it may start inside an older one.
func (h history) before(log *Set) []*Set {
	_, later := h.links.split(log.origin(), log.First)
	found := leading(later, func(s *Set) bool { return s.Last == log.First })
	if len(found) == 0 && log.FirstFork != log.LastFork {
		found = leading(later, func(s *Set) bool { return s.First.Before(log.First) })
	}
	slices.Reverse(found)
	return found
}

// leading copies the sets up to the first that is not wanted.
func leading(sets []*Set, wanted func(*Set) bool) []*Set {
	var found []*Set
	for _, s := range sets {
		if !wanted(s) {
			break
		}
		found = append(found, s)
	}
	return found
}

// bases lists the full backups that a differential may be based on. Forks
// reuse LSNs, so one of its own fork rules the others out.
func (h history) bases(diff *Set) []*Set {
	found := h.fulls[checkpoint{diff.Family, diff.Base}]
	for _, s := range found {
		if s.Fork() == diff.origin() {
			return []*Set{s}
		}
	}
	return found
}

// index holds some of each fork's backups, in the order of their ends.
type index map[Fork][]*Set

// newIndex keeps the order that the sets have.
func newIndex(sets []*Set, wanted func(*Set) bool) index {
	x := index{}
	for _, s := range sets {
		if wanted(s) {
			x[s.Fork()] = append(x[s.Fork()], s)
		}
	}
	return x
}

// split parts a fork's backups into those that end before an LSN, and the rest.
func (x index) split(fork Fork, at LSN) (earlier, later []*Set) {
	sets := x[fork]
	i, _ := slices.BinarySearchFunc(sets, at, func(s *Set, at LSN) int { return s.Last.Compare(at) })
	return sets[:i], sets[i:]
}

// leadingTo yields the backups that a log backup can follow directly, newest
// first. For an empty one, those are the backups that end where it does.
func (x index) leadingTo(log *Set) iter.Seq[*Set] {
	if log.empty() {
		_, later := x.split(log.Fork(), log.Last)
		found := leading(later, func(s *Set) bool { return s.Last == log.Last })
		slices.Reverse(found)
		return slices.Values(found)
	}
	return func(yield func(*Set) bool) {
		for _, fork := range slices.Compact([]Fork{log.Fork(), log.origin()}) {
			earlier, _ := x.split(fork, log.Last)
			for _, s := range slices.Backward(earlier) {
				if s.Last.Before(log.First) {
					break
				}
				if log.continues(s) && !yield(s) {
					return
				}
			}
		}
	}
}
