package chain

import (
	"slices"
	"time"
)

// Policy says how far back restores must reach. With both limits set, the one
// that reaches further counts.
type Policy struct {
	// Keep is the period in which every restorable point stays so.
	Keep time.Duration `json:"keep,omitempty"`
	// Chains is how many full backups stay, with all that follows them.
	Chains int `json:"chains,omitempty"`
}

// Union is the policy that keeps what either does.
func (p Policy) Union(other Policy) Policy {
	return Policy{max(p.Keep, other.Keep), max(p.Chains, other.Chains)}
}

// Held is a backup as retention sees it.
type Held struct {
	Set
	// Recorded is when maintd saw it finish, by its own clock. It is zero for
	// the backups of others, which are never deleted and never relied on.
	Recorded time.Time
	// Starts is set for a full backup that older ones may be given up for.
	Starts bool
	// Pinned keeps it whatever its age, and with it what a restore of it needs.
	Pinned bool
}

// Present describes the database and the clocks as they are now.
type Present struct {
	// Local is maintd's time and Server the server's.
	Local, Server time.Time
	// Fork is the database's current one.
	Fork Fork
	// Next holds what the next differential and log backup will look like, so
	// that what they are going to need stays.
	Next []Set
}

// Expired lists maintd's backups that the policy no longer needs, oldest first.
//
// It picks an anchor: the newest full backup that lies before the period and
// has enough chains from it on. The anchor and everything after it stay, and so
// does whatever a restore of any of those needs. Without an anchor nothing goes.
func Expired(all []*Held, policy Policy, now Present) []*Held {
	r := retention{held: map[*Set]*Held{}, kept: map[*Set]bool{}, traced: map[*Set]bool{}}
	sets := make([]*Set, len(all))
	for i, b := range all {
		sets[i], r.held[&b.Set] = &b.Set, b
	}
	r.history = newHistory(sets, now.Fork)
	at := r.anchor(policy, now)
	if at < 0 {
		return nil
	}
	anchor, earlier := r.sets[at], r.sets[:at]
	r.early = newIndex(r.sets[:at+1], (*Set).holdsData)
	for _, s := range r.sets[at:] {
		r.keep(s)
	}
	for i := range now.Next {
		r.keep(&now.Next[i])
	}
	// A wrong clock can put a fork before the anchor although another tool's log backup on it lies in the period.
	ownForks := map[Fork]bool{}
	for _, s := range earlier {
		foreign := r.held[s].Recorded.IsZero()
		ownForks[s.Fork()] = ownForks[s.Fork()] || !foreign
		age := now.Server.Sub(s.Finished)
		inPeriod := foreign && s.Type == Log && ownForks[s.Fork()] && age >= 0 && age < policy.Keep
		if r.held[s].Pinned || inPeriod {
			r.keep(s)
		}
	}
	var expired []*Held
	for _, s := range earlier {
		duringAnchor := s.Type == Log && s.Fork() == anchor.Fork() && anchor.First.Before(s.Last)
		if b := r.held[s]; !b.Recorded.IsZero() && !r.kept[s] && !duringAnchor {
			expired = append(expired, b)
		}
	}
	return expired
}

type retention struct {
	history
	held map[*Set]*Held
	// early holds the full and differential backups up to the anchor. Later ones stay in any case.
	early        index
	kept, traced map[*Set]bool
}

// anchor returns an index into r.sets, or -1.
func (r *retention) anchor(policy Policy, now Present) int {
	if policy == (Policy{}) {
		return -1
	}
	old := len(r.sets)
	if policy.Keep > 0 {
		old = r.countOld(policy.Keep, now)
	}
	chains := 0
	for i, s := range slices.Backward(r.sets) {
		if r.starts(s) {
			if chains++; chains >= policy.Chains && i < old {
				return i
			}
		}
	}
	return -1
}

// countOld counts the oldest backups that lie before the period by both clocks,
// so that one wrong clock deletes nothing early. It stops at the first that
// does not: a later one that looks older was taken while a clock was behind.
// A time in the future tells nothing, and the backups after it decide.
func (r *retention) countOld(keep time.Duration, now Present) int {
	count := 0
	for i, s := range r.sets {
		recorded := r.held[s].Recorded
		if recorded.IsZero() {
			continue
		}
		local, server := now.Local.Sub(recorded), now.Server.Sub(s.Finished)
		switch {
		case local >= 0 && local <= keep, server >= 0 && server <= keep:
			return count
		case local > keep && server > keep:
			count = i + 1
		}
	}
	return count
}

func (r *retention) starts(s *Set) bool {
	return s.Type == Full && r.held[s].Starts && s.Unusable == ""
}

// keep marks a backup and all that restoring it needs.
func (r *retention) keep(s *Set) {
	for waiting := []*Set{s}; len(waiting) > 0; {
		s, waiting = waiting[0], waiting[1:]
		r.kept[s] = true
		if r.traced[s] {
			continue
		}
		r.traced[s] = true
		switch s.Type {
		case Diff:
			waiting = append(waiting, r.bases(s)...)
		case Log:
			waiting = append(waiting, r.leadingTo(s)...)
		}
	}
}

// leadingTo lists what a restore may need just before a log backup. The trail
// ends at a trusted full backup that is no later than the anchor.
func (r *retention) leadingTo(log *Set) []*Set {
	var needed []*Set
	for s := range r.early.leadingTo(log) {
		needed = append(needed, s)
		if r.starts(s) {
			return needed
		}
	}
	return append(needed, r.before(log)...)
}
