package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// contact is a server that was tried. It has a pool, or else an error.
type contact struct {
	config.Server
	pool *sqlserver.Pool
	err  error
}

// fleet is servers that were tried at once, so that dead ones cost one timeout in all.
type fleet []contact

// reach connects to the servers that name selects, and to the others, which
// may hold replicas of their databases. The caller closes all.
func (a *app) reach(ctx context.Context, name string) (selected, all fleet, err error) {
	servers, err := a.servers(name)
	if err != nil {
		return nil, nil, err
	}
	count := len(servers)
	if a.dsn == "" && name != "" {
		others, _ := a.servers("")
		for _, other := range others {
			if !slices.ContainsFunc(servers, func(s config.Server) bool { return s.Name == other.Name }) {
				servers = append(servers, other)
			}
		}
	}
	all = make(fleet, len(servers))
	for i, server := range servers {
		all[i].Server = server
	}
	selected = all[:count]
	selected.connect(ctx)
	if slices.ContainsFunc(selected, func(c contact) bool { return c.replicates(ctx) }) {
		all[count:].connect(ctx)
	}
	return selected, all, nil
}

// reachDSN connects to the server that --dsn names. The caller closes its pool.
func (a *app) reachDSN(ctx context.Context) (contact, error) {
	server, err := config.ServerAt(a.dsn)
	if err != nil {
		return contact{}, control.Usage(err)
	}
	c := connect(ctx, server)
	return c, c.err
}

func (f fleet) connect(ctx context.Context) {
	var tries sync.WaitGroup
	for i := range f {
		tries.Go(func() { f[i] = connect(ctx, f[i].Server) })
	}
	tries.Wait()
}

func connect(ctx context.Context, server config.Server) contact {
	pool, err := server.Pool(nil)
	if err != nil {
		return contact{Server: server, err: err}
	}
	if _, err := pool.Server(ctx); err != nil {
		pool.Close()
		return contact{Server: server, err: err}
	}
	return contact{Server: server, pool: pool}
}

func (c contact) replicates(ctx context.Context) bool {
	if c.pool == nil {
		return false
	}
	server, _ := c.pool.Server(ctx)
	return server.HADR
}

// peersOf lists the other servers that answered and have availability groups.
func (f fleet) peersOf(ctx context.Context, of contact) (peers []*sqlserver.Pool) {
	for _, c := range f {
		if c.pool != of.pool && c.replicates(ctx) {
			peers = append(peers, c.pool)
		}
	}
	return peers
}

// input describes one of the servers, which has answered, as a run would to a task. log may be nil.
func (f fleet) input(ctx context.Context, of contact, log *history.Log) (in tasks.Input, err error) {
	in = tasks.Input{Pool: of.pool, Peers: f.peersOf(ctx, of), MaxAge: tasks.MaxAge(of.MaxAge)}
	if log != nil {
		in.Memory = log
	}
	if in.Server, err = of.pool.Server(ctx); err != nil {
		return in, err
	}
	directory, err := identity.Load(in.Memory)
	if err != nil {
		return in, err
	}
	in.Instance = directory.Instance(of.pool.Address(), in.Server)
	return in, nil
}

func (f fleet) close() {
	for _, c := range f {
		if c.pool != nil {
			c.pool.Close()
		}
	}
}

var errNeverReached = errors.New("maintd has no record of that server")

// instanceOf finds the instance that a server was when a run last reached it.
func instanceOf(log history.Log, server string) (string, error) {
	for _, outcome := range []history.RunOutcome{history.Succeeded, ""} {
		runs, err := log.Runs(history.Filter{Server: server, Outcome: string(outcome), Limit: 1000})
		if err != nil {
			return "", err
		}
		for _, run := range runs {
			if run.Instance != "" {
				return run.Instance, nil
			}
		}
	}
	return "", errNeverReached
}
