package control

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/config"
)

// StandIn does a daemon's work in the process of a command that owns the state.
type StandIn interface {
	// Run works until ctx ends, and leaves the runs that it has started going.
	Run(ctx context.Context, owner *Owner) error
	// Replace puts another config in force.
	Replace(*config.Config)
}

const (
	// standInDelay lets a short command leave before it has runs to stay for.
	standInDelay = time.Second
	// newsKept bounds the log lines that wait for a daemon which is slow to read them.
	newsKept = 4096
)

// delegation is one daemon's use of a stand-in.
type delegation struct {
	pid     int
	standIn StandIn
	news    chan news
	stop    context.CancelFunc
	stopped chan struct{}

	// reloading admits one reload at a time, since answers do not say what they answer.
	reloading sync.Mutex
	answers   chan reloadAnswer
}

// delegations hold the current delegation, if there is one.
type delegations struct {
	mu      sync.Mutex
	current *delegation
	closed  bool
}

func (ds *delegations) get() *delegation {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.current
}

// begin makes d the current one. It returns the one before it, or nil.
func (ds *delegations) begin(d *delegation) (*delegation, error) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.closed {
		return nil, ErrOwnerGone
	}
	previous := ds.current
	ds.current = d
	return previous, nil
}

func (ds *delegations) end(d *delegation) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.current == d {
		ds.current = nil
	}
}

// close returns once no stand-in runs, or ever will.
func (ds *delegations) close() {
	ds.mu.Lock()
	ds.closed = true
	last := ds.current
	ds.mu.Unlock()
	last.halt()
}

// Write passes a line of the owner's log to the daemon. It never blocks.
func (ds *delegations) Write(line []byte) (int, error) {
	if d := ds.get(); d != nil {
		select {
		case d.news <- news{Log: bytes.Clone(line)}:
		default:
		}
	}
	return len(line), nil
}

// halt stops the stand-in of a delegation that may be nil, and waits for it.
func (d *delegation) halt() {
	if d != nil {
		d.stop()
		<-d.stopped
	}
}

// standIn works for a daemon for as long as the call lasts. It holds no lease:
// the owner retires as soon as it is idle, and the daemon then takes its place.
func (o *Owner) standIn(ctx context.Context, req standInRequest, emit func(news) error) error {
	if o.options.NewStandIn == nil {
		return errors.New("the owner of the state directory does not stand in for a daemon")
	}
	c, err := req.Config.Parse(o.options.Tasks)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d := &delegation{
		pid: req.PID, standIn: o.options.NewStandIn(c, o.options.Log), stop: stop,
		news: make(chan news, newsKept), stopped: make(chan struct{}), answers: make(chan reloadAnswer, 1),
	}
	d.news <- news{Accepted: true}
	previous, err := o.delegations.begin(d)
	if err != nil {
		return nil // the daemon will find the directory free
	}
	go func() {
		defer close(d.stopped)
		defer o.delegations.end(d)
		previous.halt() // its daemon has gone, or this one would not have the daemon's lock
		if backoff.Sleep(ctx, standInDelay) == nil {
			err = d.standIn.Run(ctx, o)
		}
	}()
	d.forwardNews(emit)
	if errors.Is(err, ErrOwnerGone) {
		return nil
	}
	return err
}

// forwardNews passes the news on until the stand-in has stopped. A daemon that has left needs none.
func (d *delegation) forwardNews(emit func(news) error) {
	for {
		select {
		case n := <-d.news:
			_ = emit(n)
		case <-d.stopped:
			for range len(d.news) {
				_ = emit(<-d.news)
			}
			return
		}
	}
}

// update takes the daemon's new config, or its answer to a reload.
func (o *Owner) update(u update) (nothing, error) {
	d := o.delegations.get()
	if d == nil {
		return nothing{}, ErrNoDaemon
	}
	if u.Config != nil {
		c, err := u.Config.Parse(o.options.Tasks)
		if err != nil {
			return nothing{}, err
		}
		d.standIn.Replace(c)
	}
	if u.Answer != nil {
		select {
		case d.answers <- *u.Answer:
		default:
		}
	}
	return nothing{}, nil
}

// reload has the daemon read its file again, which only it may be able to.
func (d *delegation) reload() (Reloaded, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	select {
	case <-d.answers: // it came too late for its question
	default:
	}
	question := d.news
	silent := time.After(silenceLimit)
	for {
		select {
		case question <- news{Reload: true}:
			question = nil
		case answer := <-d.answers:
			if answer.Error != "" {
				return Reloaded{}, Usage(errors.New(answer.Error))
			}
			return answer.Reloaded, nil
		case <-d.stopped:
			return Reloaded{}, errors.New("the daemon is stopping, or taking the state directory over; try again")
		case <-silent:
			return Reloaded{}, fmt.Errorf("the daemon, process %d, does not answer; resume it if it is suspended", d.pid)
		}
	}
}
