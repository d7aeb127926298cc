package catalog

import (
	"context"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

// outOfService are the states in which somebody has put a database away.
var outOfService = []string{"offline", "restoring", "copying", "offline_secondary"}

// Neglected reports a database that cannot be entered although it is meant to
// be in use, so that a run which passes over it has not succeeded.
func Neglected(db tasks.Database) bool {
	return db.Closed() != "" && !slices.Contains(outOfService, db.State)
}

const errNoRole = 983

// WithRole returns the input's database. It fails, with class Away, while a
// replica that is not the primary is no secondary either: no replica may then
// be doing the work. Entering the database tells that to any login.
func WithRole(ctx context.Context, in tasks.Input) (tasks.Database, error) {
	if in.Server.Edition == sqlserver.AzureDatabase && in.Database.Closed() == "" {
		return roleFromInside(ctx, in)
	}
	if !in.Database.Secondary {
		return in.Database, nil
	}
	s, err := in.Pool.Catalog(ctx, in.Database.Name)
	switch {
	case err == nil:
		s.Release()
	case sqlserver.Has(err, errNoRole) || len(sqlserver.Numbers(err)) == 0:
		return tasks.Database{}, err
	}
	// The failover that was waited for may have made it the primary.
	return inventory.ReadDatabase(ctx, in.Pool, in.Database.Name)
}

// roleFromInside is for Azure SQL Database, where only a database itself tells that it is a geo-secondary.
func roleFromInside(ctx context.Context, in tasks.Input) (tasks.Database, error) {
	s, err := in.Pool.Catalog(ctx, in.Database.Name)
	if err != nil {
		return tasks.Database{}, err
	}
	defer s.Release()
	return inventory.ReadRole(ctx, s, in.Server, in.Database.Name)
}
