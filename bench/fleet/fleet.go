package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

// tables is how many each live server has to update, for about a second each.
const tables = 10

// fleet is the servers, each on a loopback port of its own.
type fleet struct {
	live []*simulator.Server
	dead []net.Listener
	// knocks counts the connections to dead servers, and waiting those still open.
	knocks, waiting atomic.Int64
}

func startFleet(live, dead int) (*fleet, error) {
	f := &fleet{}
	for range live {
		server, err := simulator.New(simtest.Shop(slices.Repeat([]int64{100_000}, tables)...), simulator.Options{Record: true})
		if err != nil {
			return f, err
		}
		f.live = append(f.live, server)
		if err := server.Listen("127.0.0.1:0"); err != nil {
			return f, err
		}
	}
	for i := range dead {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return f, err
		}
		f.dead = append(f.dead, listener)
		go f.playDead(listener, i%2 == 0)
	}
	return f, nil
}

func (f *fleet) playDead(listener net.Listener, mute bool) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		f.knocks.Add(1)
		f.waiting.Add(1)
		go func() {
			if mute {
				_, _ = io.Copy(io.Discard, conn)
			}
			conn.Close()
			f.waiting.Add(-1)
		}()
	}
}

func (f *fleet) close() {
	for _, server := range f.live {
		server.Close()
	}
	for _, listener := range f.dead {
		listener.Close()
	}
}

// config has one job for all servers. The dead ones come first, where they would do most harm.
func (f *fleet) config(due time.Time) string {
	var text strings.Builder
	text.WriteString("state: state\nlog: {file: maintd.log}\ntimezone: UTC\nservers:\n")
	for i, listener := range f.dead {
		fmt.Fprintf(&text, "  dead%d: {dsn: 'sqlserver://%s:%s@%s'}\n", i, simulator.User, simulator.Password, listener.Addr())
	}
	for i, server := range f.live {
		fmt.Fprintf(&text, "  live%d: {dsn: '%s'}\n", i, server.DSN())
	}
	fmt.Fprintf(&text, "jobs:\n  stats: {task: update-stats, server: all, schedule: '@every 24h from %s to 24:00', time_limit: %v}\n", due.UTC().Format(time.TimeOnly), timeLimit)
	return text.String()
}

func (f *fleet) contacts() int {
	n := int(f.knocks.Load())
	for _, server := range f.live {
		n += len(server.Events())
	}
	return n
}

func (f *fleet) connections() int {
	n := int(f.waiting.Load())
	for _, server := range f.live {
		n += len(server.Sessions())
	}
	return n
}

// delays reads from the journals how long after due each live server saw a
// login, and a statement. It is an error if one did not get all its work done.
func (f *fleet) delays(due time.Time) (logins, statements []time.Duration, err error) {
	for i, server := range f.live {
		done := slices.DeleteFunc(simtest.Ended(server), func(e simulator.Event) bool { return e.Outcome != "ok" })
		if len(done) != tables {
			return nil, nil, fmt.Errorf("live%d had %d of its %d tables updated", i, len(done), tables)
		}
		delay := func(e simulator.Event) time.Duration {
			return time.Since(due) - time.Duration((server.Seconds()-e.T)*float64(time.Second))
		}
		events := server.Events()
		logins = append(logins, delay(events[0]))
		statements = append(statements, delay(events[slices.IndexFunc(events, simulator.Event.Maintenance)]))
	}
	return logins, statements, nil
}
