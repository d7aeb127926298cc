// Package workspace finds what a command works with: its config, its servers,
// its jobs and its state directory.
package workspace

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/tasks"
)

// DefaultConfig is the config file of a command that names none.
const DefaultConfig = "maintd.yaml"

// Workspace is what the global flags say. It is not for concurrent use.
type Workspace struct {
	// ConfigFlag, StateFlag and DSN are empty if their flags were not given.
	ConfigFlag string
	StateFlag  string
	DSN        string
	Tasks      []tasks.Definition
	// Note tells the user something that is no part of the result.
	Note func(format string, args ...any)

	config           *config.Config
	warnedOfMistakes bool
}

// Scratch returns a workspace with the same tasks, an empty config and another state directory.
func (w *Workspace) Scratch(stateDir string) *Workspace {
	return &Workspace{StateFlag: stateDir, Tasks: w.Tasks, Note: w.Note, config: &config.Config{}}
}

// ConfigPath is where the config is looked for.
func (w *Workspace) ConfigPath() string { return cmp.Or(w.ConfigFlag, DefaultConfig) }

// Config loads the config, which must exist.
func (w *Workspace) Config() (*config.Config, error) {
	if w.config != nil {
		return w.config, nil
	}
	c, err := config.Load(w.ConfigPath(), w.Tasks)
	if err != nil {
		return nil, control.Usage(err)
	}
	w.config = c
	return c, nil
}

// OptionalConfig is Config, but empty where none was named and none is at hand.
func (w *Workspace) OptionalConfig() (*config.Config, error) {
	c, err := w.Config()
	if w.ConfigFlag == "" && errors.Is(err, fs.ErrNotExist) {
		return &config.Config{}, nil
	}
	return c, err
}

// ServerAtDSN is the server that --dsn names.
func (w *Workspace) ServerAtDSN() (config.Server, error) {
	server, err := config.ServerAt(w.DSN)
	return server, control.Usage(err)
}

// Servers are the one that --dsn names, or else the config's: all, one or a group.
func (w *Workspace) Servers(name string) ([]config.Server, error) {
	if w.DSN != "" {
		server, err := w.ServerAtDSN()
		return []config.Server{server}, err
	}
	c, err := w.Config()
	if err != nil {
		return nil, err
	}
	servers, err := c.SelectServers(name)
	return servers, control.Usage(err)
}
