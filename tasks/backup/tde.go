package backup

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const (
	errServiceManaged = 41922
	serviceManaged    = "a Managed Instance allows no backup of a database under service-managed TDE; only Azure's own backups cover it"

	build2016SP2  = 5026
	build2019CU5  = 4043
	build2019CU16 = 4223
)

// underTDE returns the options for an encrypted database. Its pages shrink only
// with transfers above 64KB, which the server picks by itself from 2019 CU5.
func (t *Task) underTDE(server sqlserver.Server) *Task {
	if !canCompress(server) || t.Compress != nil && !*t.Compress {
		return t
	}
	o := *t
	automatic := server.Since(2022) || server.Since(2019) && server.Build >= build2019CU5
	switch {
	case t.Compress == nil && garblesCompressedTDE(server):
		o.Compress = new(false)
	case automatic, t.transferSize() > 64*value.KB:
	case t.MaxTransferSize == 0 && t.Credential == "" && (server.Since(2017) || server.Build >= build2016SP2):
		o.MaxTransferSize = 128 * value.KB
	case t.Compress == nil:
		o.Compress = new(false) // it would cost cores and save nothing
	}
	return &o
}

// garblesCompressedTDE reports the builds whose compressed backups of such a
// database may not restore: 2016 before SP2, and 2019 before CU16 (KB5014298).
func garblesCompressedTDE(server sqlserver.Server) bool {
	return !server.Since(2017) && server.Build < build2016SP2 ||
		server.Since(2019) && !server.Since(2022) && server.Build < build2019CU16
}

// ServiceManaged lists the ids of the databases whose TDE key only Azure has. It
// is empty for a login that may not see that, and on any server but a Managed Instance.
func ServiceManaged(ctx context.Context, pool *sqlserver.Pool) ([]int, error) {
	server, err := pool.Server(ctx)
	if err != nil || server.Edition != sqlserver.AzureInstance {
		return nil, err
	}
	return sqlserver.WithCatalog(ctx, pool, func(s *sqlserver.Session) ([]int, error) { return readServiceManaged(ctx, s) })
}

// readServiceManaged goes by the key's type: a customer's own is an asymmetric key in Key Vault.
func readServiceManaged(ctx context.Context, s *sqlserver.Session) ([]int, error) {
	ids, err := sqlserver.Query(ctx, s, "SELECT database_id FROM sys.dm_database_encryption_keys WHERE encryptor_type = N'CERTIFICATE'",
		func(id *int) []any { return []any{id} })
	if sqlserver.Denied(err) {
		return nil, nil
	}
	return ids, err
}

// serviceManagedSkip fails the run only if the job names the database.
func serviceManagedSkip(db tasks.Database) tasks.Skip {
	return tasks.Skip{Reason: serviceManaged, Fails: db.Named}
}
