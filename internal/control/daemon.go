package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/state"
)

// Reloaded is what came of a config that the daemon accepted.
type Reloaded struct {
	File string `json:"file"`
	// NeedRestart names the changed keys that keep their old values until then.
	NeedRestart []string `json:"need_restart,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// Await is Own for a daemon. It waits for a command that owns the directory,
// and calls waiting once with its process id. Another daemon is an error.
func Await(ctx context.Context, options Options, waiting func(pid int)) (*Owner, error) {
	for told := false; ; {
		owner, err := Own(options)
		if !errors.Is(err, state.ErrLocked) {
			return owner, err
		}
		// An owner that does not answer is starting or leaving.
		if status, err := statusOf(options.Dir); err == nil && status.Daemon {
			return nil, fmt.Errorf("a daemon is already running in %s, as process %d; stop it, or use another --state", options.Dir, status.Owner)
		} else if err == nil && !told {
			told = true
			waiting(status.Owner)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func statusOf(dir string) (Status, error) {
	c, err := Dial(dir)
	if err != nil {
		return Status{}, err
	}
	defer c.release()
	return c.Status()
}
