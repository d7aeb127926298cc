package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/history"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state"
)

const defaultConfig = "maintd.yaml"

// app is what all commands share: where to print, and the global flags.
type app struct {
	out, errOut io.Writer

	configPath, stateFlag, dsn string
	json                       bool

	loaded *config.Config
}

func usagef(format string, args ...any) error { return control.Usage(fmt.Errorf(format, args...)) }

// config loads the config, which must exist.
func (a *app) config() (_ *config.Config, err error) {
	if a.loaded == nil {
		var source config.Source
		if source, err = config.Read(cmp.Or(a.configPath, defaultConfig)); err == nil {
			a.loaded, err = config.Parse(source, allTasks)
		}
	}
	return a.loaded, control.Usage(err)
}

// optionalConfig is config, but empty where none was named and none is at hand.
func (a *app) optionalConfig() (*config.Config, error) {
	c, err := a.config()
	if a.configPath == "" && errors.Is(err, fs.ErrNotExist) {
		return &config.Config{}, nil
	}
	return c, err
}

// servers are the one that --dsn names, or else the config's: all, one or a group.
func (a *app) servers(name string) ([]config.Server, error) {
	if a.dsn != "" {
		server, err := config.ServerAt(a.dsn)
		return []config.Server{server}, control.Usage(err)
	}
	c, err := a.config()
	if err != nil {
		return nil, err
	}
	servers, err := c.SelectServers(name)
	return servers, control.Usage(err)
}

// stateDir needs no config when --state is given, so a broken one never stands in the way of an abort.
func (a *app) stateDir() (string, error) {
	if a.stateFlag != "" {
		return a.stateFlag, nil
	}
	c, err := a.optionalConfig()
	if err != nil {
		return "", fmt.Errorf("%w\nthe config says where the state is; fix it, or give --state", err)
	}
	if c.State != "" {
		return c.State, nil
	}
	return state.DefaultDir()
}

// withOwner calls use with the state directory's owner, which this process becomes if there is none.
func (a *app) withOwner(ctx context.Context, log zerolog.Logger, use func(*control.Client) error) error {
	dir, err := a.stateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: allTasks, Log: log}
	if c, err := a.optionalConfig(); err == nil {
		options.Notify, options.History = c.Notify, c.History
	}
	client, err := control.Reach(ctx, options)
	if err != nil {
		return err
	}
	err = use(client)
	closing := client.Close(func() {
		terminal.Line(a.errOut, "This process hosts runs that others started, and stays until they end; `maintd run --abort` stops them.")
	})
	if err == nil {
		return closing
	}
	return err
}

// withHistory calls use with the history, or returns state.ErrNoState.
func (a *app) withHistory(use func(history.Log) error) error {
	return a.withStore(func(store *state.Store) error { return use(history.New(store)) })
}

func (a *app) withStore(use func(*state.Store) error) error {
	dir, err := a.stateDir()
	if err != nil {
		return err
	}
	store, err := state.OpenReadOnly(dir)
	if err != nil {
		return err
	}
	defer store.Close()
	return use(store)
}

// withQueues calls use with the owner's live view of the broker, or else the
// one on disk, or returns state.ErrNoState.
func (a *app) withQueues(use func(broker.View, history.Log) error) error {
	return a.withStore(func(store *state.Store) error {
		client, err := control.Dial(store.Dir())
		if errors.Is(err, control.ErrNoOwner) {
			return use(broker.Stored(store), history.New(store))
		}
		if err != nil {
			return err
		}
		defer client.Close(nil)
		return use(client, history.New(store))
	})
}

// unlessEmpty treats a state directory that was never used as one with nothing in it.
func unlessEmpty(err error) error {
	if isEmpty(err) {
		return nil
	}
	return err
}

func isEmpty(err error) bool { return errors.Is(err, state.ErrNoState) }

// print writes a result as JSON if that was asked for, and otherwise calls text.
func (a *app) print(result any, text func()) error {
	if a.json {
		return a.printJSON(result)
	}
	text()
	return nil
}

func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func (a *app) line(format string, args ...any) { terminal.Line(a.out, format, args...) }

// parseID reads the number of a run or a conversation.
func parseID(text, of string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, usagef("%q is not the number of a %s", text, of)
	}
	return id, nil
}

func firstOr(args []string, otherwise string) string {
	if len(args) == 0 {
		return otherwise
	}
	return args[0]
}
