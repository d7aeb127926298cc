// Package reindex is the reindex task. A table's conversation starts with a
// step that measures its indexes, which returns the rebuilds, reorganizes and
// statistics updates that the figures call for.
package reindex

import (
	"context"
	"strings"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/tasks/internal/statistics"
)

// Definition introduces the task.
var Definition = tasks.Definition{
	Name: "reindex",
	Help: "Reorganize or rebuild the indexes that need it",
	New:  func() tasks.Task { return &Task{Settings: defaults(), Job: option.DefaultJob()} },
}

// Task is reindex with its options.
type Task struct {
	Settings   `yaml:",inline"`
	option.Job `yaml:",inline"`
	Overrides  []option.Override[Settings] `yaml:"overrides" help:"Other options for some tables. The first entry whose tables match applies."`
}

// Validate checks the options.
func (t *Task) Validate(string) error {
	return tasks.Check(func(p tasks.Problems) {
		t.check(p)
		option.CheckOverrides(p, t.Overrides, t.Settings, (*Settings).check)
		t.CheckJob(p)
	})
}

func (t *Task) settingsFor(db tasks.Database, schema, table string) *Settings {
	return option.For(&t.Settings, t.Overrides, db, schema, table)
}

func (t *Task) anySettings(test func(*Settings) bool) bool {
	return option.Any(&t.Settings, t.Overrides, test)
}

// Statement renders a step. Run reports an intent that cannot be read.
func (t *Task) Statement(in tasks.Input, step tasks.Step, grant tasks.Grant) string {
	switch {
	case statistics.IsStep(step):
		return statistics.Statement(in.Server, step, grant.Cores)
	case step.Measures:
		s, _ := tasks.Decode[survey](step.Intent)
		var queries []string
		for _, target := range s.unmeasured() {
			queries = append(queries, s.scanStatement(target))
		}
		return strings.Join(queries, ";\n")
	}
	f, _ := tasks.Decode[fix](step.Intent)
	return f.statement(grant.Cores)
}

// Run carries out a step.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	settings := t.settingsFor(x.Database, x.Schema, x.Table)
	if err := settings.SetLockTimeout(ctx, x.Session, 0); err != nil {
		return tasks.Result{}, err
	}
	switch {
	case statistics.IsStep(x.Step):
		return settings.Pause(updateStatistics(ctx, x, settings))
	case x.Step.Measures:
		return measure(ctx, x, settings)
	}
	return settings.Pause(repair(ctx, x, settings))
}

func updateStatistics(ctx context.Context, x tasks.Execution, settings *Settings) (tasks.Result, error) {
	result, err := statistics.Run(ctx, x)
	if err == nil {
		result.Facts = rememberModifications(ctx, x, settings, statistics.TableOf(x.Step).ID)
	}
	return result, err
}
