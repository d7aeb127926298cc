// Package updatestats is the update-stats task.
package updatestats

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/tasks/internal/statistics"
)

// Definition introduces the task.
var Definition = tasks.Definition{
	Name: "update-stats",
	Help: "Update the statistics that have been modified",
	New: func() tasks.Task {
		return &Task{Job: option.DefaultJob(), Settings: Settings{statistics.Defaults(), option.DefaultTable()}}
	},
}

// Task is update-stats with its options.
type Task struct {
	Settings   `yaml:",inline"`
	option.Job `yaml:",inline"`
	Overrides  []option.Override[Settings] `yaml:"overrides" help:"Other options for some tables. The first entry whose tables match applies."`
}

// Settings are the options that an override can change.
type Settings struct {
	statistics.Settings `yaml:",inline"`
	option.Table        `yaml:",inline"`
}

func (s *Settings) check(p tasks.Problems) {
	s.Check(p)
	s.CheckTable(p)
}

// Validate checks the options.
func (t *Task) Validate(string) error {
	return tasks.Check(func(p tasks.Problems) {
		t.check(p)
		option.CheckOverrides(p, t.Overrides, t.Settings, (*Settings).check)
		t.CheckJob(p)
	})
}

// Plan finds the statistics that are due.
func (t *Task) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	return catalog.Plan(ctx, in, func(s *sqlserver.Session, db *catalog.Database) (plan tasks.Plan, err error) {
		unmodifiedToo := t.NamesIndexes() || option.Any(&t.Settings, t.Overrides, func(s *Settings) bool { return !s.OnlyModified })
		selection := db.Select(func(table *catalog.Table) bool {
			shippedToo := t.settingsFor(in.Database, table.Schema, table.Name).MSShipped
			return (shippedToo || !table.MSShipped) && t.SelectsTable(&plan, in.Database, table.Schema, table.Name)
		})
		stats, err := statistics.Read(ctx, s, in.Server, selection, unmodifiedToo)
		if err != nil {
			return plan, err
		}
		var usage catalog.Usage
		if t.WorstFirst() {
			usage, err = catalog.ReadUsage(ctx, s)
		}
		t.decide(&plan, in, selection.Tables, db.MaxDOP, stats, usage)
		return plan, err
	})
}

func (t *Task) settingsFor(db tasks.Database, schema, table string) *Settings {
	return option.For(&t.Settings, t.Overrides, db, schema, table)
}

func (t *Task) decide(plan *tasks.Plan, in tasks.Input, tables []*catalog.Table, maxDOP int,
	stats statistics.Catalog, usage catalog.Usage) {
	for _, table := range tables {
		settings := t.settingsFor(in.Database, table.Schema, table.Name)
		updates, skips := settings.Decide(in.Server, table, stats.Of(table.ID), func(name string) bool {
			return t.SelectsIndex(plan, in.Database, table.Schema, table.Name, name)
		})
		plan.Skips = append(plan.Skips, skips...)
		if len(updates) > 0 {
			plan.Work = append(plan.Work, tasks.Work{
				Schema: table.Schema, Table: table.Name,
				Urgency: statistics.Urgency(updates, usage.Reads(table.ID)),
				Steps:   statistics.Steps(table.Ref(), updates, settings.MaxCores(maxDOP)),
			})
		}
	}
	if len(plan.Work) > 0 {
		plan.Warnings = statistics.Warnings(in.Server)
	}
}

// Statement renders a step.
func (t *Task) Statement(in tasks.Input, step tasks.Step, grant tasks.Grant) string {
	return statistics.Statement(in.Server, step, grant.Cores)
}

// Run updates a step's statistics.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	settings := t.settingsFor(x.Database, x.Schema, x.Table)
	if err := settings.SetLockTimeout(ctx, x.Session, 0); err != nil {
		return tasks.Result{}, err
	}
	return settings.Pause(statistics.Run(ctx, x))
}

// Permissions lists what the login needs.
func (t *Task) Permissions(_ sqlserver.Server, db tasks.Database) []tasks.Permission {
	return catalog.ToMaintain(db)
}
