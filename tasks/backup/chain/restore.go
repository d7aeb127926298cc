package chain

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrNoBackup is the error of a Sequence from nothing.
var ErrNoBackup = errors.New("there is no backup of it")

// Sequence returns the backups to restore, in order, to reach a time. Without
// log backups, only the second in which a backup finished can be reached. The
// zero time asks for the newest backup. The error names what is missing.
//
// current is the database's fork, or zero if that is not known.
func Sequence(sets []*Set, current Fork, to time.Time) ([]*Set, error) {
	h := newHistory(sets, current)
	if len(h.sets) == 0 {
		return nil, ErrNoBackup
	}
	if to.IsZero() {
		return h.newest()
	}
	var gap error
	for _, s := range h.sets {
		if s.Type == Log && s.Finished.Before(to) || s.Type != Log && !s.Finished.Equal(to.Truncate(time.Second)) {
			continue
		}
		sequence, err := h.through(s, to)
		if err == nil {
			return sequence, nil
		}
		if gap == nil {
			gap = err
		}
		// Copy-only logs overlap the chain, so another backup may hold the same time.
		if s.Type == Log && !s.CopyOnly {
			break
		}
	}
	if gap == nil {
		gap = fmt.Errorf("no log backup reaches %s%s", stamp(to), h.nearest(to))
	}
	return nil, gap
}

// newest restores to the end. It never falls back on an earlier backup without
// a word, since that would lose data unnoticed.
func (h history) newest() (sequence []*Set, gap error) {
	last := h.sets[len(h.sets)-1]
	for _, s := range slices.Backward(h.sets) {
		if s.Fork() != last.Fork() || s.Last != last.Last {
			break
		}
		sequence, err := h.through(s, time.Time{})
		if err == nil {
			return sequence, nil
		}
		if gap == nil {
			gap = err
		}
	}
	for _, s := range slices.Backward(h.sets) {
		if _, err := h.through(s, time.Time{}); err == nil {
			return nil, fmt.Errorf("%w; the latest time that can be restored is %s", gap, stamp(s.Finished))
		}
	}
	return nil, gap
}

// through finds the shortest sequence that ends with last, and whose full or
// differential backup finished by the time to.
func (h history) through(last *Set, to time.Time) ([]*Set, error) {
	if last.Type != Log {
		return h.start(last)
	}
	var logs []*Set
	var refused error
	for log := last; len(logs) <= len(h.sets); {
		if !log.empty() {
			if log.Unusable != "" {
				return nil, log.refusal()
			}
			logs = append(logs, log)
		}
		for _, s := range h.data {
			leads := log.continues(s) || log.empty() && s.Fork() == log.Fork() && s.Last == log.Last
			if !leads || !to.IsZero() && s.Finished.Add(time.Second).After(to) {
				continue
			}
			start, err := h.start(s)
			if err == nil {
				slices.Reverse(logs)
				return append(start, logs...), nil
			}
			if refused == nil {
				refused = err
			}
		}
		previous := h.before(log)
		if len(previous) == 0 {
			if refused != nil {
				return nil, refused
			}
			return nil, h.gapBefore(log, to)
		}
		if previous[0].Last != log.First {
			return nil, fmt.Errorf("%s branches off inside %s, at LSN %s, where a restore must be stopped by hand", log, previous[0], log.First)
		}
		log = previous[0]
	}
	return nil, errors.New("the log backups form a circle")
}

// start returns a full backup, or a differential after its base.
func (h history) start(s *Set) ([]*Set, error) {
	switch {
	case s.Unusable != "":
		return nil, s.refusal()
	case s.Type == Full:
		return []*Set{s}, nil
	}
	err := fmt.Errorf("%s is based on a full backup at LSN %s, of which there is no record", s, s.Base)
	for _, base := range h.bases(s) {
		if base.Unusable == "" {
			return []*Set{base, s}, nil
		}
		err = base.refusal()
	}
	return nil, err
}

func (h history) gapBefore(log *Set, to time.Time) error {
	for _, s := range slices.Backward(h.sets) {
		if s.Fork() == (Fork{log.Family, log.FirstFork}) && s.Last.Before(log.First) {
			return fmt.Errorf("the log chain has a gap from LSN %s to %s, between %s and %s", s.Last, log.First, s, log)
		}
	}
	if to.IsZero() {
		return fmt.Errorf("no full backup leads up to %s, which starts at LSN %s", log, log.First)
	}
	return fmt.Errorf("no full backup that finished by %s leads up to %s, which starts at LSN %s", stamp(to), log, log.First)
}

func (h history) nearest(to time.Time) string {
	for _, s := range slices.Backward(h.sets) {
		if s.Finished.Before(to) {
			return "; the last backup before that is " + s.String()
		}
	}
	return "; the first backup is " + h.sets[0].String()
}

func (s *Set) refusal() error { return fmt.Errorf("%s is needed, but %s", s, s.Unusable) }

// String names the backup in a sentence.
func (s *Set) String() string { return fmt.Sprintf("the %s backup of %s", s.Type, stamp(s.Finished)) }

func stamp(t time.Time) string { return t.Format(time.RFC3339) }
