package reindex

import (
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/tasks"
)

func TestBadOptions(t *testing.T) {
	for options, want := range map[string]string{
		"min_pages: -1":                                   "min_pages: -1 is too small",
		"max_pages: 10":                                   "max_pages: 10 is below min_pages",
		"medium_fragmentation: 40":                        "above high_fragmentation",
		"high_fragmentation: 101":                         "not a percentage",
		"high_density: 90":                                "medium_density",
		"high: rebuild":                                   `high: "rebuild" is not one of`,
		"low: [none, reorganize]":                         "low: none cannot be combined",
		"fill_factor: 101":                                "fill_factor: 101 is too large",
		"maxdop: 65":                                      "maxdop",
		"{resumable: true, sort_in_tempdb: true}":         "resumable: a resumable rebuild cannot sort",
		"low_priority_wait: 90s":                          "whole number of minutes",
		"tables: '[dbo'":                                  "tables:",
		"indexes: a.b.c.d.e":                              "indexes:",
		"order: best":                                     "order:",
		"statistics_options: {sample: 0%}":                "not a sample",
		"statistics_options: {persisted_sample: set}":     "statistics_options.persisted_sample",
		"overrides: [{fill_factor: 90}]":                  "overrides.0.tables: name the tables",
		"overrides: [{tables: a, fillfactor: 90}]":        "fillfactor",
		"overrides: [{tables: a, high_fragmentation: 2}]": "overrides.0.medium_fragmentation",
	} {
		if _, err := configtest.Parse(Definition, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}

func TestOverridesStartFromTheJob(t *testing.T) {
	task := configtest.Task(t, Definition, `
overrides:
  - {tables: "dbo.A, dbo.B", high: "Rebuild_Offline, reorganize", statistics_options: {scope: index}}
  - {tables: dbo.%, fill_factor: 70}
fill_factor: 90
statistics_options: {modified_sqrt: true}
`).(*Task)
	b := task.settingsFor(tasks.Database{}, "dbo", "b")
	if b.FillFactor != 90 || !slices.Equal(b.High, []string{rebuildOffline, reorganize}) || b.StatisticsOptions.Scope != "index" || !b.StatisticsOptions.ModifiedSqrt {
		t.Errorf("first override: %+v", b)
	}
	if c := task.settingsFor(tasks.Database{}, "dbo", "C"); c.FillFactor != 70 || c.High[0] != rebuildOnline {
		t.Errorf("second override: %+v", c)
	}
	if job := task.settingsFor(tasks.Database{}, "sales", "A"); job.FillFactor != 90 || job.High[0] != rebuildOnline || job.StatisticsOptions.Scope != "all" {
		t.Errorf("the job's own settings: %+v", job)
	}
}
