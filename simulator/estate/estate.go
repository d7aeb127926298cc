// Package estate describes what a simulated server holds. The same types are
// the server's state while it runs. docs/simulator.md lists the keys.
package estate

import (
	"math/big"
	"slices"
	"strings"
)

// An Estate is one server with its databases and the faults it will show.
type Estate struct {
	Server    Server     `json:"server"`
	Databases []Database `json:"databases"`
	Faults    []Fault    `json:"faults,omitzero"`
}

// Editions.
const (
	Enterprise    = "enterprise"
	Standard      = "standard"
	Express       = "express"
	AzureDatabase = "azure-database"
	AzureInstance = "azure-instance"
)

// Server is the instance. Zero values mean SQL Server 2022 Enterprise on
// Windows, with 8 cores and 2,000 MB/s of storage.
type Server struct {
	Name             string  `json:"name,omitzero"` // default: distinct for each simulator
	Version          int     `json:"version"`
	Build            int     `json:"build,omitzero"` // third part of the version; default: a late update
	Edition          string  `json:"edition"`
	Continuous       bool    `json:"continuous,omitzero"` // a Managed Instance that gets the newest features
	Linux            bool    `json:"linux,omitzero"`
	Cores            int     `json:"cores"`
	IOMBPerS         float64 `json:"io_mb_per_s"`
	MaxDOP           int     `json:"maxdop"` // 0: all cores
	UTCOffsetMinutes int     `json:"utc_offset_minutes,omitzero"`
	FreeMB           int64   `json:"free_mb,omitzero"` // on the data volume; default: plenty
	// LogFreeMB puts the logs on a volume of their own, with so much free.
	LogFreeMB int64 `json:"log_free_mb,omitzero"`
	// NoSparseFiles keeps DBCC from making snapshots on the data volume, so that it locks.
	NoSparseFiles bool `json:"no_sparse_files,omitzero"`
	// TimeZone is what Windows calls the zone. It does not set the offset. Default: UTC.
	TimeZone string `json:"time_zone,omitzero"`
	// BackupDiskMB is the room for backups on all disks and shares together; default: plenty.
	BackupDiskMB int64 `json:"backup_disk_mb,omitzero"`
	// DeniedPaths are directories that the server's account may not enter.
	DeniedPaths []string `json:"denied_paths,omitzero"`
	// Certificates and AsymmetricKeys are in master. The same name is the same key on every server.
	Certificates   []string `json:"certificates,omitzero"`
	AsymmetricKeys []string `json:"asymmetric_keys,omitzero"`
	// SHA1Certificate is for its connections, like the one that 2016 makes for itself.
	SHA1Certificate bool `json:"sha1_certificate,omitzero"`
	// Credentials sign for the URLs below their name, or are named by WITH CREDENTIAL.
	Credentials []string `json:"credentials,omitzero"`
	// Denied are the server permissions that the login lacks, such as
	// "VIEW SERVER STATE". With none it is a sysadmin.
	Denied []string `json:"denied,omitzero"`
	Groups []Group  `json:"availability_groups,omitzero"`
	// ThroughListener names a contained group, and shows the server as that group's listener does.
	ThroughListener string `json:"through_listener,omitzero"`
	// AmazonRDS leaves backups and the system databases to Amazon, and makes no login a sysadmin.
	AmazonRDS bool `json:"amazon_rds,omitzero"`

	// DefaultDatabase is the login's. Default: master.
	DefaultDatabase string `json:"default_database,omitzero"`
	// LanguageID is the login's default language. Messages are in English (0) all the same.
	LanguageID int        `json:"language_id,omitzero"`
	AgentJobs  []AgentJob `json:"agent_jobs,omitzero"`

	// Broken are the assumptions of maintd's that do not hold here: see Breakable.
	Broken []string `json:"broken_assumptions,omitzero"`
}

// A Group is an availability group. Simulators whose estates hold the same
// group, and whose names are those of its replicas, are that group.
type Group struct {
	Name             string    `json:"name"`
	Primary          string    `json:"primary"`                    // a replica's name; empty while the group is resolving
	BackupPreference string    `json:"backup_preference,omitzero"` // primary, secondary_only, secondary (default), none
	Replicas         []Replica `json:"replicas"`
	// Contained gives it a master and an msdb of its own.
	Contained   bool        `json:"contained,omitzero"`
	Distributed Distributed `json:"distributed,omitzero"`
}

// A Replica is one server of a group.
type Replica struct {
	Name           string `json:"name"`
	Readable       bool   `json:"readable,omitzero"` // as a secondary
	Disconnected   bool   `json:"disconnected,omitzero"`
	BackupPriority int    `json:"backup_priority,omitzero"` // default 50
	SendQueueKB    int64  `json:"send_queue_kb,omitzero"`
	RedoQueueKB    int64  `json:"redo_queue_kb,omitzero"`
	// LagSeconds is how long a transaction takes to be applied there, and so to get into its log backups.
	LagSeconds int `json:"lag_seconds,omitzero"`
}

// Database states.
const (
	Online     = "online"
	Restoring  = "restoring"
	Recovering = "recovering"
	Suspect    = "suspect"
	Emergency  = "emergency"
	Offline    = "offline"
)

// Recovery models.
const (
	Full       = "full"
	BulkLogged = "bulk_logged"
	Simple     = "simple"
)

// Access is what the login may do with a database or a table.
type Access string

// The levels of access. The zero value is an owner's.
const (
	ReadAccess    Access = "read"    // may see and read, but not alter
	ConnectAccess Access = "connect" // may enter the database and sees no table in it
	NoAccess      Access = "none"
)

// A Database is a user database, or settings for a system database.
type Database struct {
	Name           string       `json:"name"`
	Recovery       string       `json:"recovery,omitzero"`
	State          string       `json:"state,omitzero"`
	ReadOnly       bool         `json:"read_only,omitzero"`
	CaseSensitive  bool         `json:"case_sensitive,omitzero"`
	SingleUser     bool         `json:"single_user,omitzero"` // and somebody else is that user
	Standby        bool         `json:"standby,omitzero"`
	AutoClose      bool         `json:"auto_close,omitzero"`
	SnapshotOf     string       `json:"snapshot_of,omitzero"`
	Group          string       `json:"availability_group,omitzero"`
	Access         Access       `json:"access,omitzero"`
	MaxDOP         int          `json:"maxdop,omitzero"`     // database-scoped
	LogMB          int64        `json:"log_mb,omitzero"`     // default 1,024
	LogMaxMB       int64        `json:"log_max_mb,omitzero"` // default: it grows without limit
	LogUsedPercent float64      `json:"log_used_percent,omitzero"`
	LogShipped     bool         `json:"log_shipped,omitzero"`
	BadPage        bool         `json:"bad_page,omitzero"`     // fails a backup's checksum
	EncryptedBy    string       `json:"encrypted_by,omitzero"` // the certificate of its transparent encryption
	FirstLSN       *big.Int     `json:"first_lsn,omitzero"`
	Filegroups     []Filegroup  `json:"filegroups,omitzero"` // beside PRIMARY
	GeoReplicas    []GeoReplica `json:"geo_replicas,omitzero"`
	// GeoSecondary makes it the read-only copy of a database on another server of Azure.
	GeoSecondary bool `json:"geo_secondary,omitzero"`
	// Pooled puts it in an elastic pool, or a tier up to S1, of Azure SQL Database.
	Pooled bool `json:"pooled,omitzero"`
	// Distributor makes it replication's distribution database. Default: if it is called distribution.
	Distributor *bool `json:"distributor,omitzero"`
	// MaxSizeMB limits the first data file or, on Azure SQL Database, all data. Default: no limit.
	MaxSizeMB int64 `json:"max_size_mb,omitzero"`
	// SnapshotMB is what DBCC's snapshot takes of the data volume by the end of a check.
	SnapshotMB int64 `json:"snapshot_mb,omitzero"`
	// FilestreamMB is what it holds of FILESTREAM or memory-optimized data, outside its data files.
	FilestreamMB int64 `json:"filestream_mb,omitzero"`
	// PausedAbortMinutes is how long SQL Server 2022 and Azure keep a paused
	// rebuild: 1,440 by default, for ever if negative.
	PausedAbortMinutes int     `json:"paused_abort_minutes,omitzero"`
	Tables             []Table `json:"tables,omitzero"`
}

// A GeoReplica is a database's copy on another server of Azure.
type GeoReplica struct {
	Server  string `json:"server"`
	Seeding bool   `json:"seeding,omitzero"`
	// LagSeconds is how late it acknowledged the last transaction that it did.
	LagSeconds int `json:"lag_seconds,omitzero"`
	// SilentSeconds is how long ago that was, and IdleSeconds how long ago the primary last committed.
	SilentSeconds int `json:"silent_seconds,omitzero"`
	IdleSeconds   int `json:"idle_seconds,omitzero"`
}

// A Filegroup holds the indexes and partitions that name it.
type Filegroup struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"read_only,omitzero"`
	Offline  bool   `json:"offline,omitzero"`
}

// A Fault makes matching maintenance statements go wrong in one way.
type Fault struct {
	Match          string `json:"match"`          // text within the statement, in any letter case
	Times          int    `json:"times,omitzero"` // 0: always
	Error          int    `json:"error,omitzero"`
	DropConnection bool   `json:"drop_connection,omitzero"`
	Hang           bool   `json:"hang,omitzero"`   // until cancelled
	Deaf           bool   `json:"deaf,omitzero"`   // until killed
	Vanish         bool   `json:"vanish,omitzero"` // the table is dropped just before
	// NoEffect has the statement report success and do nothing.
	NoEffect bool `json:"no_effect,omitzero"`
	// InMsdb makes Error strike as a finished backup is recorded, so that 3009 follows it.
	InMsdb bool `json:"in_msdb,omitzero"`
	// RollbackSeconds is how long the statement takes to stop once it is
	// cancelled or killed.
	RollbackSeconds float64 `json:"rollback_seconds,omitzero"`
}

// Replica returns nil if the group has no replica of that name.
func (g *Group) Replica(name string) *Replica {
	if at := slices.IndexFunc(g.Replicas, func(r Replica) bool { return r.Name == name }); at >= 0 {
		return &g.Replicas[at]
	}
	return nil
}

// Filegroup returns nil if there is no such filegroup. PRIMARY has no name.
func (d *Database) Filegroup(name string) *Filegroup {
	if name == "" {
		return &Filegroup{Name: "PRIMARY"}
	}
	if at := slices.IndexFunc(d.Filegroups, func(f Filegroup) bool { return f.Name == name }); at >= 0 {
		return &d.Filegroups[at]
	}
	return nil
}

// Fold makes names that the database's collation finds equal the same string.
func (d *Database) Fold(name string) string {
	if name = strings.TrimRight(name, " "); d.CaseSensitive {
		return name
	}
	return strings.ToLower(name)
}
