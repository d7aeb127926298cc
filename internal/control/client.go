package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state"
)

// Client talks to the owner of a state directory, which may be its own process.
type Client struct {
	http    *http.Client
	owner   *Owner // if it is this process
	release func()
}

// ErrNoOwner means that no process owns the state directory.
var ErrNoOwner = errors.New("no maintd is running in the state directory")

func newClient(dir string) (*Client, error) {
	path, err := socketPath(dir)
	if err != nil {
		return nil, err
	}
	return &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
	}}}, nil
}

// Dial connects to the owner, which then stays until the client is closed.
func Dial(dir string) (*Client, error) { return dial(context.Background(), dir) }

func dial(ctx context.Context, dir string) (*Client, error) {
	c, err := newClient(dir)
	if err == nil {
		err = c.lease(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// lease waits for one until ctx ends. The lease then lasts until it is released.
func (c *Client) lease(ctx context.Context) error {
	lasts, cancel := context.WithCancel(context.Background())
	granted := make(chan struct{})
	ended := make(chan struct{})
	c.release = func() {
		cancel()
		<-ended
	}
	var err error
	go func() {
		defer close(ended)
		err = leaseCall.follow(lasts, c, nothing{}, func(nothing) { close(granted) })
	}()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		c.release()
		return ctx.Err()
	case <-ended:
		c.release()
	}
	switch {
	case errors.Is(err, errSilent):
		return err
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w, or %w", ErrNoOwner, err)
	}
	return ErrNoOwner
}

const (
	// handoverTimeout is how long an owner may take to start or to leave.
	handoverTimeout = 30 * time.Second
	handoverPause   = 20 * time.Millisecond
)

// Reach connects to the owner, and first makes this process the owner if there is none.
func Reach(ctx context.Context, options Options) (*Client, error) {
	for giveUp := time.Now().Add(handoverTimeout); ; time.Sleep(handoverPause) {
		owner, err := Own(options)
		if err != nil && !errors.Is(err, state.ErrLocked) {
			return nil, err
		}
		c, dialErr := dial(ctx, options.Dir)
		switch {
		case dialErr == nil:
			c.owner = owner
			return c, nil
		case owner != nil:
			return nil, errors.Join(dialErr, owner.retire(func() {}))
		case !errors.Is(dialErr, ErrNoOwner):
			return nil, dialErr
		case time.Now().After(giveUp):
			return nil, err
		}
	}
}

// Close ends the connection. If this process is the owner it stays until the
// runs that others handed to it have ended, and calls waiting if there are any.
func (c *Client) Close(waiting func()) error {
	c.release()
	if c.owner == nil {
		return nil
	}
	return c.owner.retire(waiting)
}

// Run starts jobs and reports on them until they end. When ctx ends it aborts
// them, and goes on reporting until their servers are free.
func (c *Client) Run(ctx context.Context, req RunRequest, keepPaused bool, report func(Report)) error {
	return followOwn(ctx, c, runCall, req, keepPaused, report)
}

// Retry takes a quarantined conversation up again, as Run would.
func (c *Client) Retry(ctx context.Context, req RetryRequest, report func(Report)) error {
	return followOwn(ctx, c, retryCall, req, false, report)
}

func followOwn[In any](ctx context.Context, c *Client, call endpoint[In, Report], in In, keepPaused bool, report func(Report)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var aborts sync.WaitGroup
	defer aborts.Wait()
	over := make(chan struct{})
	defer close(over)
	known := map[int64]bool{}
	return call.follow(context.WithoutCancel(ctx), c, in, func(r Report) {
		if r.Update != nil && !known[r.Update.Run.ID] {
			id := r.Update.Run.ID
			known[id] = true
			aborts.Go(func() {
				select {
				case <-over:
				case <-ctx.Done():
					// What comes of it is reported on the call's own stream.
					_, _ = abortCall.call(c, AbortRequest{Selector: dispatcher.Selector{Run: id}, KeepPaused: keepPaused})
				}
			})
		}
		report(r)
	})
}

// Abort stops the runs that match, and reports on them until their servers are free.
func (c *Client) Abort(ctx context.Context, req AbortRequest, report func(Report)) error {
	return abortCall.follow(ctx, c, req, report)
}

// Status describes the owner's runs.
func (c *Client) Status() (Status, error) { return statusCall.call(c, nothing{}) }

// Queues implements broker.View.
func (c *Client) Queues() ([]broker.QueueStatus, error) { return queuesCall.call(c, nothing{}) }

// Conversations implements broker.View.
func (c *Client) Conversations(f broker.Filter) ([]broker.Status, error) {
	return conversationsCall.call(c, f)
}

// Conversation implements broker.View.
func (c *Client) Conversation(id broker.ID) (broker.Status, []broker.Message, error) {
	found, err := conversationCall.call(c, id)
	if err == nil && !found.Found {
		err = fmt.Errorf("conversation %d: %w", id, broker.ErrNotFound)
	}
	return found.Status, found.Messages, err
}

// SwitchQueue enables or disables a queue.
func (c *Client) SwitchQueue(queue string, enable bool) error {
	_, err := switchCall.call(c, switchRequest{queue, enable})
	return err
}

// Cleanup removes a conversation.
func (c *Client) Cleanup(id broker.ID) error {
	_, err := cleanupCall.call(c, id)
	return err
}

// Pause holds work back.
func (c *Client) Pause(p dispatcher.Pause) error {
	_, err := pauseCall.call(c, p)
	return err
}

// Resume lifts pauses.
func (c *Client) Resume(job, server string) error {
	_, err := resumeCall.call(c, dispatcher.Pause{Job: job, Server: server})
	return err
}

// Reload has the daemon read its config again.
func (c *Client) Reload() (Reloaded, error) { return reloadCall.call(c, nothing{}) }
