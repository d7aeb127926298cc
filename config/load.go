package config

import (
	"errors"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
)

const maxReaders = 256

var errPending = errors.New("the config loader is not written yet")

// Parse checks a config and resolves its jobs. It reads no password.
func Parse(Source, []tasks.Definition) (*Config, error) { return nil, errPending }

func (r Request) load([]tasks.Definition) (*Config, []string, error) { return nil, nil, errPending }

func unknown(kind, name string, _ []string) string { return "unknown " + kind + " " + name }

type variations struct{}

func (*variations) taskFor(j Job, _ mssql.Server, _ tasks.Database) tasks.Task { return j.Task }

type serverSettings struct{}

var defaultServer serverSettings

func (serverSettings) server(name string) Server { return Server{Name: name} }
