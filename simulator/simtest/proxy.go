package simtest

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
)

// Proxy is a faulty network before a simulator. It is a dialer, for tests on a
// fake clock, and after Listen also a loopback port.
type Proxy struct {
	server  *simulator.Server
	running sync.WaitGroup
	closed  chan struct{}

	mu       sync.Mutex
	sockets  map[net.Conn]bool
	latency  time.Duration
	audible  chan struct{} // closed unless it is silent
	loses    func(request string) bool
	halfOpen bool
	edit     func(request []byte) []byte
	lost     int
}

// NewProxy returns a proxy with no fault yet. It is closed with the test.
func NewProxy(t testing.TB, server *simulator.Server) *Proxy {
	p := &Proxy{server: server, closed: make(chan struct{}), sockets: map[net.Conn]bool{}, audible: make(chan struct{})}
	close(p.audible)
	t.Cleanup(func() {
		close(p.closed)
		p.change(func() {
			for socket := range p.sockets {
				socket.Close()
			}
		})
		p.running.Wait()
	})
	return p
}

func (p *Proxy) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// Delay adds that time to each round trip.
func (p *Proxy) Delay(latency time.Duration) { p.change(func() { p.latency = latency }) }

// Silence holds back all that is sent either way, a close too, until it is lifted.
func (p *Proxy) Silence(silent bool) {
	p.change(func() {
		select {
		case <-p.audible:
			if silent {
				p.audible = make(chan struct{})
			}
		default:
			if !silent {
				close(p.audible)
			}
		}
	})
}

// LoseReply swallows the reply to the first request that which accepts. Without
// encryption it is shown the request's text. The connection stays open.
func (p *Proxy) LoseReply(which func(request string) bool) { p.change(func() { p.loses = which }) }

// LoseReplyTo is LoseReply for a request that holds the text.
func (p *Proxy) LoseReplyTo(text string) {
	p.LoseReply(func(request string) bool { return strings.Contains(request, text) })
}

// LeaveHalfOpen keeps the server from learning that a client has closed a connection which lost a reply.
func (p *Proxy) LeaveHalfOpen() { p.change(func() { p.halfOpen = true }) }

// Replace changes a text in each request, which must not be encrypted, to another as long.
func (p *Proxy) Replace(old, replacement string) {
	widen := func(text string) []byte { return []byte(strings.Join(strings.Split(text, ""), "\x00")) }
	p.change(func() {
		p.edit = func(request []byte) []byte { return bytes.ReplaceAll(request, widen(old), widen(replacement)) }
	})
}

// Lost counts the replies that it has swallowed.
func (p *Proxy) Lost() (lost int) {
	p.change(func() { lost = p.lost })
	return lost
}

// DialContext connects in memory, whatever the address.
func (p *Proxy) DialContext(context.Context, string, string) (net.Conn, error) {
	client, near := net.Pipe()
	return client, p.relay(near)
}

// Listen serves on a loopback port, and returns its address.
func (p *Proxy) Listen(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	p.running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			_ = p.relay(near) // which has closed it
		}
	})
	return listener.Addr().String()
}

// link is one connection through the proxy. Its fields are guarded by the proxy's mu.
type link struct {
	// answered is set once the server has sent something, so that what the client sends next is a new request.
	answered           bool
	swallows, everLost bool
}

func (p *Proxy) relay(near net.Conn) error {
	far, err := p.server.DialContext(context.Background(), "", "")
	if err != nil {
		near.Close()
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.closed:
		near.Close()
		return far.Close()
	default:
	}
	p.sockets[near], p.sockets[far] = true, true
	l := &link{answered: true}
	p.carry(near, far, func(request []byte) []byte { return p.send(l, request) }, func() bool { return !l.everLost || !p.halfOpen })
	p.carry(far, near, func(reply []byte) []byte { return p.answer(l, reply) }, func() bool { return true })
	return nil
}

func (p *Proxy) send(l *link, request []byte) []byte {
	if l.answered {
		l.answered, l.swallows = false, false
	}
	if p.loses != nil && !l.swallows && p.loses(strings.ReplaceAll(string(request), "\x00", "")) {
		p.loses, l.swallows, l.everLost = nil, true, true
		p.lost++
	}
	if p.edit != nil {
		return p.edit(request)
	}
	return request
}

func (p *Proxy) answer(l *link, reply []byte) []byte {
	l.answered = true
	if l.swallows {
		return nil
	}
	return reply
}

// carry copies one direction. pass and passesClose are called under mu.
func (p *Proxy) carry(from, to net.Conn, pass func([]byte) []byte, passesClose func() bool) {
	type parcel struct {
		data []byte
		due  time.Time
	}
	parcels := make(chan parcel, 1024)
	p.running.Go(func() {
		defer close(parcels)
		for buffer := make([]byte, 16<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			var next parcel
			p.change(func() { next = parcel{pass(bytes.Clone(buffer[:n])), time.Now().Add(p.latency / 2)} })
			if len(next.data) > 0 {
				parcels <- next
			}
		}
	})
	p.running.Go(func() {
		for next := range parcels {
			time.Sleep(time.Until(next.due))
			p.awaitAudible()
			_, _ = to.Write(next.data) // the other direction notices a close
		}
		p.awaitAudible()
		p.change(func() {
			if passesClose() {
				to.Close()
				delete(p.sockets, to)
			}
		})
	})
}

func (p *Proxy) awaitAudible() {
	var audible chan struct{}
	p.change(func() { audible = p.audible })
	select {
	case <-audible:
	case <-p.closed:
	}
}
