package reindex

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

// meter counts the bytes that are read from a simulator.
type meter struct {
	server *simulator.Server
	bytes  atomic.Int64
}

type meteredConn struct {
	net.Conn
	meter *meter
}

func (m *meter) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := m.server.DialContext(ctx, network, address)
	return meteredConn{conn, m}, err
}

func (c meteredConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.meter.bytes.Add(int64(n))
	return n, err
}

// partitionCost fixes every partition of a table and its index, and counts the bytes read and those in steps.
func partitionCost(t *testing.T, base estate.Index, partitions int) (read, stored int64) {
	e := simtest.Shop(0)
	table := &e.Databases[0].Tables[0]
	base.Partitions = slices.Repeat([]estate.Storage{{Pages: 2000, Fragmentation: 50, Forwarded: 500}}, partitions)
	table.Rows = int64(partitions) * 2000
	table.Indexes = []estate.Index{base, {Name: "IX", Kind: estate.Nonclustered, Partitions: base.Partitions}}
	simulate(t, e, func(r rig) {
		m := &meter{server: r.server}
		r.Driver = tasktest.Connect(r, r.server.DSN(), m)
		report := r.succeed("heaps: true")
		if fixes := len(changes(report)); fixes < partitions {
			r.Fatalf("%d fixes", fixes)
		}
		for _, a := range report.Attempts {
			stored += int64(len(a.Step.Intent))
		}
		read = m.bytes.Load()
		r.expect(r.succeed("heaps: true").Statements())
	})
	return read, stored
}

func TestCostIsLinearInPartitions(t *testing.T) {
	for _, base := range []estate.Index{{Name: "PK", Kind: estate.Clustered}, {Kind: estate.Heap}} {
		fewRead, fewStored := partitionCost(t, base, 10)
		read, stored := partitionCost(t, base, 100)
		t.Logf("%s: %d and %d bytes read, %d and %d stored", base.Kind, fewRead, read, fewStored, stored)
		if read > 11*fewRead || stored > 11*fewStored {
			t.Errorf("%s: ten times the partitions take over eleven times the bytes", base.Kind)
		}
	}
}
