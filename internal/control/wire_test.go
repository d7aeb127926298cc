package control

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/backoff"
)

const countCall endpoint[int, int] = "count"

// pipes is a listener in memory, which lets a fake clock run. It can be
// suspended like a process: nothing more is then heard from it.
type pipes struct {
	conns     chan net.Conn
	suspended atomic.Bool
	closed    chan struct{}
	close     func()
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { p.close(); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }

// suspendable neither writes nor hangs up once its listener is suspended.
type suspendable struct {
	net.Conn
	pipes *pipes
}

func (s suspendable) Write(data []byte) (int, error) {
	if s.pipes.suspended.Load() {
		return len(data), nil
	}
	return s.Conn.Write(data)
}

func (s suspendable) Close() error {
	if s.pipes.suspended.Load() {
		return nil
	}
	return s.Conn.Close()
}

type counter = func(ctx context.Context, to int, emit func(int) error) error

// wired runs a test with a client of a server that has countCall and grants leases.
func wired(t *testing.T, count counter, test func(*Client, *http.Server, *pipes)) {
	synctest.Test(t, func(*testing.T) {
		p := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
		p.close = sync.OnceFunc(func() { close(p.closed) })
		mux := http.NewServeMux()
		countCall.stream(mux, count)
		leaseCall.stream(mux, new(Owner).lease)
		server := &http.Server{Handler: mux}
		go func() { _ = server.Serve(p) }()
		defer server.Close()
		dial := func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			p.conns <- suspendable{far, p}
			return near, nil
		}
		test(&Client{http: &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}}, server, p)
	})
}

// countSlowly takes an hour for each number after the first.
func countSlowly(ctx context.Context, to int, emit func(int) error) error {
	err := emit(1)
	for i := 2; i <= to && err == nil; i++ {
		if err = backoff.Sleep(ctx, time.Hour); err == nil {
			err = emit(i)
		}
	}
	return err
}

func TestErrorsKeepTheirTextAndKindAcrossTheWire(t *testing.T) {
	failures := []error{errors.New("it broke"), Usage(errors.New("you asked amiss"))}
	fail := func(_ context.Context, which int, emit func(int) error) error {
		return errors.Join(emit(7), failures[which])
	}
	wired(t, fail, func(c *Client, _ *http.Server, _ *pipes) {
		for which, want := range failures {
			got, err := countCall.call(c, which)
			if _, usage := errors.AsType[UsageError](err); got != 7 || err == nil || err.Error() != want.Error() || usage != (which == 1) {
				t.Errorf("got %d and %#v, want 7 and %#v", got, err, want)
			}
		}
		if _, err := endpoint[string, int](countCall).call(c, "seven"); err == nil || !strings.Contains(err.Error(), "unmarshal") {
			t.Errorf("a request of the wrong shape: %v", err)
		}
		if _, err := c.Status(); err == nil || !strings.Contains(err.Error(), `does not know "status"`) {
			t.Errorf("an unknown call: %v", err)
		}
	})
}

func TestAnOwnerThatDiesMidCallIsNoEndOfTheAnswer(t *testing.T) {
	wired(t, countSlowly, func(c *Client, server *http.Server, _ *pipes) {
		if err := countCall.follow(context.Background(), c, 2, func(int) { server.Close() }); !errors.Is(err, ErrOwnerGone) {
			t.Errorf("error %v", err)
		}
	})
}

func TestACallerThatLeavesEndsItsCall(t *testing.T) {
	ended := errors.New("not ended")
	count := func(ctx context.Context, to int, emit func(int) error) error {
		ended = countSlowly(ctx, to, emit)
		return ended
	}
	wired(t, count, func(c *Client, _ *http.Server, _ *pipes) {
		ctx, leave := context.WithCancel(context.Background())
		defer leave()
		err := countCall.follow(ctx, c, 2, func(int) { leave() })
		synctest.Wait()
		if !errors.Is(err, context.Canceled) || !errors.Is(ended, context.Canceled) {
			t.Errorf("the caller got %v, and the owner %v", err, ended)
		}
	})
}

func TestEveryWaitEndsIfTheOwnerIsSuspended(t *testing.T) {
	for name, wait := range map[string]func(c *Client, suspend func()) error{
		"a lease": func(c *Client, suspend func()) error {
			suspend()
			return c.lease(context.Background())
		},
		"a first answer": func(c *Client, suspend func()) error {
			suspend()
			_, err := countCall.call(c, 1)
			return err
		},
		"a later answer": func(c *Client, suspend func()) error {
			return countCall.follow(context.Background(), c, 2, func(int) { suspend() })
		},
	} {
		wired(t, countSlowly, func(c *Client, _ *http.Server, p *pipes) {
			began := time.Now()
			err := wait(c, func() { p.suspended.Store(true) })
			if !errors.Is(err, errSilent) || time.Since(began) != silenceLimit {
				t.Errorf("%s: %v after %s", name, err, time.Since(began))
			}
		})
	}
}

func TestCtrlCEndsTheWaitForALease(t *testing.T) {
	wired(t, countSlowly, func(c *Client, _ *http.Server, p *pipes) {
		p.suspended.Store(true)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := c.lease(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error %v", err)
		}
	})
}

func TestNeitherASlowOwnerNorASlowCallerIsSilence(t *testing.T) {
	wired(t, countSlowly, func(c *Client, _ *http.Server, _ *pipes) {
		last := 0
		err := countCall.follow(context.Background(), c, 2, func(n int) {
			last = n
			if n == 1 {
				time.Sleep(2 * silenceLimit)
			}
		})
		if err != nil || last != 2 {
			t.Errorf("counted to %d: %v", last, err)
		}
	})
}
