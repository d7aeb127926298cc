package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Options say how to own a state directory.
type Options struct {
	Dir   string
	Tasks []tasks.Definition
	Log   zerolog.Logger
	// Receivers are the config's, if there is a config.
	Receivers notify.Receivers
	// History is how long runs are kept, or 0 without a config. They are pruned
	// when the owner retires; a daemon sees to that itself.
	History time.Duration
	// Daemon is nil for a command.
	Daemon Daemon
	// NewStandIn is set by a command that can stand in for a daemon. Its log
	// then goes to that daemon, in place of Log.
	NewStandIn func(*config.Config, zerolog.Logger) StandIn
	// StepEnded is the dispatcher's.
	StepEnded func(history.Step)
}

// Owner holds a state directory, and hosts every run in it.
type Owner struct {
	Store      *state.Store
	Broker     *broker.Broker
	Notifier   *notify.Notifier
	Dispatcher *dispatcher.Dispatcher

	options Options
	socket  *net.UnixListener
	server  *http.Server
	serving sync.WaitGroup
	leaving chan struct{} // closed when it takes no more callers

	leases       leases
	delegations  delegations
	unlockDaemon func() error // nil for a command
}

// longestSocketPath is the limit of macOS, the strictest.
const longestSocketPath = 103

func socketPath(dir string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, "maintd.sock"))
	if err == nil && len(path) > longestSocketPath {
		err = Usagef("the state directory's path is too long: its socket %s has %d bytes, and may have %d; "+
			"choose a shorter one with --state, or a symbolic link to it", path, len(path), longestSocketPath)
	}
	return path, err
}

// Own takes the state directory, or returns an error that wraps state.ErrLocked.
func Own(options Options) (*Owner, error) {
	path, err := socketPath(options.Dir)
	if err != nil {
		return nil, err
	}
	o := &Owner{options: options, leaving: make(chan struct{})}
	o.leases.released = make(chan struct{}, 1)
	if options.NewStandIn != nil {
		o.options.Log = zerolog.New(&o.delegations)
	}
	o.Store, err = state.Open(options.Dir)
	if err != nil {
		return nil, err
	}
	if err := o.start(path); err != nil {
		if o.Broker != nil {
			o.Broker.Close()
		}
		o.Store.Close()
		return nil, err
	}
	return o, nil
}

func (o *Owner) start(path string) (err error) {
	o.Broker, err = broker.Open(o.Store)
	if err != nil {
		return err
	}
	configs := &notify.Configs{Own: o.options.Receivers, Load: o.loadReceivers}
	o.Notifier, err = notify.Start(o.Broker, configs, o.options.Log)
	if err != nil {
		return err
	}
	options := dispatcher.Options{Log: o.options.Log, Notifier: o.Notifier, StepEnded: o.options.StepEnded}
	o.Dispatcher, err = dispatcher.Open(o.Store, o.Broker, options)
	if err != nil {
		return err
	}
	os.Remove(path) // a dead owner's
	o.socket, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return fmt.Errorf("cannot open the control socket: %w; the state directory must be on a local file system", err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		o.socket.Close()
		return err
	}
	o.server = &http.Server{Handler: o.routes(), ReadHeaderTimeout: time.Minute}
	o.serving.Go(func() { _ = o.server.Serve(o.socket) })
	return nil
}

func (o *Owner) loadReceivers(path string) (notify.Receivers, error) {
	c, err := config.Load(path, o.options.Tasks)
	if err != nil {
		return notify.Receivers{}, err
	}
	return c.Receivers(), nil
}

// Tasks are those that the owner can run.
func (o *Owner) Tasks() []tasks.Definition { return o.options.Tasks }

// Start begins a run. It returns ErrOwnerGone if the owner has retired.
func (o *Owner) Start(req dispatcher.Request) (*dispatcher.Run, error) {
	if err := o.leases.take(); err != nil {
		return nil, err
	}
	defer o.leases.release()
	return o.Dispatcher.Start(req)
}

// Idle reports that no run is live.
func (o *Owner) Idle() bool { return len(o.Dispatcher.Runs(dispatcher.Selector{})) == 0 }

// lease keeps the owner from retiring for as long as its caller stays.
func (o *Owner) lease(ctx context.Context, _ nothing, emit func(nothing) error) error {
	if err := o.leases.take(); err != nil {
		return err
	}
	defer o.leases.release()
	err := emit(nothing{})
	select {
	case <-ctx.Done():
	case <-o.leaving:
	}
	return err
}

// retire waits until no caller and no run is left, and closes the owner.
// waiting is called if it is runs that keep it.
func (o *Owner) retire(waiting func()) error {
	waiting = sync.OnceFunc(waiting)
	for {
		if runs := o.Dispatcher.Runs(dispatcher.Selector{}); len(runs) > 0 {
			waiting()
			runs[0].Wait()
			continue
		}
		if o.leases.retire(o.Idle) {
			break
		}
		<-o.leases.released
	}
	var pruning error
	if o.delegations.get() == nil { // a daemon would have to wait, and prunes by itself
		pruning = o.Dispatcher.Prune(context.Background(), o.options.History)
	}
	return cmp.Or(o.Close(), pruning)
}

// Close stops the runs, lets their followers and the receivers of notifications
// hear of it, and gives the directory up. The error is the store's, if it failed.
func (o *Owner) Close() error {
	o.delegations.close()
	o.Dispatcher.Close()
	close(o.leaving)
	o.Store.Check()
	o.socket.SetUnlinkOnClose(o.Store.Err() == nil) // in a directory made anew, the path is a successor's
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if o.server.Shutdown(ctx) != nil {
		o.server.Close()
	}
	o.serving.Wait()
	o.Notifier.Drain(context.Background())
	err := errors.Join(o.Broker.Close(), o.Store.Close())
	if o.unlockDaemon != nil {
		err = errors.Join(err, o.unlockDaemon())
	}
	return err
}
