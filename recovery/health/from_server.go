package health

import (
	"context"
	"slices"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Server is one to ask for the ages of its databases.
type Server struct {
	Pool *sqlserver.Pool
	// Instance is what the state knows it by.
	Instance string
	// Peers are the servers that may hold replicas of its databases.
	Peers  []*sqlserver.Pool
	Limits recovery.MaxAge
	// Catalog and Checks add maintd's own verifications and checks. Either may be zero.
	Catalog recovery.Catalog
	Checks  Checks
}

// Ages reads msdb, so it counts the backups of every tool. For availability
// groups it adds those of the peers that answer, and what a secondary shows of
// the others. Azure and Amazon RDS back their servers up, so those are exempt.
func (s Server) Ages(ctx context.Context) ([]Age, error) {
	databases, err := inventory.ReadDatabases(ctx, s.Pool)
	if err != nil {
		return nil, err
	}
	found, err := s.ask(ctx, databases)
	if err != nil {
		return nil, err
	}
	ages := []Age{}
	for _, db := range databases {
		if db.Name == "tempdb" || db.Snapshot {
			continue
		}
		a, err := s.ageOf(ctx, db, found)
		if err != nil {
			return nil, err
		}
		a.judge(s.Limits, found.own.now)
		ages = append(ages, a)
	}
	return ages, nil
}

// answers is what the server and its peers have said.
type answers struct {
	// provider takes the server's backups, if it is not empty.
	provider string
	own      lastBackups
	others   []lastBackups
}

func (s Server) ask(ctx context.Context, databases []inventory.Database) (answers, error) {
	server, err := s.Pool.Server(ctx)
	if err != nil {
		return answers{}, err
	}
	unusable, err := s.Catalog.Unusable(recovery.Key{})
	if err != nil {
		return answers{}, err
	}
	found := answers{provider: server.Provider()}
	if found.provider == "" {
		found.own, err = readLastBackups(ctx, s.Pool, unusable)
		if err != nil {
			return answers{}, err
		}
	}
	if !slices.ContainsFunc(databases, func(db inventory.Database) bool { return db.Replicated }) {
		return found, nil
	}
	for _, peer := range s.Peers {
		if other, err := readLastBackups(ctx, peer, unusable); err == nil {
			found.others = append(found.others, other)
		}
	}
	return found, nil
}

func (s Server) ageOf(ctx context.Context, db inventory.Database, found answers) (Age, error) {
	a := Age{Server: s.Instance, Database: db.Name, NeedsLog: db.NeedsLogBackups(), unchanging: db.ReadOnly || db.System()}
	row := found.own.databases[db.Name]
	found.own.addTo(&a, row.family)
	a.tracesOnly = db.Secondary && found.provider == ""
	for _, other := range found.others {
		if db.Replicated && other.databases[db.Name].replicated {
			other.addTo(&a, row.family)
			a.tracesOnly = a.tracesOnly && !other.primaries[db.Name]
		}
	}
	if a.tracesOnly {
		traces, err := sqlserver.WithCatalog(ctx, s.Pool, func(session *sqlserver.Session) (msdb.Traces, error) {
			return msdb.ReadTraces(ctx, session, db.ID, found.own.now)
		})
		if err != nil {
			return Age{}, err
		}
		a.note(chain.Full, traces.Full)
		a.note(chain.Log, traces.Log)
	}
	// The server does not keep the time of a read-only database's checks.
	if row.check.Valid && !db.ReadOnly {
		offset := msdb.OffsetOf(found.own.now)
		a.checkDue = msdb.InZone(row.created, offset)
		if row.check.Time.Year() > 1900 {
			a.Check = msdb.InZone(row.check.Time, offset)
		}
	}
	switch {
	case found.provider != "":
		a.Exempt = found.provider + " takes its backups"
	case db.Standby, db.State == "offline", db.State == "restoring":
		a.Exempt = db.Unwritable()
	}
	if s.Checks == nil {
		return a, nil
	}
	err := a.addOwnChecks(s.Checks)
	return a, err
}
