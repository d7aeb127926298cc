package backup

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/maintd/maintd/simulator"
)

// wire is the network to a simulator. It counts what passes, and can delay it or lose a reply.
type wire struct {
	server             *simulator.Server
	requests, received atomic.Int64
	// latency is a round trip's time, and lose the number of the request whose reply is lost.
	latency, lose atomic.Int64
}

func (w *wire) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := w.server.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &wireConn{Conn: conn, wire: w}, nil
}

type wireConn struct {
	net.Conn
	wire *wire
	// asking is set from a request's first packet until its reply.
	asking, deaf atomic.Bool
}

func (c *wireConn) Write(b []byte) (int, error) {
	if !c.asking.Swap(true) {
		c.deaf.Store(c.wire.requests.Add(1) == c.wire.lose.Load())
		time.Sleep(time.Duration(c.wire.latency.Load()))
	}
	return c.Conn.Write(b)
}

func (c *wireConn) Read(b []byte) (int, error) {
	for {
		n, err := c.Conn.Read(b)
		if err != nil || !c.deaf.Load() {
			c.asking.Store(false)
			c.wire.received.Add(int64(n))
			return n, err
		}
	}
}
