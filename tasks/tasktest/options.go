package tasktest

import (
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/maintd/maintd/tasks"
)

// Parse makes a task from options written in YAML, and validates them.
func Parse(definition tasks.Definition, options string) (tasks.Task, error) {
	task := definition.New()
	if options != "" {
		if err := yaml.Load([]byte(options), task, yaml.WithKnownFields()); err != nil {
			return nil, err
		}
	}
	return task, task.Validate(".")
}

// Task is Parse for options that must be valid.
func Task(t testing.TB, definition tasks.Definition, options string) tasks.Task {
	t.Helper()
	task, err := Parse(definition, options)
	if err != nil {
		t.Fatal(err)
	}
	return task
}
