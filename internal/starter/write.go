package starter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/workspace"
)

// Written is a new config file, and what its reader must know.
type Written struct {
	File        string   `json:"file"`
	PasswordEnv string   `json:"password_env,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	// PasswordWasInDSN means that the user has yet to set PasswordEnv.
	PasswordWasInDSN bool `json:"-"`
}

// Write creates the workspace's config, for the server at --dsn. It never overwrites a file.
func Write(ctx context.Context, w *workspace.Workspace) (Written, error) {
	target, err := fleet.ReachDSN(ctx, w)
	if err != nil {
		return Written{}, err
	}
	defer target.Pool.Close()
	proposal, err := Propose(ctx, target.Pool, target.Server)
	if err != nil {
		return Written{}, err
	}
	file := w.ConfigPath()
	err = createFile(file, proposal.Text)
	if errors.Is(err, fs.ErrExist) {
		return Written{}, control.Usagef("%s exists, and is left as it is; name another file with -c", file)
	}
	if err != nil {
		return Written{}, fmt.Errorf("cannot write the config: %w; name another file with -c", err)
	}
	return Written{file, proposal.PasswordEnv, proposal.Notes, target.DSN.HasPassword()}, nil
}

func createFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	err = errors.Join(err, f.Close())
	if err != nil {
		_ = os.Remove(path) // half a config could still be a valid one
	}
	return err
}
