// Package simulator is a stand-in for SQL Server that speaks TDS. It is written
// from the documented behaviour, shares no code with the product, and refuses
// what it does not know. docs/simulator.md describes it.
//
// Each file adds its own statements, procedures, views and functions in init.
package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tds"
)

// User and Password are the one login that a simulator accepts.
const (
	User     = "maintd"
	Password = "Simulated-Pa55"
)

// Options say how a server behaves. The zero value runs in real time.
type Options struct {
	// Speed is simulated seconds per real second.
	Speed float64
	// Rates replace the time model's, and Noise disturbs its times.
	Rates machine.Rates
	Noise machine.Noise
	// Journal receives a line of JSON for each event. Record keeps them for Events and Await.
	Journal    io.Writer
	Record     bool
	Encryption tds.Encryption
	// Network is shared with other simulators; without one the server is alone.
	Network *Network
	// Accepted is shown each batch that parses, from any goroutine.
	Accepted func(batch string)
}

// Server is one simulated instance. Its methods are safe for concurrent use.
type Server struct {
	options Options
	clock   machine.Clock
	machine *machine.Machine
	journal *journal
	running sync.WaitGroup

	// mu guards everything below, and all that databases, sessions and locks hold.
	mu        *sync.Mutex
	network   *Network
	history   backupHistory
	spec      estate.Server
	faults    []estate.Fault
	databases []*database
	byName    map[string]*database
	lastDB    int
	sessions  map[int]*session
	loggedIn  map[int]time.Time // the last login_time of each session id
	locks     map[any]*lockQueue
	started   time.Time
	boot      uuid.UUID // new at each start
	// skew is how far its clock has been moved.
	skew time.Duration

	address              string
	listener             net.Listener
	sockets              map[net.Conn]bool
	down, mute, refusing bool
	refusals             int
}

var unnamed atomic.Int64

// New returns a server that is reached through DialContext, or after Listen over TCP.
func New(e estate.Estate, options Options) (*Server, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	e = e.WithPlatform()
	spec := e.Server
	spec.Version, spec.Edition = cmp.Or(spec.Version, 2022), cmp.Or(spec.Edition, estate.Enterprise)
	spec.Cores, spec.IOMBPerS = cmp.Or(spec.Cores, 8), cmp.Or(spec.IOMBPerS, 2000)
	options.Rates = cmp.Or(options.Rates, machine.DefaultRates())
	clock := machine.NewClock(cmp.Or(options.Speed, 1))
	network := cmp.Or(options.Network, &Network{})
	s := &Server{
		network: network, mu: &network.mu,
		options: options, clock: clock, machine: machine.New(clock, spec.Cores, spec.IOMBPerS), journal: newJournal(options, clock),
		spec: spec, faults: slices.Clone(e.Faults), byName: map[string]*database{},
		sessions: map[int]*session{}, loggedIn: map[int]time.Time{},
		locks: map[any]*lockQueue{}, sockets: map[net.Conn]bool{},
		address: fmt.Sprintf("127.0.0.1:%d", unnamed.Add(1)),
	}
	s.started, s.boot = s.now(), uuid.New()
	s.locked(func() { s.addDatabases(e.Databases) })
	return s, nil
}

// Listen serves on a TCP address in the background, until Close.
func (s *Server) Listen(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener, s.address = listener, listener.Addr().String()
	s.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			s.accept(socket)
		}
	})
	return nil
}

// DialContext connects in memory, whatever the address. It works on a fake clock.
func (s *Server) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := newPipe()
	if !s.accept(server) {
		return nil, errors.New("connection refused")
	}
	return client, nil
}

func (s *Server) accept(socket net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		socket.Close()
		return false
	}
	s.sockets[socket] = true
	mute := s.mute
	s.running.Go(func() {
		if mute {
			_, _ = io.Copy(io.Discard, socket)
		} else {
			s.serve(socket)
		}
		socket.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sockets, socket)
	})
	return true
}

// Address is the host and port in the DSN.
func (s *Server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address
}

// DSN logs in to the server, and trusts its self-signed certificate.
func (s *Server) DSN() string {
	u := url.URL{Scheme: "sqlserver", User: url.UserPassword(User, Password), Host: s.Address(), RawQuery: "trustservercertificate=true"}
	return u.String()
}

// Name is its @@SERVERNAME.
func (s *Server) Name() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.name()
}

func (s *Server) name() string {
	_, port, _ := net.SplitHostPort(s.address)
	return cmp.Or(s.spec.Name, "SIM-"+port)
}

// Close ends every session, and returns when they are gone. The error is the journal's.
func (s *Server) Close() error {
	s.mu.Lock()
	if s.listener != nil {
		s.listener.Close()
	}
	s.mu.Unlock()
	s.GoAway()
	s.running.Wait()
	return s.journal.failure()
}

// now is the server's local time.
func (s *Server) now() time.Time {
	return asDatetime(s.clock.Now().Add(s.skew).In(time.FixedZone("", 60*s.spec.UTCOffsetMinutes)))
}

// asDatetime cuts a time to the 1/300 s precision of datetime.
func asDatetime(t time.Time) time.Time {
	ticks := int64(t.Nanosecond()) * 300 / 1e9
	return t.Truncate(time.Second).Add(time.Duration((ticks*10+1)/3) * time.Millisecond)
}

func (s *Server) azure() bool {
	return s.spec.Edition == estate.AzureDatabase || s.spec.Edition == estate.AzureInstance
}

// enterprise reports whether online and parallel operations are allowed.
func (s *Server) enterprise() bool { return s.azure() || s.spec.Edition == estate.Enterprise }

// year is the release whose features the server has.
func (s *Server) year() int {
	switch {
	case s.spec.Edition == estate.AzureDatabase, s.azure() && s.spec.Continuous:
		return 2025
	case s.azure():
		return 2022
	}
	return s.spec.Version
}

var releases = map[int]struct{ major, build int }{
	2016: {13, 6300}, 2017: {14, 3456}, 2019: {15, 4430}, 2022: {16, 4200}, 2025: {17, 1000},
}

// version is what the server reports. Azure has stayed at 12.
func (s *Server) version() (major, build int) {
	if s.azure() {
		return 12, 2000
	}
	release := releases[s.spec.Version]
	return release.major, cmp.Or(s.spec.Build, release.build)
}

// since reports whether the server has a feature that came with these builds of 2016 and 2017.
func (s *Server) since(build2016, build2017 int) bool {
	_, build := s.version()
	return s.year() > 2017 || s.year() == 2017 && build >= build2017 || s.year() == 2016 && build >= build2016
}

// may reports whether the login has a server permission.
func (s *Server) may(permission string) bool { return !slices.Contains(s.spec.Denied, permission) }

func (s *Server) sysadmin() bool { return len(s.spec.Denied) == 0 }
