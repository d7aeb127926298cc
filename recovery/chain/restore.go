package chain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrNoBackup is the error of a Sequence from nothing.
var ErrNoBackup = errors.New("there is no backup of it")

// Request says what to restore.
type Request struct {
	// To is the time to stop at. The zero time asks for the newest backup.
	To time.Time
	// Current is the database's fork, or zero if that is not known.
	Current Fork
	// BulkLogged marks the log backups inside which a restore cannot stop.
	BulkLogged map[*Set]bool
	// Avoid marks the backups to use only if no sequence does without them.
	Avoid map[*Set]bool
	// Inspect, unless nil, is called before a backup is relied on, and may make it Unusable.
	Inspect func(*Set)
}

// Plan is a restore sequence.
type Plan struct {
	Steps []Step
	// Reaches is the time up to which every transaction is restored.
	Reaches time.Time
	// Exact is set if no later one is. Reaches is then the STOPAT, in the server's zone.
	Exact bool
	// Unsure is set if the backups may end before that STOPAT, so that the restore must fail unless it stops.
	Unsure bool
}

// Step restores one backup.
type Step struct {
	*Set
	// StopAt is set if the statement takes STOPAT, and MayStop if the restore may in fact stop there.
	StopAt, MayStop bool
	// StopBefore is empty, or the LSN inside it at which the next log backup branches off.
	StopBefore LSN
}

// Sequence returns the backups to restore, in order. Where it cannot stop at
// the time asked for, the second in which a full, differential or bulk-logged
// backup finished stands for all of that backup. The error names what is missing.
func Sequence(sets []*Set, r Request) (Plan, error) {
	if len(sets) == 0 {
		return Plan{}, ErrNoBackup
	}
	plan, err := sequence(sets, r)
	if err != nil && len(r.Avoid) > 0 {
		r.Avoid = nil
		return sequence(sets, r)
	}
	return plan, err
}

func sequence(sets []*Set, r Request) (Plan, error) {
	h := newHistory(sets, r.Current)
	p := &planner{history: h, Request: r, data: newIndex(h.sets, (*Set).holdsData), starts: startBounds(h.sets)}
	p.reached = p.lagBounds()
	p.whole = p.newWalk(func(_, _ *Set) bool { return true })
	if r.To.IsZero() {
		return p.newest()
	}
	plan, err := p.stopping()
	if err == nil {
		return plan, nil
	}
	for _, s := range h.sets {
		if !p.onlyWhole(s) || !s.Finished.Equal(r.To.Truncate(time.Second)) {
			continue
		}
		if plan, err = p.toEndOf(s); err == nil {
			return plan, nil
		}
	}
	return Plan{}, err
}

// planner answers one Request.
type planner struct {
	history
	Request
	// data holds the full and differential backups.
	data            index
	starts, reached map[*Set]time.Time
	// whole finds the sequences that have no STOPAT.
	whole *walk
}

// onlyWhole reports a backup inside which a restore cannot stop.
func (p *planner) onlyWhole(s *Set) bool { return s.holdsData() || p.BulkLogged[s] }

// newest restores to the end. It never falls back on an earlier backup without
// a word, since that would lose data unnoticed.
func (p *planner) newest() (Plan, error) {
	last := p.sets[len(p.sets)-1]
	if p.Current != (Fork{}) && last.Fork() != p.Current {
		return Plan{}, fmt.Errorf("it has been restored or created anew, and no backup leads to what it holds now%s", p.latest())
	}
	var gap error
	for _, s := range slices.Backward(p.all[last.Fork()]) {
		if s.Last != last.Last {
			break
		}
		plan, err := p.toEndOf(s)
		if err == nil {
			return plan, nil
		}
		if gap == nil {
			gap = err
		}
	}
	return Plan{}, fmt.Errorf("%w%s", gap, p.latest())
}

func (p *planner) toEndOf(last *Set) (Plan, error) {
	steps, err := p.whole.through(last)
	reaches := p.reach(last)
	if last.ZoneUnknown && !reaches.IsZero() {
		reaches = reaches.Add(-ClockChange)
	}
	return Plan{Steps: steps, Reaches: reaches}, err
}

// latest is a clause that names the latest time to ask for, or is empty.
func (p *planner) latest() string {
	for _, s := range slices.Backward(p.sets) {
		if _, err := p.whole.through(s); err != nil {
			continue
		}
		at := cmp.Or(s.Holds, p.start(s))
		if p.onlyWhole(s) {
			at = s.Finished
		}
		return "; the latest time that can be restored is " + stamp(at)
	}
	return ""
}

// start is when a backup began, or a bound for that.
func (p *planner) start(s *Set) time.Time { return s.startedOr(p.starts[s]) }

// reach is the time that a backup is sure to reach, or zero.
func (p *planner) reach(s *Set) time.Time {
	if s.Lags {
		return p.reached[s]
	}
	return p.start(s)
}

// lagBounds lets each backup that may lag reach as far as the one that ends before it.
func (p *planner) lagBounds() map[*Set]time.Time {
	bounds := map[*Set]time.Time{}
	var reached time.Time
	for _, s := range p.sets {
		if !s.Lags {
			reached = p.start(s)
			continue
		}
		if s.Holds.After(reached) {
			reached = s.Holds
		}
		bounds[s] = reached
	}
	return bounds
}

// startBounds stands in for Started where the records lack it. Log backups of a
// database run one at a time, so each began after the one before it finished.
// Any backup also reaches as far as the one that ends before it.
func startBounds(sets []*Set) map[*Set]time.Time {
	bounds := map[*Set]time.Time{}
	var lastLog, previous *Set
	for _, s := range sets {
		switch {
		case !s.Started.IsZero():
		case s.Type == Log && lastLog != nil && !lastLog.Finished.After(s.Finished):
			bounds[s] = lastLog.Finished
		case previous == nil, s.holdsData() && previous.holdsData():
			bounds[s] = s.Finished // no log backup tells more
		default:
			bounds[s] = slices.MinFunc([]time.Time{previous.startedOr(bounds[previous]), s.Finished}, time.Time.Compare)
		}
		previous = s
		if s.Type == Log {
			lastLog = s
		}
	}
	return bounds
}
