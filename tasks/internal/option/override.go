package option

import (
	"slices"
	"strconv"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Override gives some tables settings of their own. What it does not name
// stays as the job has it.
type Override[S any] struct {
	Tables   value.List `yaml:"tables" help:"The tables that these options apply to."`
	Settings S          `yaml:",inline"`

	// decode is kept because the job's own settings may come later in the file.
	decode func(any) error
	tables tasks.Objects
}

// plainOverride is an Override without its UnmarshalYAML.
type plainOverride[S any] Override[S]

// UnmarshalYAML reads an override.
func (o *Override[S]) UnmarshalYAML(decode func(any) error) error {
	o.decode = decode
	return decode((*plainOverride[S])(o))
}

// CheckOverrides lays each override over the job's settings, and validates the outcome.
func CheckOverrides[S any](p tasks.Problems, overrides []Override[S], job S, check func(*S, tasks.Problems)) {
	if p.Any() {
		return // each override would repeat the job's own problems
	}
	for i := range overrides {
		o := &overrides[i]
		p := p.Within("overrides").Within(strconv.Itoa(i))
		var err error
		o.tables, err = tasks.ParseTables(tasks.Split(o.Tables...))
		if err != nil {
			p.Addf("tables", "%v", err)
		} else if len(tasks.Split(o.Tables...)) == 0 {
			p.Addf("tables", "name the tables that this override applies to")
			continue
		}
		o.Settings = job
		if err := o.UnmarshalYAML(o.decode); err != nil {
			p.Addf("tables", "%v", err)
		}
		check(&o.Settings, p)
	}
}

// For returns the settings of the first override that covers a table, or else the job's.
func For[S any](job *S, overrides []Override[S], db tasks.Database, schema, table string) *S {
	for i := range overrides {
		if overrides[i].tables.Includes(nil, db, schema, table) {
			return &overrides[i].Settings
		}
	}
	return job
}

// Any reports whether the job's settings, or any override's, pass a test.
func Any[S any](job *S, overrides []Override[S], test func(*S) bool) bool {
	return test(job) || slices.ContainsFunc(overrides, func(o Override[S]) bool { return test(&o.Settings) })
}
