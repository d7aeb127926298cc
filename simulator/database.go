package simulator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// database is an estate's database at work. Its tables are kept here, not in Database.Tables.
type database struct {
	estate.Database
	id        int
	tables    []*table
	tableIDs  map[int]*table
	tableKeys map[[2]string]*table
	schemas   []string // by schema_id - 1
	lastTable int

	guid uuid.UUID
	log  *transactionLog
	// restoring is set while a restore sequence is under way.
	restoring *restoreState
	// restoredFiles holds the names that a restore gave its files.
	restoredFiles []backedUpFile

	// owned is set if the login created or restored it.
	owned bool
	// partitionings holds how many partitions each partition function and scheme has.
	partitionings map[partitioning]int

	space spaceUse
}

type table struct {
	estate.Table
	id int
	db *database
}

// firstObjectID leaves the small numbers to system objects.
const firstObjectID = 1000

var systemDatabases = []estate.Database{
	{Name: "master", Recovery: estate.Simple}, {Name: "tempdb", Recovery: estate.Simple},
	{Name: "model", Recovery: estate.Full}, {Name: "msdb", Recovery: estate.Simple},
}

func (s *Server) addDatabases(specs []estate.Database) {
	system := systemDatabases
	if s.spec.Edition == estate.AzureDatabase {
		system = system[:1]
	}
	for _, spec := range system {
		if i := slices.IndexFunc(specs, func(d estate.Database) bool { return d.Name == spec.Name }); i >= 0 {
			spec = specs[i]
		}
		s.addDatabase(spec)
	}
	s.lastDB = len(systemDatabases)
	for _, spec := range specs {
		if s.database(spec.Name) == nil {
			s.addDatabase(spec)
		}
	}
}

func (s *Server) addDatabase(spec estate.Database) *database {
	s.lastDB++
	db := &database{Database: spec.Clone(), id: s.lastDB, tableIDs: map[int]*table{}, tableKeys: map[[2]string]*table{}, schemas: []string{"dbo"}}
	db.State, db.Recovery, db.LogMB = cmp.Or(db.State, estate.Online), cmp.Or(db.Recovery, estate.Full), cmp.Or(db.LogMB, 1024)
	for _, t := range db.Tables {
		db.addTable(t)
	}
	db.Tables, db.guid, db.log = nil, uuid.New(), s.logOf(db)
	s.databases, s.byName[databaseKey(db.Name)] = append(s.databases, db), db
	return db
}

// spec is a copy of the database as it is now, with its tables.
func (db *database) spec() estate.Database {
	copied := db.Clone()
	for _, t := range db.tables {
		copied.Tables = append(copied.Tables, t.Clone())
	}
	return copied
}

func (s *Server) dropDatabase(db *database) {
	s.databases = slices.DeleteFunc(slices.Clone(s.databases), func(other *database) bool { return other == db })
	delete(s.byName, databaseKey(db.Name))
}

// databaseKey follows the server's collation, which ignores case and trailing spaces.
func databaseKey(name string) string { return strings.ToLower(strings.TrimRight(name, " ")) }

// database returns nil if there is none of that name.
func (s *Server) database(name string) *database { return s.byName[databaseKey(name)] }

func (s *Server) databaseByID(id int) *database {
	if i, found := slices.BinarySearchFunc(s.databases, id, func(db *database, id int) int { return db.id - id }); found {
		return s.databases[i]
	}
	return nil
}

func (db *database) addTable(spec estate.Table) {
	db.lastTable++
	t := &table{Table: spec, id: firstObjectID + db.lastTable, db: db}
	t.Complete()
	if !slices.Contains(db.schemas, t.Schema) {
		db.schemas = append(db.schemas, t.Schema)
	}
	db.tables, db.tableIDs[t.id], db.tableKeys[db.tableKey(t.Schema, t.Name)] = append(db.tables, t), t, t
}

func (db *database) dropTable(t *table) {
	db.tables = slices.DeleteFunc(db.tables, func(other *table) bool { return other == t })
	delete(db.tableIDs, t.id)
	delete(db.tableKeys, db.tableKey(t.Schema, t.Name))
}

// replaceTable makes a table a copy of another, or drops it for nil.
func (db *database) replaceTable(schema, name string, with *estate.Table) {
	switch t := db.table(schema, name); {
	case t != nil && with != nil:
		t.Table = with.Clone()
	case t != nil:
		db.dropTable(t)
	case with != nil:
		db.addTable(with.Clone())
	}
}

func (db *database) tableKey(schema, name string) [2]string {
	return [2]string{db.Fold(cmp.Or(schema, "dbo")), db.Fold(name)}
}

// table returns nil if there is none of that name.
func (db *database) table(schema, name string) *table { return db.tableKeys[db.tableKey(schema, name)] }

// visible reports whether the table exists, and the login may know of it.
func (t *table) visible() bool {
	return t != nil && t.db.tableIDs[t.id] == t && t.Access != estate.NoAccess && t.db.Access != estate.ConnectAccess
}

// alterable reports whether the login has ALTER on it. Without, a statement says that it cannot find the table.
func (t *table) alterable() bool { return t.visible() && t.Access == "" && t.db.Access == "" }

// group returns nil for a database outside any availability group.
func (s *Server) group(db *database) *estate.Group {
	if i := slices.IndexFunc(s.spec.Groups, func(g estate.Group) bool { return g.Name == db.Group }); i >= 0 {
		return &s.spec.Groups[i]
	}
	return nil
}

// secondary reports whether the database is in a group of which this server is not the primary, or only the forwarder.
func (s *Server) secondary(db *database) bool {
	return db.Group != "" && (s.group(db).Primary != s.name() || s.group(db).Forwarded())
}

// available says why a database's state lets nobody at it, or returns nil.
func (s *Server) available(db *database) error {
	switch {
	case db.State == estate.Offline:
		return tsql.Errorf(942, 14, "Database '%s' cannot be opened because it is offline.", db.Name)
	case db.State == estate.Restoring:
		return tsql.Errorf(927, 14, "Database '%s' cannot be opened. It is in the middle of a restore.", db.Name)
	case db.State == estate.Recovering:
		return tsql.Errorf(922, 14, "Database '%s' is being recovered. Waiting until recovery is finished.", db.Name)
	case db.State == estate.Suspect:
		return tsql.Errorf(926, 14, "Database '%s' cannot be opened. It has been marked SUSPECT by recovery.", db.Name)
	case db.SingleUser:
		return tsql.Errorf(924, 14, "Database '%s' is already open and can only have one user at a time.", db.Name)
	case db.Access == estate.NoAccess:
		return tsql.Errorf(916, 14, "The server principal \"%s\" is not able to access the database \"%s\" under the current security context.", User, db.Name)
	case db.Group != "" && s.group(db).Primary == "":
		return tsql.Errorf(983, 14, "Unable to access availability database '%s' because the database replica is not in the PRIMARY or SECONDARY role.", db.Name)
	}
	return nil
}

// readable is available, and also refuses a secondary that takes no queries.
func (s *Server) readable(db *database) error {
	if err := s.available(db); err != nil || !s.secondary(db) || s.enterprise() && s.group(db).Replica(s.name()).Readable {
		return err
	}
	return tsql.Errorf(976, 14, "The target database, '%s', is participating in an availability group and is currently not accessible for queries.", db.Name)
}

// writable returns 3906 for a database that cannot be changed.
func (s *Server) writable(db *database) error {
	if db.ReadOnly || db.Standby || db.SnapshotOf != "" || db.GeoSecondary || s.secondary(db) {
		return tsql.Errorf(3906, 16, "Failed to update database \"%s\" because the database is read-only.", db.Name)
	}
	return nil
}

// open finds a database for a statement to work in. The empty name is the session's.
func (r *request) open(name string) (*database, error) {
	db := r.server.database(cmp.Or(name, r.db.Name))
	switch {
	case r.server.spec.Edition == estate.AzureDatabase && name != "" && db != r.db:
		return nil, tsql.Errorf(40515, 15, "Reference to database and/or server name in '%s' is not supported in this version of SQL Server.", name)
	case db == nil:
		return nil, errNoDatabase(cmp.Or(name, r.db.Name))
	}
	return db, r.server.readable(db)
}

// maxDOP is the cores that a statement gets if it can use several: those it states, unless 0.
func (s *Server) maxDOP(db *database, stated int) int {
	return min(cmp.Or(stated, db.MaxDOP, s.spec.MaxDOP, s.spec.Cores), s.spec.Cores)
}
