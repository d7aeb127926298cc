package workspace

import (
	"errors"
	"fmt"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// StateDir is the flag's state directory, or else the config's, or else the user's.
func (w *Workspace) StateDir() (string, error) {
	if w.StateFlag != "" {
		return w.StateFlag, nil
	}
	dir, err := w.configuredStateDir()
	if err != nil || dir != "" {
		return dir, err
	}
	return state.DefaultDir()
}

// configuredStateDir needs only the config's state key, so that a mistake
// elsewhere does not stand in the way of an abort.
func (w *Workspace) configuredStateDir() (string, error) {
	c, mistakes := w.OptionalConfig()
	if mistakes == nil {
		return c.State, nil
	}
	source, err := config.Read(w.ConfigPath())
	dir, known := config.StateOf(source, w.Tasks)
	if err != nil || !known {
		return "", fmt.Errorf("%w\nthe config says where the state is; fix it, or give --state", mistakes)
	}
	if !w.warnedOfMistakes {
		w.warnedOfMistakes = true
		w.Note("%s has mistakes; `maintd config check` lists them.", source.Path)
	}
	return dir, nil
}

// WithHistory calls use with the history, or returns state.ErrNoState.
func (w *Workspace) WithHistory(use func(history.Log) error) error {
	return w.withStore(func(store *state.Store) error { return use(history.New(store)) })
}

// WithHistoryIfAny is WithHistory, but passes nil for a state directory that was never used.
func (w *Workspace) WithHistoryIfAny(use func(*history.Log) error) error {
	err := w.WithHistory(func(log history.Log) error { return use(&log) })
	if IsEmpty(err) {
		return use(nil)
	}
	return err
}

// WithQueues calls use with the owner's live view of the broker, which is a
// *control.Client, or else with the one on disk, or returns state.ErrNoState.
func (w *Workspace) WithQueues(use func(broker.View, history.Log) error) error {
	return w.withStore(func(store *state.Store) error {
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

func (w *Workspace) withStore(use func(*state.Store) error) error {
	dir, err := w.StateDir()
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

// IsEmpty reports whether an error says that the state directory was never used.
func IsEmpty(err error) bool { return errors.Is(err, state.ErrNoState) }

// UnlessEmpty treats a state directory that was never used as one with nothing in it.
func UnlessEmpty(err error) error {
	if IsEmpty(err) {
		return nil
	}
	return err
}
