package tasks

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// Replica is a server of the job that holds the same database.
type Replica struct {
	// Name is its @@SERVERNAME, and Instance what the state knows it by.
	Name, Instance string
	Pool           *sqlserver.Pool
}

// Called reports whether the replica has that @@SERVERNAME.
func (r Replica) Called(name string) bool { return strings.EqualFold(r.Name, name) }

// ReplicaNames lists the other replicas of the database's availability group.
// It is empty for a login without VIEW ANY DEFINITION.
func ReplicaNames(ctx context.Context, s *sqlserver.Session, database string) ([]string, error) {
	const configurationOnly = "4"
	return sqlserver.Column[string](ctx, s, `SELECT other.replica_server_name FROM sys.databases AS d
JOIN sys.availability_replicas AS own ON own.replica_id = d.replica_id
JOIN sys.availability_replicas AS other ON other.group_id = own.group_id
WHERE d.name = @p1 AND other.replica_id <> own.replica_id AND other.availability_mode <> `+configurationOnly, database)
}

// Reach returns the named replicas that are in the job and answer. Servers that
// are known to be others are not contacted. A run waits for a silent one only
// once, however many databases ask.
func Reach(ctx context.Context, in Input, names []string, patience time.Duration) (found []Replica) {
	ctx, cancel := context.WithCancel(ctx)
	var logins sync.WaitGroup
	defer logins.Wait()
	defer cancel()
	answers, asked := make(chan Replica, len(in.Peers)), 0
	for _, pool := range in.Peers {
		if in.Directory != nil && !in.Directory.MayBe(pool.Address(), names) {
			continue
		}
		asked++
		logins.Go(func() { answers <- Identify(ctx, in.Directory, pool, patience) })
	}
	for missing := slices.Clone(names); asked > 0 && len(missing) > 0; asked-- {
		answer := <-answers
		known := slices.ContainsFunc(found, func(r Replica) bool { return r.Instance == answer.Instance })
		if slices.ContainsFunc(names, answer.Called) && !known {
			found = append(found, answer)
			missing = slices.DeleteFunc(missing, answer.Called)
		}
	}
	return found
}

// ReachAll returns the job's other servers that answer, for a caller who cannot name the replicas.
func ReachAll(ctx context.Context, in Input, patience time.Duration) []Replica {
	found := make([]Replica, len(in.Peers))
	var logins sync.WaitGroup
	for i, pool := range in.Peers {
		logins.Go(func() { found[i] = Identify(ctx, in.Directory, pool, patience) })
	}
	logins.Wait()
	return slices.DeleteFunc(found, func(r Replica) bool { return r.Pool == nil })
}

// Identify returns the zero Replica for a server that does not answer.
func Identify(ctx context.Context, directory Directory, pool *sqlserver.Pool, patience time.Duration) Replica {
	server, err := pool.Peer(ctx, patience)
	switch {
	case err != nil:
		return Replica{}
	case directory == nil:
		return Replica{server.Name, server.Name, pool}
	}
	return Replica{server.Name, directory.Instance(pool.Address(), server), pool}
}
