package inventory

import (
	"context"
	"errors"
	"fmt"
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

// Directory remembers which server answers at which address.
type Directory interface {
	// MayBe reports whether the address may lead to a server with one of these @@SERVERNAMEs.
	MayBe(address string, names []string) bool
	// Instance is what the state knows that server by.
	Instance(address string, server sqlserver.Server) string
}

// Peers are the other servers that may hold replicas of a server's databases.
type Peers struct {
	Pools []*sqlserver.Pool
	// Directory knows who they are. Without it, they go by their names.
	Directory Directory
}

// Reach returns the named replicas that are in the job and answer. Servers that
// are known to be others are not contacted. A run waits for a silent one only
// once, however many databases ask.
func (p Peers) Reach(ctx context.Context, names []string, patience time.Duration) (found []Replica) {
	ctx, cancel := context.WithCancel(ctx)
	var logins sync.WaitGroup
	defer logins.Wait()
	defer cancel()
	answers := make(chan Replica, len(p.Pools))
	asked := 0
	for _, pool := range p.Pools {
		if p.Directory != nil && !p.Directory.MayBe(pool.Address(), names) {
			continue
		}
		asked++
		logins.Go(func() { answers <- Identify(ctx, p.Directory, pool, patience) })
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
func (p Peers) ReachAll(ctx context.Context, patience time.Duration) []Replica {
	found := make([]Replica, len(p.Pools))
	var logins sync.WaitGroup
	for i, pool := range p.Pools {
		logins.Go(func() { found[i] = Identify(ctx, p.Directory, pool, patience) })
	}
	logins.Wait()
	return slices.DeleteFunc(found, func(r Replica) bool { return r.Pool == nil })
}

// Patience is how long to wait for a replica to let maintd in, where no backup waits for that.
const Patience = 15 * time.Second

// ReachEvery reaches a database's other replicas, for a caller who needs every
// one. With an error that names a missing one, it still returns the others.
func (p Peers) ReachEvery(ctx context.Context, s *sqlserver.Session, db Database) ([]Replica, error) {
	if !db.Replicated {
		return nil, nil
	}
	if db.Group == "" {
		return nil, errors.New("the availability group's replicas cannot be listed; grant VIEW ANY DEFINITION")
	}
	names, err := ReplicaNames(ctx, s, db.Name)
	if err != nil {
		return nil, err
	}
	found := p.Reach(ctx, names, Patience)
	for _, name := range names {
		if !slices.ContainsFunc(found, func(r Replica) bool { return r.Called(name) }) {
			return found, fmt.Errorf("the msdb of replica %s cannot be read, as that server is down or not in this job", name)
		}
	}
	return found, nil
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
