package selftest

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/sqltask"
	"github.com/maintd/maintd/tasks/updatestats"
)

var allTasks = []tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition, sqltask.Definition}

// lab is a simulated server on a fake clock, with a user's database named Shop.
type lab struct {
	*testing.T
	server *simulator.Server
	// temp is where the self-test keeps its state.
	temp string
	said []string
}

func inLab(t *testing.T, name string, spec estate.Server, test func(*lab)) {
	t.Run(name, func(t *testing.T) {
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		t.Setenv("TMP", temp)
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(2000)
			e.Server = spec
			test(&lab{T: t, server: simtest.Start(t, e, simulator.Options{}), temp: temp})
		})
	})
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) options(only ...string) Options {
	dsn, err := sqlserver.ParseDSN(l.server.DSN() + "&database=Shop")
	l.must(err)
	return Options{DSN: dsn, Dialer: l.server, Tasks: allTasks, Only: only, Say: func(text string) { l.said = append(l.said, text) }}
}

func (l *lab) run(only ...string) Report { return l.start(l.Context(), l.options(only...))() }

// start runs a self-test in the background, and returns the way to wait for it.
func (l *lab) start(ctx context.Context, options Options) (wait func() Report) {
	ended := make(chan Report, 1)
	go func() {
		report, err := Run(ctx, options)
		if err != nil {
			l.Error(err)
		}
		ended <- report
	}()
	return func() Report { return <-ended }
}

// await returns when a statement that holds a text has started.
func (l *lab) await(text string) simulator.Event {
	event, err := l.server.Await(l.Context(), func(e simulator.Event) bool { return e.Event == "start" && strings.Contains(e.SQL, text) })
	l.must(err)
	return event
}

// exec is someone else's batch.
func (l *lab) exec(batch string) {
	l.Helper()
	db := simtest.Open(l, l.server.DSN(), l.server)
	defer db.Close()
	_, err := db.Exec(batch)
	l.must(err)
}

func (l *lab) count(from string) (n int) {
	l.Helper()
	db := simtest.Open(l, l.server.DSN(), l.server)
	defer db.Close()
	l.must(db.QueryRow("SELECT COUNT(*) FROM " + from).Scan(&n))
	return n
}

func (l *lab) scratchDatabases() (names []string) {
	for _, db := range l.server.Databases() {
		if strings.HasPrefix(db.Name, namePrefix) {
			names = append(names, db.Name)
		}
	}
	return names
}

// expectClean checks that no database, file, session, state or row of history is left.
func (l *lab) expectClean() {
	l.Helper()
	synctest.Wait()
	sessions := slices.DeleteFunc(l.server.Sessions(), func(s simulator.Session) bool { return !strings.HasPrefix(s.Program, "maintd") })
	state, err := os.ReadDir(l.temp)
	l.must(err)
	if databases, files := l.scratchDatabases(), l.server.Files(); len(databases)+len(files)+len(sessions)+len(state) > 0 {
		l.Errorf("left: databases %q, files %v, sessions %v, state %v", databases, files, sessions, state)
	}
	if l.count("sys.databases WHERE name = 'msdb'") == 1 && l.count("msdb.dbo.backupset")+l.count("msdb.dbo.backupmediafamily") > 0 {
		l.Error("history is left in msdb")
	}
}

func (l *lab) expect(report Report, name string, outcome Outcome, detail string) {
	l.Helper()
	at := slices.IndexFunc(report.Results, func(r Result) bool { return r.Name == name })
	if at < 0 || report.Results[at].Outcome != outcome || !strings.Contains(report.Results[at].Detail, detail) {
		l.Errorf("want %s %s with %q, got %+v", name, outcome, detail, report.Results)
	}
}

func (l *lab) expectNoFailure(report Report) {
	l.Helper()
	for _, r := range report.Results {
		if r.Outcome == Failed {
			l.Errorf("%s failed: %s", r.Name, r.Detail)
		}
	}
}

func named(report Report, outcome Outcome) (names []string) {
	for _, r := range report.Results {
		if r.Outcome == outcome {
			names = append(names, r.Name)
		}
	}
	return names
}

// cable is one process's way to the server. Once it is cut, the server cannot tell that from a crash.
type cable struct {
	server *simulator.Server

	mu      sync.Mutex
	sockets []net.Conn
	isCut   bool
}

func (c *cable) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut {
		return nil, errors.New("dial tcp 10.20.30.40:1433: no route to host")
	}
	socket, err := c.server.DialContext(ctx, network, address)
	if err == nil {
		c.sockets = append(c.sockets, socket)
	}
	return socket, err
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = true
	for _, socket := range c.sockets {
		socket.Close()
	}
}
