package planner

import (
	"fmt"
	"slices"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Past is what earlier runs mean for a run's plans.
type Past struct {
	// Note tells the user what goes first, or is empty.
	Note string

	run         history.Run
	only        history.Object
	left        map[string]Leftovers
	quarantined []Quarantine
	// ended has the tables that the resumed runs got through.
	ended map[history.Object]ending
}

// ending is how a table ended in an earlier run.
type ending struct {
	run     int64
	outcome history.Outcome
}

// Sequel says how a run follows from earlier ones, beyond taking up what they left.
type Sequel struct {
	// Resumes lists the interrupted runs that it carries on, the latest first.
	Resumes []int64
	// Only is the one table that it retries.
	Only        history.Object
	Quarantined []Quarantine
}

// Recall reads the past of a run that has connected.
func Recall(log history.Log, run history.Run, sequel Sequel) (Past, error) {
	left, err := leftBy(log, run)
	if err != nil {
		return Past{}, err
	}
	note, err := noteOn(log, run, left)
	if err != nil {
		return Past{}, err
	}
	ended, err := endedBy(log, sequel.Resumes)
	return Past{Note: note, run: run, only: sequel.Only, left: left, quarantined: sequel.Quarantined, ended: ended}, err
}

func noteOn(log history.Log, run history.Run, left map[string]Leftovers) (string, error) {
	previous, found, err := log.Previous(run)
	interrupted := found && previous.Outcome == history.Interrupted
	tables := 0
	for _, inDatabase := range left {
		tables += len(inDatabase)
	}
	switch {
	case interrupted && tables == 0:
		return fmt.Sprintf("run %d was interrupted", previous.ID), err
	case interrupted:
		return fmt.Sprintf("run %d was interrupted; the %d unfinished tables go first", previous.ID, tables), err
	case tables > 0:
		return fmt.Sprintf("what earlier runs left unfinished goes first: %d of the tables", tables), err
	}
	return "", err
}

// endedBy finds the tables that some runs got through. What was skipped does
// not count: the reason, such as a replica's role, may have passed.
func endedBy(log history.Log, runs []int64) (map[history.Object]ending, error) {
	ended := map[history.Object]ending{}
	for _, run := range runs {
		_, tables, err := log.Sum(run, history.Deferred)
		if err != nil {
			return nil, err
		}
		for _, t := range tables {
			_, endedLater := ended[t.Object]
			if !endedLater && !t.Left && t.Outcome != history.Skipped {
				ended[t.Object] = ending{run, t.Outcome}
			}
		}
	}
	return ended, nil
}

// Order returns the subjects that the run is for, with their leftovers. Those that have any come first.
func (p Past) Order(subjects []*Subject) []*Subject {
	var first, rest []*Subject
	for _, s := range subjects {
		s.Left = p.left[s.Database.Name]
		switch {
		case p.only.Database != "" && p.only.Database != s.Database.Name:
		case len(s.Left) > 0:
			first = append(first, s)
		default:
			rest = append(rest, s)
		}
	}
	return append(first, rest...)
}

// Trim cuts a plan down to what a retry asks for, or a resumed run still has to do.
func (p Past) Trim(s *Subject, plan tasks.Plan) tasks.Plan {
	if p.only.Table != "" {
		plan.Skips = slices.DeleteFunc(plan.Skips, func(skip tasks.Skip) bool {
			return skip.Table != "" && (skip.Schema != p.only.Schema || skip.Table != p.only.Table)
		})
		plan.Work = slices.DeleteFunc(plan.Work, func(work tasks.Work) bool { return s.Object(work) != p.only })
	}
	toDo := plan.Work[:0]
	for _, work := range plan.Work {
		if skip, ended := p.ended[s.Object(work)].skip(work); ended {
			plan.Skips = append(plan.Skips, skip)
		} else {
			toDo = append(toDo, work)
		}
	}
	plan.Work = toDo
	return plan
}

// skip stands for work that need not, or may not, be done again.
func (e ending) skip(work tasks.Work) (skip tasks.Skip, ended bool) {
	skip = tasks.Skip{Schema: work.Schema, Table: work.Table}
	switch {
	case e.outcome == history.Done:
		skip.Reason = fmt.Sprintf("run %d finished it", e.run)
	case e.outcome == history.Failed && slices.ContainsFunc(work.Steps, func(s tasks.Step) bool { return s.Once }):
		skip.Reason = fmt.Sprintf("it failed in run %d, and may not be repeated", e.run)
		skip.Fails = true
	default:
		return skip, false
	}
	return skip, true
}
