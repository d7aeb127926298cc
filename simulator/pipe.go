package simulator

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"
)

// pipeEnd is an in-memory connection whose writes never wait, as a socket's
// rarely do. With net.Pipe both sides of TLS could block on writing.
type pipeEnd struct{ in, out *stream }

type stream struct {
	changed *sync.Cond
	data    bytes.Buffer
	closed  bool
}

func newPipe() (a, b net.Conn) {
	ab, ba := &stream{changed: sync.NewCond(new(sync.Mutex))}, &stream{changed: sync.NewCond(new(sync.Mutex))}
	return pipeEnd{ba, ab}, pipeEnd{ab, ba}
}

func (p pipeEnd) Read(b []byte) (int, error) {
	p.in.changed.L.Lock()
	defer p.in.changed.L.Unlock()
	for p.in.data.Len() == 0 && !p.in.closed {
		p.in.changed.Wait()
	}
	return p.in.data.Read(b)
}

func (p pipeEnd) Write(b []byte) (int, error) {
	p.out.changed.L.Lock()
	defer p.out.changed.L.Unlock()
	if p.out.closed {
		return 0, io.ErrClosedPipe
	}
	p.out.changed.Broadcast()
	return p.out.data.Write(b)
}

func (p pipeEnd) Close() error {
	for _, s := range []*stream{p.in, p.out} {
		s.changed.L.Lock()
		s.closed = true
		s.changed.Broadcast()
		s.changed.L.Unlock()
	}
	return nil
}

func (pipeEnd) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (p pipeEnd) RemoteAddr() net.Addr           { return p.LocalAddr() }
func (pipeEnd) SetDeadline(time.Time) error      { return nil }
func (pipeEnd) SetReadDeadline(time.Time) error  { return nil }
func (pipeEnd) SetWriteDeadline(time.Time) error { return nil }
