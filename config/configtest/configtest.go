// Package configtest makes tasks for tests, by reading their options as a config's.
package configtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
)

const oneJob = `servers: {test: {dsn: 'sqlserver://localhost'}}
jobs:
  test:
    server: test
    task: %s
    options:
      %s
`

// Parse makes a task from options written in YAML, and validates them.
func Parse(definition tasks.Definition, options string) (tasks.Task, error) {
	text := fmt.Appendf(nil, oneJob, definition.Name, strings.ReplaceAll(options, "\n", "\n      "))
	c, err := config.Parse(config.Source{Path: "maintd.yaml", Text: text}, []tasks.Definition{definition})
	if err != nil {
		return nil, err
	}
	return c.Jobs[0].Task, nil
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
