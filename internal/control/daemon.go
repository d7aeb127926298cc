package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/state"
)

// Daemon is what the owner of a state directory needs of a daemon.
type Daemon interface {
	Config() *config.Config
	Reload() (Reloaded, error)
}

// Reloaded is what came of a config that the daemon accepted.
type Reloaded struct {
	File string `json:"file"`
	// NeedRestart names the changed keys that keep their old values until then.
	NeedRestart []string `json:"need_restart,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// Await is Own for the options' Daemon. For as long as a command owns the
// directory, that command stands in for the daemon. Another daemon is an error.
func Await(ctx context.Context, options Options) (*Owner, error) {
	if _, err := socketPath(options.Dir); err != nil {
		return nil, err
	}
	unlock, err := state.LockDaemon(options.Dir)
	if errors.Is(err, state.ErrLocked) {
		status, _ := statusOf(ctx, options.Dir) // without it, the process is not named
		return nil, secondDaemon(options.Dir, status)
	}
	if err != nil {
		return nil, err
	}
	owner, err := delegateUntilOwner(ctx, options)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	owner.unlockDaemon = unlock
	return owner, nil
}

func secondDaemon(dir string, status Status) error {
	process := ""
	if status.Daemon {
		process = fmt.Sprintf(", as process %d", status.DaemonProcess())
	}
	return fmt.Errorf("a daemon is already running in %s%s; stop it, or use another --state", dir, process)
}

func delegateUntilOwner(ctx context.Context, options Options) (*Owner, error) {
	var lastLogged string
	for {
		owner, err := Own(options)
		if !errors.Is(err, state.ErrLocked) {
			return owner, err
		}
		status, err := statusOf(ctx, options.Dir)
		if status.Daemon && status.DaemonPID == 0 {
			return nil, secondDaemon(options.Dir, status)
		}
		if err == nil {
			err = delegate(ctx, options, status.Owner)
		}
		pause := handoverPause
		if ctx.Err() != nil || changesHands(err) {
			lastLogged = ""
		} else {
			pause = time.Second
			if err.Error() != lastLogged {
				lastLogged = err.Error()
				options.Log.Error().Err(err).Msg("no job can start while another maintd command owns the state directory")
			}
		}
		if backoff.Sleep(ctx, pause) != nil {
			return nil, ctx.Err()
		}
	}
}

// changesHands reports whether a call ended because the owner is starting or leaving.
func changesHands(err error) bool {
	return err == nil || errors.Is(err, ErrOwnerGone) || errors.Is(err, ErrNoOwner) && !errors.Is(err, fs.ErrPermission)
}

func statusOf(ctx context.Context, dir string) (Status, error) {
	c, err := dial(ctx, dir)
	if err != nil {
		return Status{}, err
	}
	defer c.release()
	return statusCall.callWithin(ctx, c, nothing{})
}

// delegate has the owner stand in for the daemon, until either of them leaves.
func delegate(ctx context.Context, options Options, owner int) error {
	c, err := newClient(options.Dir)
	if err != nil {
		return err
	}
	log := options.Log.With().Int("owner", owner).Logger()
	u := &updater{client: c, daemon: options.Daemon, handed: options.Daemon.Config().Hand()}
	var updating sync.WaitGroup
	defer updating.Wait()
	lasts, stop := context.WithCancel(ctx)
	defer stop()
	err = standInCall.follow(lasts, c, standInRequest{PID: os.Getpid(), Config: u.handed}, func(n news) {
		switch {
		case n.Accepted:
			log.Warn().Msg("another maintd command owns the state directory; handing it the schedules, and waiting for it to end")
			updating.Go(func() { every(lasts, time.Second, func() { u.send(lasts, nil) }) })
		case n.Reload:
			u.reload(lasts)
		default:
			relog(log, n.Log)
		}
	})
	if ctx.Err() != nil {
		log.Warn().Msg("runs that have begun go on in the command that owns the state directory; `maintd run --abort` stops them")
	}
	return err
}

// updater keeps a stand-in's config and secrets like the daemon's.
type updater struct {
	client *Client
	daemon Daemon

	mu     sync.Mutex
	handed config.Handover
}

func (u *updater) reload(ctx context.Context) {
	reloaded, err := u.daemon.Reload()
	answer := &reloadAnswer{Reloaded: reloaded}
	if err != nil {
		answer.Error = err.Error()
	}
	u.send(ctx, answer)
}

// send hands over what has changed, and an answer unless that is nil. After a failure, the next call tries again.
func (u *updater) send(ctx context.Context, answer *reloadAnswer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	message := update{Answer: answer}
	latest := u.daemon.Config().Hand()
	if !reflect.DeepEqual(latest, u.handed) {
		message.Config = &latest
	}
	if message == (update{}) {
		return
	}
	if _, err := updateCall.callWithin(ctx, u.client, message); err == nil {
		u.handed = latest
	}
}

// relog writes a line of the owner's log to the daemon's.
func relog(log zerolog.Logger, line json.RawMessage) {
	var fields map[string]json.RawMessage
	var head struct {
		Level   zerolog.Level
		Message string
	}
	if cmp.Or(json.Unmarshal(line, &fields), json.Unmarshal(line, &head)) != nil {
		return
	}
	delete(fields, zerolog.LevelFieldName)
	delete(fields, zerolog.MessageFieldName)
	event := log.WithLevel(head.Level)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		event.RawJSON(name, fields[name])
	}
	event.Msg(head.Message)
}
