package simulator

import (
	"strings"

	"github.com/maintd/maintd/internal/simulator/estate"
	"github.com/maintd/maintd/internal/simulator/tsql"
)

func init() {
	statements["CREATE"], statements["DROP"] = parseCreateDatabase, parseDropDatabase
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

func parseCreateDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	return statement{command: "CREATE DATABASE", run: func(r *request) error {
		if r.server.database(name) != nil {
			return tsql.Errorf(1801, 16, "Database '%s' already exists. Choose a different database name.", name)
		}
		r.server.addDatabase(estate.Database{Name: name})
		return nil
	}}
}

func parseDropDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	return statement{command: "DROP DATABASE", run: func(r *request) error {
		db := r.server.database(name)
		switch {
		case db == nil || db.Access != "" || db.id <= len(systemDatabases):
			return tsql.Errorf(3701, 11, "Cannot drop the database '%s', because it does not exist or you do not have permission.", name)
		case r.alone(db) != nil:
			return tsql.Errorf(3702, 16, "Cannot drop database \"%s\" because it is currently in use.", name)
		}
		r.server.dropDatabase(db)
		return nil
	}}
}

// parseAlterDatabase knows the recovery model, and going offline and online.
func parseAlterDatabase(c *tsql.Cursor) statement {
	name := parseDatabaseName(c)
	c.Expect("SET")
	recovery, state := "", ""
	if c.Accept("RECOVERY") {
		recovery = strings.ToLower(c.OneOf("FULL", "BULK_LOGGED", "SIMPLE"))
	} else {
		state = strings.ToLower(c.OneOf("OFFLINE", "ONLINE"))
	}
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
		case recovery != "":
			db.Recovery = recovery
			db.followRecoveryModel()
			return nil
		case state == estate.Offline && !immediate && r.alone(db) != nil:
			return tsql.Errorf(5061, 16, "ALTER DATABASE failed because a lock could not be placed on database '%s'. Try again later.", name)
		}
		for _, se := range r.server.sessions {
			if state == estate.Offline && se.db == db && se != r.session {
				se.terminate()
			}
		}
		db.State = state
		return nil
	}}
}
