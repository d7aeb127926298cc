// Package inventory reads which databases a server has, their roles, and the
// other replicas of their availability groups.
package inventory

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// Database is what sys.databases says of one database.
type Database struct {
	Name string
	ID   int
	// State is in lower case: online, restoring, offline, suspect and so on.
	State string
	// Recovery is full, bulk_logged or simple.
	Recovery                                string
	ReadOnly, Standby, Snapshot, SingleUser bool
	CaseSensitive                           bool
	// Replicated is set if it is in an availability group. Group is that group's
	// name, and empty if the login lacks VIEW ANY DEFINITION.
	Replicated bool
	Group      string
	// GroupDatabaseID is the same on each of its replicas.
	GroupDatabaseID string
	// Secondary is set if this copy follows another: on a replica that is not its
	// group's primary, on a forwarder, and on a geo-secondary of Azure.
	Secondary bool
	// Forwarded is set for a secondary in a distributed availability group, unless its
	// own group is shown to be the primary one. A Forwarder is its own group's primary.
	Forwarded, Forwarder bool
	// Distributor is set for replication's distribution database.
	Distributor bool
	// Contained is set for the master and msdb of a contained availability group.
	Contained bool
	// Named is set if the job selects it by its name, and not by a pattern or keyword.
	Named bool

	replicaID string
}

// System reports whether the server keeps it for its own use.
func (d Database) System() bool { return d.builtIn() || d.Distributor || d.Contained }

// IsSystemName reports a name that an instance and each of its contained groups may use for a database of their own.
func IsSystemName(database string) bool { return Database{Name: database}.System() }

func (d Database) builtIn() bool {
	return !d.Contained && slices.Contains([]string{"master", "model", "msdb", "tempdb"}, d.Name)
}

// InstanceMaster reports the one database that takes only full backups. A contained group's master takes all.
func (d Database) InstanceMaster() bool { return d.Name == "master" && !d.Contained }

// Reserved reports a database that the server's provider keeps to itself.
func (d Database) Reserved(server sqlserver.Server) bool {
	keepsSystem := server.AmazonRDS || server.Edition == sqlserver.AzureDatabase
	return d.Name == "rdsadmin" || keepsSystem && d.builtIn() && d.Name != "tempdb"
}

// Closed says why the database cannot be entered, or is empty.
func (d Database) Closed() string {
	switch {
	case d.State != "online":
		return "the database is " + strings.ReplaceAll(d.State, "_", " ")
	case d.SingleUser:
		return "the database is in single-user mode"
	}
	return ""
}

// Damaged reports a state that nobody chose, which a run must not pass over.
func (d Database) Damaged() bool {
	return d.State == "suspect" || d.State == "recovery_pending"
}

// NeedsLogBackups reports whether its log grows until it is backed up.
func (d Database) NeedsLogBackups() bool {
	idle := d.State == "offline" || d.State == "restoring" || d.ReadOnly || d.Standby || d.Snapshot
	return d.Recovery != "simple" && !idle && !d.builtIn()
}

// Unwritable says why the database cannot be changed, or is empty.
func (d Database) Unwritable() string {
	switch {
	case d.Closed() != "":
		return d.Closed()
	case d.Forwarder:
		return "this replica forwards a database whose primary is in another availability group"
	case d.Secondary && !d.Replicated:
		return "the database is a read-only replica"
	case d.Secondary:
		return "this replica is not the availability group's primary"
	case d.Snapshot:
		return "the database is a snapshot"
	case d.Standby:
		return "the database is in standby"
	case d.ReadOnly:
		return "the database is read-only"
	}
	return ""
}
