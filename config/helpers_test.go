package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/updatestats"
	"github.com/maintd/maintd/value"
)

// fake is a task with an option of each shape.
type fake struct {
	tasks.Task
	Type       string         `yaml:"type" oneof:"full log" help:"What to copy."`
	Sample     string         `yaml:"sample"`
	Verify     bool           `yaml:"verify"`
	Files      int            `yaml:"files" min:"1" max:"64"`
	Keep       value.Duration `yaml:"keep"`
	Directory  value.List     `yaml:"directory"`
	Labels     map[string]int `yaml:"labels"`
	Encryption *encryption    `yaml:"encryption"`
	Mirrors    []encryption   `yaml:"mirrors"`
	Dir        string
}

type encryption struct {
	Algorithm   string `yaml:"algorithm"`
	Certificate string `yaml:"certificate"`
}

func (f *fake) Validate(dir string) error {
	f.Dir = dir
	var errs []error
	if f.Sample == "bad" {
		errs = append(errs, tasks.OptionError{Option: "sample", Problem: "is bad"})
	}
	if f.Files == 2 && f.Sample == "odd" {
		errs = append(errs, tasks.OptionError{Option: "files", Problem: "is not odd"})
	}
	if f.Encryption != nil && f.Encryption.Certificate == "" {
		errs = append(errs, tasks.OptionError{Option: "encryption.certificate", Problem: "is needed"})
	}
	if len(f.Mirrors) > 1 && f.Mirrors[1].Algorithm == "rot13" {
		errs = append(errs, tasks.OptionError{Option: "mirrors.1.algorithm", Problem: "is weak"})
	}
	return errors.Join(errs...)
}

func (f *fake) Profile() tasks.Profile {
	switch f.Type {
	case "log":
		return tasks.Profile{Queue: tasks.LogBackups, Databases: "user", Finishes: true}
	case "full":
		return tasks.Profile{Queue: tasks.Backups, Databases: "all", Finishes: true}
	}
	return tasks.Profile{Queue: tasks.Maintenance, Databases: "user"}
}

var (
	definitions = []tasks.Definition{
		{Name: "tidy", New: func() tasks.Task { return &fake{Files: 1} }},
		{Name: "copy", New: func() tasks.Task { return &fake{Files: 1, Type: "full"} }},
		updatestats.Definition,
	}
	anyServer = sqlserver.Server{Name: "SQL1"}
)

// oneServer takes the first line of a config.
const oneServer = "servers: {prod: {dsn: 'sqlserver://maintd@db1:1433'}}\n"

func write(t *testing.T, text string) config.Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), "maintd.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := config.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse(write(t, text), definitions)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// refusal is the error for a config in a file called f.
func refusal(t *testing.T, text string) string {
	t.Helper()
	_, err := config.Parse(config.Source{Path: "f", Text: []byte(text)}, definitions)
	if err == nil {
		t.Fatalf("accepted:\n%s", text)
	}
	return err.Error()
}

func job(t *testing.T, c *config.Config, name, server string) config.Job {
	t.Helper()
	jobs, err := c.Select([]string{name}, server)
	if err != nil {
		t.Fatal(err)
	}
	return jobs[0]
}

func optionsFor(j config.Job, database string) *fake {
	options, _ := j.TaskFor(anyServer, tasks.Database{Name: database}).(*fake)
	return options
}

func serverNames(jobs []config.Job) string {
	var names []string
	for _, j := range jobs {
		names = append(names, j.Server.Name)
	}
	return strings.Join(names, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got any, want string) {
	t.Helper()
	text, _ := got.(string)
	if err, ok := got.(error); ok {
		text = err.Error()
	}
	if !strings.Contains(text, want) {
		t.Errorf("got %q, want it to hold %q", text, want)
	}
}
