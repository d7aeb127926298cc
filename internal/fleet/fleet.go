// Package fleet connects to servers for the commands that ask them directly, outside any run.
package fleet

import (
	"context"
	"slices"
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/sqlserver"
)

// Contact is a server that was tried. It has a pool, or else an error.
type Contact struct {
	config.Server
	Pool *sqlserver.Pool
	Err  error
}

// Fleet is servers that were tried at once, so that dead ones cost one timeout in all.
type Fleet []Contact

// Reach connects to the servers that name selects. If one of those has availability
// groups, it connects to the others too, which may hold replicas. The caller closes all.
func Reach(ctx context.Context, w *workspace.Workspace, name string) (selected, all Fleet, err error) {
	servers, err := w.Servers(name)
	if err != nil {
		return nil, nil, err
	}
	selected = connectAll(ctx, servers)
	replicates := slices.ContainsFunc(selected, func(c Contact) bool { return c.replicates(ctx) })
	if !replicates || w.DSN != "" {
		return selected, selected, nil
	}
	configured, _ := w.Servers("") // it fails only as the call above would have
	others := slices.DeleteFunc(configured, func(s config.Server) bool { return selected.has(s.Name) })
	return selected, slices.Concat(selected, connectAll(ctx, others)), nil
}

// ReachDSN connects to the server that --dsn names. The caller closes its pool.
func ReachDSN(ctx context.Context, w *workspace.Workspace) (Contact, error) {
	server, err := w.ServerAtDSN()
	if err != nil {
		return Contact{}, err
	}
	c := connect(ctx, server)
	return c, c.Err
}

func connectAll(ctx context.Context, servers []config.Server) Fleet {
	f := make(Fleet, len(servers))
	var tries sync.WaitGroup
	for i, server := range servers {
		tries.Go(func() { f[i] = connect(ctx, server) })
	}
	tries.Wait()
	return f
}

func connect(ctx context.Context, server config.Server) Contact {
	pool, err := server.Pool(nil)
	if err != nil {
		return Contact{Server: server, Err: err}
	}
	if _, err := pool.Server(ctx); err != nil {
		pool.Close()
		return Contact{Server: server, Err: err}
	}
	return Contact{Server: server, Pool: pool}
}

func (c Contact) replicates(ctx context.Context) bool {
	if c.Pool == nil {
		return false
	}
	server, _ := c.Pool.Server(ctx) // connect has read it
	return server.HADR
}

func (f Fleet) has(name string) bool {
	return slices.ContainsFunc(f, func(c Contact) bool { return c.Name == name })
}

// PeersOf lists the other servers that answered and have availability groups.
func (f Fleet) PeersOf(ctx context.Context, of Contact) (peers []*sqlserver.Pool) {
	for _, c := range f {
		if c.Pool != of.Pool && c.replicates(ctx) {
			peers = append(peers, c.Pool)
		}
	}
	return peers
}

// Close closes the pools.
func (f Fleet) Close() {
	for _, c := range f {
		if c.Pool != nil {
			c.Pool.Close()
		}
	}
}
