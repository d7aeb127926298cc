package tasks

import (
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Database is what sys.databases says of one database.
type Database = inventory.Database

// Directory remembers which server answers at which address.
type Directory = inventory.Directory

// Others returns the job's other servers, to look for replicas among them.
func (in Input) Others() inventory.Peers {
	return inventory.Peers{Pools: in.Peers, Directory: in.Directory}
}
