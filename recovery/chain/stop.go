package chain

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// stop is the point at which a restore is to end.
type stop struct {
	// at is in the zone of last, which is the log backup that is sure to reach it.
	at   time.Time
	last *Set
	// recent holds the log backups from the latest that had begun by then. They
	// run one at a time, so all before that one had ended.
	recent map[*Set]bool
}

// mayLieIn reports a log backup that may hold transactions after the stop.
func (t *stop) mayLieIn(log *Set) bool { return t.recent[log] && !log.endedBy(t.at) }

// mayLead reports a full or differential backup that holds nothing after the stop.
func (t *stop) mayLead(data, log *Set) bool { return data.endedBy(t.at) || !t.mayLieIn(log) }

// lagAllowance is how far a sequence goes on past the stop, through log backups whose lag is not known.
const lagAllowance = time.Hour

// stopping plans a restore with STOPAT. A log backup is sure to hold only what
// preceded its start, so the sequence goes on through the first that began at
// the time asked for, or later. After one that may lag, it goes on further.
func (p *planner) stopping() (Plan, error) {
	t := &stop{recent: map[*Set]bool{}}
	w := p.newWalk(t.mayLead)
	var unsure Plan
	var gap error
	for _, s := range p.sets {
		if s.holdsData() {
			continue
		}
		if !s.ZoneUnknown && hasPassed(s.startedOr(s.Finished), p.To) {
			t.recent = map[*Set]bool{}
		}
		t.recent[s] = true
		if p.start(s).Before(p.To) {
			continue
		}
		t.at, t.last = p.To.In(time.FixedZone("", s.offset())), s
		plan, err := p.stopIn(w, t)
		if err == nil && !plan.Unsure {
			return plan, nil
		}
		if err == nil {
			unsure = plan
		}
		gap = cmp.Or(gap, err)
		// Copy-only logs overlap the chain, so another backup may hold the same time.
		overlaps := s.CopyOnly && plan.Steps == nil
		mayFallShort := p.reach(s).Before(p.To) && (!s.Holds.IsZero() || p.start(s).Sub(p.To) < lagAllowance)
		if !overlaps && !mayFallShort {
			break
		}
	}
	if slices.ContainsFunc(unsure.Steps, func(s Step) bool { return s.MayStop }) {
		return unsure, nil
	}
	if gap == nil {
		gap = fmt.Errorf("no log backup reaches %s for certain%s%s", stamp(p.To), p.nearest(), p.latest())
	}
	return Plan{}, gap
}

// stopIn plans the sequence that ends with the stop's last log backup. It has no steps if none leads there.
func (p *planner) stopIn(w *walk, t *stop) (Plan, error) {
	steps, err := w.through(t.last)
	if err != nil {
		return Plan{}, err
	}
	p.markStops(steps, t)
	plan := Plan{Steps: steps, Reaches: t.at, Exact: true, Unsure: p.reach(t.last).Before(p.To)}
	return plan, cmp.Or(p.checkFork(steps, t), p.checkClock(steps, t), p.checkBulkLogged(steps))
}

// markStops gives each log backup STOPAT, as Microsoft asks. It leaves out those
// that lie before the stop, and that the clause would make fail or end early.
func (p *planner) markStops(steps []Step, t *stop) {
	settled := func(s *Set) bool { return s.endedBy(t.at) && s.sharesClockWith(t.last) }
	for i, step := range steps {
		if step.Type == Log && step.StopBefore == "" {
			steps[i].MayStop = t.mayLieIn(step.Set)
			steps[i].StopAt = steps[i].MayStop || !p.BulkLogged[step.Set] && settled(step.Set) && settled(steps[i-1].Set)
		}
	}
}

// checkFork refuses a time that may lie at the very end of an abandoned fork.
// The sequence would pass over that fork, and give an earlier state.
func (p *planner) checkFork(steps []Step, t *stop) error {
	restored := map[*Set]bool{}
	for _, step := range steps {
		restored[step.Set] = step.StopBefore == ""
	}
	for _, log := range p.sets {
		if log.Fork() != t.last.Fork() && t.mayLieIn(log) && !restored[log] {
			return fmt.Errorf("the database was restored after %s, which is sure to reach only %s", log, stamp(p.reach(log)))
		}
	}
	return nil
}

func (p *planner) checkBulkLogged(steps []Step) error {
	for _, step := range steps {
		if step.MayStop && p.BulkLogged[step.Set] {
			return fmt.Errorf("%s holds bulk-logged changes, so a restore cannot stop inside it; "+
				"ask for the time at which it finished to restore all of it", step.Set)
		}
	}
	return nil
}

func (p *planner) nearest() string {
	for _, s := range slices.Backward(p.sets) {
		if s.Finished.Before(p.To) {
			return "; the last backup before that is " + s.String()
		}
	}
	return "; the first backup is " + p.sets[0].String()
}
