package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

const (
	// readsAtOnce is how many databases' catalogs are read at the same time.
	readsAtOnce = 4
	// readTries is how often a read may fail for a passing reason, other than the server's absence.
	readTries = 5
)

// Subject is a selected database, with the task that has its options.
type Subject struct {
	Database tasks.Database
	Task     tasks.Task
	Profile  tasks.Profile
	// Left is what earlier runs did not finish here.
	Left Leftovers
}

// Object names the table that some work is for.
func (s *Subject) Object(work tasks.Work) history.Object {
	return history.Object{Database: s.Database.Name, Schema: work.Schema, Table: work.Table}
}

// Queue is where some work goes.
func (s *Subject) Queue(work tasks.Work) tasks.Queue { return cmp.Or(work.Queue, s.Profile.Queue) }

// Selection is the job's databases on its server.
type Selection struct {
	Subjects []*Subject
	Warnings []string
	// Problems fail the run, but do not keep the other databases from their maintenance.
	Problems []string
}

// Select finds the job's databases.
func (p *Planner) Select(ctx context.Context) (Selection, error) {
	all, err := readWithRetries(ctx, func() ([]tasks.Database, error) { return inventory.ReadDatabases(ctx, p.Pool) })
	if err != nil {
		return Selection{}, err
	}
	selection := Selection{Warnings: p.Job.IdleOverrides(p.Facts, all)}
	selected, missing := p.Job.Databases.Select(p.Facts, all)
	for _, db := range selected {
		if task := p.Job.TaskFor(p.Facts, db); task != nil {
			selection.Subjects = append(selection.Subjects, &Subject{Database: db, Task: task, Profile: task.Profile()})
		}
	}
	if missing != nil {
		selection.Problems = []string{missing.Error()}
	} else if len(selection.Subjects) == 0 {
		selection.Warnings = append(selection.Warnings, "the job selects no database on this server")
	}
	return selection, nil
}

// PlanEach plans the databases in order, several at a time, and hands over each
// plan as soon as it is made. A database that cannot be planned gets a plan of
// one skip. Those not planned when ctx ends get none. It returns problems, as in a Selection.
func (p *Planner) PlanEach(ctx context.Context, subjects []*Subject, take func(*Subject, tasks.Plan) error) ([]string, error) {
	found := make([]matches, len(subjects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsAtOnce)
	for i, s := range subjects {
		group.Go(func() error {
			plan, err := readWithRetries(ctx, func() (tasks.Plan, error) { return p.plan(ctx, s) })
			if cancelled := context.Cause(ctx); cancelled != nil {
				return cancelled
			}
			if err != nil {
				plan = tasks.Plan{Skips: []tasks.Skip{attempt.SkipFor(err)}}
			}
			found[i] = matchesOf(s, plan)
			return take(s, plan)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if patterns := unmatched(found); len(patterns) > 0 {
		const text = "nothing in the selected databases matches %s; check the spelling, and that the login may see it"
		return []string{fmt.Sprintf(text, strings.Join(patterns, " or "))}, nil
	}
	return nil, nil
}

func (p *Planner) plan(ctx context.Context, s *Subject) (plan tasks.Plan, err error) {
	err = attempt.Contain(func() error {
		plan, err = s.Task.Plan(ctx, p.Input(s.Database))
		return err
	})
	return plan, err
}

// matches are the patterns that had to match in one database, and those that did.
type matches struct{ wanted, matched []string }

func matchesOf(s *Subject, plan tasks.Plan) matches {
	wholeSkipped := slices.ContainsFunc(plan.Skips, func(skip tasks.Skip) bool { return skip.Table == "" })
	if wholeSkipped {
		return matches{matched: plan.Matched}
	}
	return matches{wanted: s.Profile.MustMatch, matched: plan.Matched}
}

// unmatched lists the patterns that were wanted, and matched in no database.
func unmatched(found []matches) []string {
	var wanted, matched []string
	for _, m := range found {
		wanted = append(wanted, m.wanted...)
		matched = append(matched, m.matched...)
	}
	slices.Sort(wanted)
	return slices.DeleteFunc(slices.Compact(wanted), func(pattern string) bool { return slices.Contains(matched, pattern) })
}

// readWithRetries repeats a read that failed in a way that may pass.
func readWithRetries[T any](ctx context.Context, read func() (T, error)) (value T, err error) {
	giveUp := time.Now().Add(attempt.Patience)
	pauses := backoff.Pauses{First: 2 * time.Second, Longest: time.Minute}
	pause := time.Second
	failures := 0
	for context.Cause(ctx) == nil {
		value, err = read()
		switch sqlserver.Classify(err) {
		case sqlserver.Transient, sqlserver.Busy:
			failures++
			pause = pauses.Next()
		case sqlserver.Away:
		default:
			return value, err
		}
		if failures == readTries || time.Now().After(giveUp) {
			return value, err
		}
		_ = backoff.Sleep(ctx, pause) // the loop's condition sees why
	}
	return value, context.Cause(ctx)
}
