// Package operate carries out the commands that start, stop or hold work. It
// hands them to the owner of the state directory.
package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/service"
	"github.com/maintd/maintd/internal/workspace"
)

// Operator is a command's connection to the owner.
type Operator struct {
	workspace *workspace.Workspace
	stateDir  string
	owner     *control.Client
}

// With calls use with an operator. If the state directory has no owner, this process
// becomes it, and With returns only once the runs that others handed it have ended too.
func With(ctx context.Context, w *workspace.Workspace, use func(*Operator) error) error {
	dir, err := w.StateDir()
	if err != nil {
		return err
	}
	options := control.Options{Dir: dir, Tasks: w.Tasks}
	if c, err := w.OptionalConfig(); err == nil {
		options.Receivers = c.Receivers()
		options.History = c.History
	}
	service.OfferStandIn(&options)
	owner, err := control.Reach(ctx, options)
	if err != nil {
		return err
	}
	err = use(&Operator{workspace: w, stateDir: dir, owner: owner})
	closeErr := owner.Close(func() {
		w.Note("This process hosts runs that others started, and stays until they end; `maintd run --abort` stops them.")
	})
	return cmp.Or(err, closeErr)
}

// StateDir is the directory that the owner holds.
func (o *Operator) StateDir() string { return o.stateDir }

// Reload has the daemon read its config again. Unlike With, it never makes this process the owner.
func Reload(w *workspace.Workspace) (control.Reloaded, error) {
	dir, err := w.StateDir()
	if err != nil {
		return control.Reloaded{}, err
	}
	owner, err := control.Dial(dir)
	if errors.Is(err, control.ErrNoOwner) {
		return control.Reloaded{}, fmt.Errorf("%s: %w", dir, control.ErrNoDaemon)
	}
	if err != nil {
		return control.Reloaded{}, err
	}
	defer owner.Close(nil)
	return owner.Reload()
}
