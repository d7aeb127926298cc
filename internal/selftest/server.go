package selftest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/maintd/maintd/backoff"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks/backup"
)

// server is the one that is tested.
type server struct {
	sqlserver.Server
	description Description
	sysadmin    bool
	// backupRoot holds the self-test's directory. It is empty where that takes no backups.
	backupRoot string
	redactor   *redactor

	dsn    sqlserver.DSN
	dialer sqlserver.Dialer
	// keeper holds the locks, and creates and drops databases. Its sessions stay in master.
	keeper *sqlserver.Pool
}

func connect(ctx context.Context, options Options) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	// In the DSN's own database, jobs would take their locks there.
	s := &server{dsn: options.DSN.WithDatabase("master"), dialer: options.Dialer}
	s.keeper = sqlserver.NewPool(s.dsn.WithProgram("maintd selftest"), s.dialer)
	if err := s.learn(ctx, options); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *server) close() { s.keeper.Close() }

func (s *server) learn(ctx context.Context, options Options) (err error) {
	if s.Server, err = s.keeper.Server(ctx); err != nil {
		return err
	}
	if s.sysadmin, err = s.keeper.Sysadmin(ctx); err != nil {
		return err
	}
	session, err := s.keeper.Catalog(ctx, master)
	if err != nil {
		return err
	}
	defer session.Release()
	if s.mayHaveBackups() {
		standard, _ := backup.DefaultDirectory(ctx, session, s.Server) // the checks say if there is none
		s.backupRoot = cmp.Or(options.BackupDirectory, standard)
	}
	var login, machine string
	s.description.Product = s.Product()
	err = session.Row(ctx, `SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)), CAST(SERVERPROPERTY('Edition') AS nvarchar(128)),
 ISNULL(SUSER_SNAME(), N''), ISNULL(CAST(SERVERPROPERTY('MachineName') AS nvarchar(128)), N'')`,
		&s.description.Version, &s.description.Edition, &login, &machine)
	if err != nil {
		return err
	}
	given := options.DSN
	databases, err := s.databases(ctx)
	s.redactor = newRedactor(private{
		servers:   []string{given.Address(), s.Name, machine},
		logins:    []string{given.User(), login},
		databases: append(databases, given.Database()),
		paths:     []string{s.backupRoot},
	})
	return err
}

func (s *server) mayHaveBackups() bool { return s.sysadmin && s.Provider() == "" }

func (s *server) dsnOf(run id) sqlserver.DSN { return s.dsn.WithProgram(run.program()) }

// poolOf returns a pool whose sessions belong to a run. The caller closes it.
func (s *server) poolOf(run id) *sqlserver.Pool { return sqlserver.NewPool(s.dsnOf(run), s.dialer) }

// lockOf returns the lock that a run holds for as long as it lives.
func (s *server) lockOf(run id) *sqlserver.Lock {
	return sqlserver.NewLock(s.keeper, run.lockName(), s.keeper.Token())
}

// directoryOf is where a run keeps its backups.
func (s *server) directoryOf(run id) string { return media.Join(s.backupRoot, run.name("files")) }

func (s *server) exec(ctx context.Context, batch string) error {
	session, err := s.keeper.Get(ctx, master)
	if err != nil {
		return err
	}
	defer session.Release()
	_, err = session.Script(ctx, batch)
	return err
}

// list reads a query in master.
func list[Row any](ctx context.Context, s *server, query string, fields func(*Row) []any, args ...any) ([]Row, error) {
	session, err := s.keeper.Catalog(ctx, master)
	if err != nil {
		return nil, err
	}
	defer session.Release()
	return sqlserver.Query(ctx, session, query, fields, args...)
}

func (s *server) databases(ctx context.Context) ([]string, error) {
	return list(ctx, s, "SELECT name FROM sys.databases", only[string])
}

// exists reports whether the server sees a file or a directory.
func (s *server) exists(ctx context.Context, path string) (bool, error) {
	type answer struct{ file, directory, parent bool }
	answers, err := list(ctx, s, "EXEC master.dbo.xp_fileexist "+sqlserver.Literal(path), func(a *answer) []any {
		return []any{&a.file, &a.directory, &a.parent}
	})
	if err == nil && len(answers) == 0 {
		err = errors.New("xp_fileexist gave no answer")
	}
	return err == nil && (answers[0].file || answers[0].directory), err
}

// azureTier is the cheapest whose log is fast enough, and whose views any owner may read.
const azureTier = "S3"

const (
	errModelInUse    = 1807
	errDatabaseInUse = 3702
)

// create waits for its turn among the self-tests, since a server creates one database at a time.
func (s *server) create(ctx context.Context, database string) error {
	turn := sqlserver.NewLock(s.keeper, "selftest:create", s.keeper.Token())
	defer turn.Release()
	locked := func(err error) bool { return errors.Is(err, sqlserver.ErrLocked) }
	if err := retry(ctx, createLimit, locked, func() error { return turn.Hold(ctx) }); err != nil {
		return err
	}
	statement := "CREATE DATABASE " + sqlserver.Name(database)
	if s.Edition == sqlserver.AzureDatabase {
		statement += " (EDITION = 'standard', SERVICE_OBJECTIVE = '" + azureTier + "')"
	}
	// Azure goes on after a cancel, and the database would appear after the clean-up.
	uninterrupted, cancel := context.WithTimeout(context.WithoutCancel(ctx), createLimit)
	defer cancel()
	return retry(ctx, 3*moment, has(errModelInUse), func() error { return s.exec(uninterrupted, statement) })
}

// drop waits for the sessions in a database to leave. It throws none out, since they may be anyone's.
func (s *server) drop(ctx context.Context, database string) error {
	inUse := has(errDatabaseInUse, sqlserver.LockTimedOut)
	err := retry(ctx, 2*moment, inUse, func() error { return s.exec(ctx, "DROP DATABASE "+sqlserver.Name(database)) })
	if err != nil && s.AmazonRDS { // which gives each new database a standby, and alone can take it away
		return s.exec(ctx, "EXEC msdb.dbo.rds_drop_database @db_name = "+sqlserver.Literal(database))
	}
	return err
}

func has(numbers ...int32) func(error) bool {
	return func(err error) bool { return sqlserver.Has(err, numbers...) }
}

// retry repeats an attempt while its error may pass, and returns the last.
func retry(ctx context.Context, limit time.Duration, mayPass func(error) bool, attempt func() error) error {
	giveUp := time.Now().Add(limit)
	pauses := backoff.Pauses{First: pollInterval, Longest: time.Second}
	for {
		err := attempt()
		if !mayPass(err) || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
		time.Sleep(pauses.Next())
	}
}
