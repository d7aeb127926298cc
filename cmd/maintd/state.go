package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// stateDir needs only the config's state key, so that a mistake elsewhere does not stand in the way of an abort.
func (a *app) stateDir() (string, error) {
	if a.stateFlag != "" {
		return a.stateFlag, nil
	}
	c, err := a.optionalConfig()
	if err != nil {
		source, unread := config.Read(cmp.Or(a.configPath, defaultConfig))
		dir, known := config.StateOf(source, allTasks)
		if unread != nil || !known {
			return "", fmt.Errorf("%w\nthe config says where the state is; fix it, or give --state", err)
		}
		a.warnOfConfig.Do(func() { a.note("%s has mistakes; `maintd config check` lists them.", source.Path) })
		c = &config.Config{State: dir}
	}
	if c.State != "" {
		return c.State, nil
	}
	return state.DefaultDir()
}

// withOwner calls use with the state directory's owner, which this process becomes if there is none.
func (a *app) withOwner(ctx context.Context, use func(*control.Client) error) error {
	dir, err := a.stateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: allTasks}
	if c, err := a.optionalConfig(); err == nil {
		options.Receivers, options.History = c.Receivers(), c.History
	}
	offerStandIn(&options)
	client, err := control.Reach(ctx, options)
	if err != nil {
		return err
	}
	err = use(client)
	closing := client.Close(func() {
		a.note("This process hosts runs that others started, and stays until they end; `maintd run --abort` stops them.")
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

// withHistoryIfAny is withHistory, but passes nil for a state directory that was never used.
func (a *app) withHistoryIfAny(use func(*history.Log) error) error {
	err := a.withHistory(func(log history.Log) error { return use(&log) })
	if isEmpty(err) {
		return use(nil)
	}
	return err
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

// markIfDead shows a run whose owner died as the next owner will record it.
func (a *app) markIfDead(run *history.Run) {
	if run.Outcome != history.Running {
		return
	}
	dir, _ := a.stateDir()
	if client, err := control.Dial(dir); err == nil {
		_ = client.Close(nil)
	} else if errors.Is(err, control.ErrNoOwner) {
		run.Outcome, run.Detail = history.Interrupted, "maintd died; see `maintd status`"
	}
}

// unlessEmpty treats a state directory that was never used as one with nothing in it.
func unlessEmpty(err error) error {
	if isEmpty(err) {
		return nil
	}
	return err
}

func isEmpty(err error) bool { return errors.Is(err, state.ErrNoState) }
