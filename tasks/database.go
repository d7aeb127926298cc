package tasks

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Database is what sys.databases says of one database.
type Database = inventory.Database

// Directory remembers which server answers at which address.
type Directory = inventory.Directory

// ReadDatabases lists the server's databases by name.
func ReadDatabases(ctx context.Context, pool *sqlserver.Pool) ([]Database, error) {
	return inventory.ReadDatabases(ctx, pool)
}

// ReadDatabase reads one database's state as it is now. If it no longer exists, the error's class is Vanished.
func ReadDatabase(ctx context.Context, pool *sqlserver.Pool, name string) (Database, error) {
	return inventory.ReadDatabase(ctx, pool, name)
}

// ReadRole is ReadDatabase without what the slow views of availability groups tell.
func ReadRole(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, name string) (Database, error) {
	return inventory.ReadRole(ctx, s, server, name)
}

// Others returns the job's other servers, to look for replicas among them.
func (in Input) Others() inventory.Peers {
	return inventory.Peers{Pools: in.Peers, Directory: in.Directory}
}
