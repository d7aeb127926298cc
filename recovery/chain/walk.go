package chain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// walk follows the log chain backwards, to a full or differential backup.
type walk struct {
	*planner
	// mayLead reports whether a restore may go from that backup on to the log backup.
	mayLead func(data, log *Set) bool
	// failed holds the log backups that lead nowhere, so that no stretch is walked twice.
	failed map[*Set]error
	// parts maps the part of a log backup before a fork to the whole.
	parts map[*Set]*Set
}

func (p *planner) newWalk(mayLead func(data, log *Set) bool) *walk {
	return &walk{planner: p, mayLead: mayLead, failed: map[*Set]error{}, parts: map[*Set]*Set{}}
}

// errCircle is what a walk finds if it comes back to a log backup that it has passed.
var errCircle = errors.New("the log backups form a circle")

// through finds the shortest sequence that ends with last.
func (w *walk) through(last *Set) ([]Step, error) {
	if last.holdsData() {
		return w.begin(last)
	}
	steps, passed, err := w.back(last)
	for _, log := range slices.Backward(passed) {
		w.failed[log] = err
		if whole := w.parts[log]; whole != nil {
			steps = append(steps, Step{Set: whole, StopBefore: log.Last})
		} else if !log.empty() {
			steps = append(steps, Step{Set: log})
		}
	}
	if err != nil {
		return nil, err
	}
	return steps, nil
}

// back returns the steps that begin the sequence, and the log backups after them, newest first.
func (w *walk) back(log *Set) (steps []Step, passed []*Set, err error) {
	var refused error
	for w.failed[log] == nil {
		w.failed[log] = errCircle
		passed = append(passed, log)
		if err := w.check(cmp.Or(w.parts[log], log)); err != nil {
			return nil, passed, err
		}
		for data := range w.data.leadingTo(log) {
			if !w.mayLead(data, log) {
				continue
			}
			if steps, err = w.begin(data); err == nil {
				return steps, passed, nil
			}
			refused = cmp.Or(refused, err)
		}
		previous := w.before(log)
		if len(previous) == 0 {
			return nil, passed, cmp.Or(refused, w.gapBefore(log))
		}
		log = w.upTo(previous[0], log.First)
	}
	return nil, passed, w.failed[log]
}

// upTo returns a log backup, or the part of it before an LSN at which a restore left it.
func (w *walk) upTo(log *Set, end LSN) *Set {
	if log.Last == end {
		return log
	}
	part := *log
	part.Last = end
	w.parts[&part] = log
	return &part
}

// begin returns a full backup, or a differential after its base.
func (w *walk) begin(s *Set) ([]Step, error) {
	if err := w.check(s); err != nil {
		return nil, err
	}
	if s.Type == Full {
		return []Step{{Set: s}}, nil
	}
	err := fmt.Errorf("%s is based on a full backup at LSN %s, of which there is no record", s, s.Base)
	for _, base := range w.bases(s) {
		if err = w.check(base); err == nil {
			return []Step{{Set: base}, {Set: s}}, nil
		}
	}
	return nil, err
}

// check says why a backup cannot be restored. An empty one never is.
func (w *walk) check(s *Set) error {
	if s.empty() {
		return nil
	}
	if w.Avoid[s] {
		return fmt.Errorf("%s is to be avoided", s)
	}
	if s.Unusable == "" && w.Inspect != nil {
		w.Inspect(s)
	}
	if s.Unusable != "" {
		return fmt.Errorf("%s is needed, but %s", s, s.Unusable)
	}
	return nil
}

func (w *walk) gapBefore(log *Set) error {
	if earlier, _ := w.all.split(log.origin(), log.First); len(earlier) > 0 {
		s := earlier[len(earlier)-1]
		return fmt.Errorf("the log chain has a gap from LSN %s to %s, between %s and %s", s.Last, log.First, s, log)
	}
	if w.To.IsZero() {
		return fmt.Errorf("no full backup leads up to %s, which starts at LSN %s", log, log.First)
	}
	return fmt.Errorf("no full backup that finished by %s leads up to %s, which starts at LSN %s", stamp(w.To), log, log.First)
}
