package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// ReadDatabases lists the server's databases by name.
func ReadDatabases(ctx context.Context, pool *sqlserver.Pool) ([]Database, error) {
	return readWithGroups(ctx, pool, " ORDER BY d.name")
}

// ReadDatabase reads one database's state as it is now. If it no longer
// exists, the error's class is Vanished.
func ReadDatabase(ctx context.Context, pool *sqlserver.Pool, name string) (Database, error) {
	found, err := readWithGroups(ctx, pool, byName, name)
	return only(found, name, err)
}

// ReadRole is ReadDatabase without what the views of availability groups tell,
// such as the group's name. Those views are slow where there are many databases.
// Azure SQL Database tells the role only to a session in that database.
func ReadRole(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, name string) (Database, error) {
	found, err := readDatabases(ctx, s, server, byName, name)
	return only(found, name, err)
}

const byName = " WHERE d.name = @p1"

func only(found []Database, name string, err error) (Database, error) {
	if err != nil {
		return Database{}, err
	}
	if len(found) == 0 {
		return Database{}, sqlserver.Mark(sqlserver.Vanished, fmt.Errorf("database %s no longer exists", sqlserver.Name(name)))
	}
	return found[0], nil
}

func readWithGroups(ctx context.Context, pool *sqlserver.Pool, rest string, args ...any) ([]Database, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	s, err := pool.Catalog(ctx, "")
	if err != nil {
		return nil, err
	}
	defer s.Release()
	databases, err := readDatabases(ctx, s, server, rest, args...)
	if err != nil || !slices.ContainsFunc(databases, func(db Database) bool { return db.Replicated }) {
		return databases, err
	}
	if err := addGroups(ctx, s, server, databases); err != nil {
		return nil, fmt.Errorf("list the availability groups: %w", err)
	}
	return databases, nil
}

const (
	databasesQuery = `SELECT d.name, d.database_id, d.state_desc, d.recovery_model_desc, d.is_read_only, d.is_in_standby,
 CASE WHEN d.source_database_id IS NULL THEN 0 ELSE 1 END, CASE WHEN d.user_access = 1 THEN 1 ELSE 0 END,
 ISNULL(d.collation_name, N''), d.is_distributor,
 ISNULL(CAST(d.replica_id AS nvarchar(36)), N''), ISNULL(CAST(d.group_database_id AS nvarchar(36)), N''),
 CASE WHEN d.is_read_only = 0 AND CAST(DATABASEPROPERTYEX(d.name, 'Updateability') AS nvarchar(128)) = N'READ_ONLY' THEN 1 ELSE 0 END,
 %s
FROM sys.databases AS d`

	// A role that cannot be read counts as primary: the statement then fails
	// aloud, where a skip would hide that nothing was maintained. The function
	// needs VIEW SERVER STATE; without that, a secondary is known by being read-only.
	notPrimary = `CASE WHEN d.replica_id IS NULL THEN 0 WHEN sys.fn_hadr_is_primary_replica(d.name) = 0 THEN 1 ELSE 0 END`
)

func readDatabases(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, rest string, args ...any) ([]Database, error) {
	hasGroups := server.HADR && server.Edition != sqlserver.AzureDatabase
	asksRole := hasGroups && server.SeesSessions && server.ContainedGroup == ""
	role := "0"
	if asksRole {
		role = notPrimary
	}
	type row struct {
		Database
		collation                string
		madeReadOnly, notPrimary bool
	}
	rows, err := sqlserver.Query(ctx, s, fmt.Sprintf(databasesQuery, role)+rest, func(r *row) []any {
		return []any{&r.Name, &r.ID, &r.State, &r.Recovery, &r.ReadOnly, &r.Standby, &r.Snapshot, &r.SingleUser,
			&r.collation, &r.Distributor, &r.replicaID, &r.GroupDatabaseID, &r.madeReadOnly, &r.notPrimary}
	}, args...)
	if err != nil {
		return nil, fmt.Errorf("list the databases: %w", err)
	}
	databases := make([]Database, len(rows))
	for i, r := range rows {
		r.State = strings.ToLower(r.State)
		r.Recovery = strings.ToLower(r.Recovery)
		r.CaseSensitive = sqlserver.CaseSensitive(r.collation)
		r.Replicated = hasGroups && r.replicaID != ""
		if server.ContainedGroup != "" && r.Name != "tempdb" && r.Name != "model" { // replica_id may be NULL there
			r.Replicated = true
			r.Contained = r.builtIn()
		}
		r.Secondary = r.notPrimary || r.madeReadOnly && r.State == "online"
		r.Forwarder = r.Secondary && r.Replicated && asksRole && !r.notPrimary
		r.Forwarded = r.Forwarder
		databases[i] = r.Database
	}
	return databases, nil
}
