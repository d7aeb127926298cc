// Package simtest starts simulators for tests, and checks their journals.
package simtest

import (
	"fmt"
	"testing"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// Start returns a recording simulator that is its own dialer, for tests on a
// fake clock too. It is closed with the test.
func Start(t testing.TB, e estate.Estate, options simulator.Options) *simulator.Server {
	t.Helper()
	options.Record, options.Accepted = true, keepShape
	server, err := simulator.New(e, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Listen is Start for a simulator on a loopback port.
func Listen(t testing.TB, e estate.Estate, options simulator.Options) *simulator.Server {
	t.Helper()
	server := Start(t, e, options)
	if err := server.Listen("127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	return server
}

// Sample returns a built-in estate.
func Sample(t testing.TB, name string) estate.Estate {
	t.Helper()
	e, err := estate.Sample(name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// Shop is an estate of one database, Shop, with modified and fragmented tables
// dbo.T1, dbo.T2 and so on, of so many pages each.
func Shop(pages ...int64) estate.Estate {
	db := estate.Database{Name: "Shop"}
	for i, p := range pages {
		name := fmt.Sprint("T", i+1)
		db.Tables = append(db.Tables, estate.Table{Schema: "dbo", Name: name, Rows: 100 * p, Modified: 50 * p,
			Indexes: []estate.Index{{Name: "PK_" + name, Kind: estate.Clustered, Storage: estate.Storage{Pages: p, Fragmentation: 50}}}})
	}
	return estate.Estate{Databases: []estate.Database{db}}
}

// Ended lists the maintenance statements that have ended.
func Ended(server *simulator.Server) (ended []simulator.Event) {
	for _, e := range server.Events() {
		if e.Event == "end" && e.Maintenance() {
			ended = append(ended, e)
		}
	}
	return ended
}

// AwaitStarts returns the start of the nth maintenance statement, once there is one.
func AwaitStarts(t testing.TB, server *simulator.Server, n int) simulator.Event {
	t.Helper()
	e, err := server.Await(t.Context(), func(e simulator.Event) bool {
		if e.Event == "start" && e.Maintenance() {
			n--
		}
		return n == 0
	})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// Overlap returns the most maintenance statements that ran at once, and fails
// the test if two were on one table.
func Overlap(t testing.TB, events []simulator.Event) (most int) {
	t.Helper()
	running, busy := 0, map[[2]string]bool{}
	for _, e := range events {
		if !e.Maintenance() {
			continue
		}
		table, starts := [2]string{e.Database, e.Object}, e.Event == "start"
		if starts && busy[table] && e.Object != "" {
			t.Errorf("a second statement on %s at %.3f s: %s", table, e.T, e.SQL)
		}
		if busy[table] = starts; starts {
			running++
		} else {
			running--
		}
		most = max(most, running)
	}
	return most
}
