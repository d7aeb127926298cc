package simulator

import (
	"cmp"
	"strings"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	statements["CREATE"], statements["DROP"] = parseCreate, parseDropDatabase
}

func parseCreate(c *tsql.Cursor) statement {
	switch {
	case c.At("CREATE", "TABLE"):
		return parseCreateTable(c)
	case c.At("CREATE", "PARTITION", "FUNCTION"):
		return parseCreatePartitionFunction(c)
	case c.At("CREATE", "PARTITION", "SCHEME"):
		return parseCreatePartitionScheme(c)
	}
	return parseCreateDatabase(c)
}

func errNoDatabase(name string) error {
	return tsql.Errorf(911, 16, "Database '%s' does not exist. Make sure that the name is entered correctly.", name)
}

// alone refuses what needs a database to itself, while any session is in it.
func (r *request) alone(db *database) error {
	for _, se := range r.server.sessions {
		if se.db == db && se.alive.Err() == nil {
			return tsql.Errorf(3101, 16, "Exclusive access could not be obtained because the database is in use.")
		}
	}
	return nil
}

func parseDatabaseName(c *tsql.Cursor) string {
	if verb := c.Next().Text; !c.Accept("DATABASE") {
		c.Fail(tsql.Unsupported("%s %s", verb, c.Peek().Text))
	}
	return c.Name()
}

// managesDatabases refuses CREATE and DROP DATABASE where Azure SQL Database does.
func (r *request) managesDatabases() error {
	switch {
	case r.server.spec.Edition != estate.AzureDatabase:
	case !r.inAzureMaster():
		return tsql.Errorf(5001, 16, "User must be in the master database.")
	case r.statements > 1:
		return tsql.Errorf(40530, 16, "The %s statement must be the only statement in the batch.", r.statement.command)
	}
	return nil
}

// parseCreateDatabase knows no options but the tier of Azure SQL Database, which changes nothing here.
func parseCreateDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	tier := c.Accept("(")
	if tier {
		c.List(func() {
			c.OneOf("EDITION", "SERVICE_OBJECTIVE")
			takeText(c)
		})
		c.Expect(")")
	}
	return statement{command: "CREATE DATABASE", run: func(r *request) error {
		s := r.server
		if err := cmp.Or(r.managesDatabases(), s.mayCreateDatabase()); err != nil {
			return err
		}
		model := s.database("model")
		switch {
		case tier && s.spec.Edition != estate.AzureDatabase:
			return tsql.Errorf(102, 15, "Incorrect syntax near '('.")
		case s.database(name) != nil:
			return tsql.Errorf(1801, 16, "Database '%s' already exists. Choose a different database name.", name)
		case model != nil && r.alone(model) != nil:
			return tsql.Errorf(1807, 16, "Could not obtain exclusive lock on database 'model'. Retry the operation later.")
		}
		spec := estate.Database{Name: name, AutoClose: s.spec.Edition == estate.Express}
		if model != nil {
			spec.Recovery = model.Recovery
		}
		s.addDatabase(spec).owned = true
		return nil
	}}
}

func (s *Server) mayCreateDatabase() error {
	if !s.may("CREATE DATABASE") || !s.may("CREATE ANY DATABASE") {
		return tsql.Errorf(262, 14, "CREATE DATABASE permission denied in database 'master'.")
	}
	return nil
}

func parseDropDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	return statement{command: "DROP DATABASE", run: func(r *request) error { return r.drop(name) }}
}

func (r *request) drop(name string) error {
	if err := r.managesDatabases(); err != nil {
		return err
	}
	db := r.server.database(name)
	switch {
	case db == nil || db.Access != "" || db.id <= len(systemDatabases):
		return tsql.Errorf(3701, 11, "Cannot drop the database '%s', because it does not exist or you do not have permission.", name)
	case r.alone(db) != nil:
		return tsql.Errorf(3702, 16, "Cannot drop database \"%s\" because it is currently in use.", name)
	}
	r.server.dropDatabase(db)
	return nil
}

// parseAlterDatabase knows the recovery model, the AUTO_ options, and going offline and online.
func parseAlterDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	c.Expect("SET")
	recovery, state := "", ""
	automatic := map[string]bool{}
	c.List(func() {
		option := c.OneOf("RECOVERY", "OFFLINE", "ONLINE", "AUTO_CLOSE", "AUTO_SHRINK", "AUTO_CREATE_STATISTICS", "AUTO_UPDATE_STATISTICS")
		switch option {
		case "RECOVERY":
			recovery = strings.ToLower(c.OneOf("FULL", "BULK_LOGGED", "SIMPLE"))
		case "OFFLINE", "ONLINE":
			state = strings.ToLower(option)
		default:
			automatic[option] = c.OneOf("ON", "OFF") == "ON"
		}
	})
	autoClose, setsAutoClose := automatic["AUTO_CLOSE"] // the others do nothing here, on or off
	immediate := c.Accept("WITH", "ROLLBACK", "IMMEDIATE")
	return statement{command: "ALTER DATABASE", run: func(r *request) error {
		db := r.server.database(name)
		switch {
		case db == nil || db.Access != "":
			return tsql.Errorf(5011, 14, "User does not have permission to alter database '%s', the database does not exist, or the database is not in a state that allows access checks.", name)
		case db.State == estate.Restoring:
			return tsql.Errorf(5052, 16, "ALTER DATABASE is not permitted while a database is in the Restoring state.")
		case db.Group != "":
			return tsql.Errorf(1468, 16, "The operation cannot be performed on database \"%s\" because it is involved in an availability group.", name)
		case r.server.azure() && (recovery != "" || setsAutoClose):
			return tsql.Errorf(5008, 16, "This ALTER DATABASE statement is not supported. Correct the syntax and execute the statement again.")
		case state == estate.Offline && !immediate && r.alone(db) != nil:
			return tsql.Errorf(5061, 16, "ALTER DATABASE failed because a lock could not be placed on database '%s'. Try again later.", name)
		}
		for _, se := range r.server.sessions {
			if state == estate.Offline && se.db == db && se != r.session {
				se.terminate()
			}
		}
		db.State, db.Recovery = cmp.Or(state, db.State), cmp.Or(recovery, db.Recovery)
		db.followRecoveryModel()
		if setsAutoClose {
			db.AutoClose = autoClose
		}
		return nil
	}}
}
