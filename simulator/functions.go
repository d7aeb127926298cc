package simulator

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

var editions = map[string]struct {
	engine int
	id     int64
	name   string
}{
	estate.Standard:      {2, -1534726760, "Standard Edition (64-bit)"},
	estate.Enterprise:    {3, 1872460670, "Enterprise Edition: Core-based Licensing (64-bit)"},
	estate.Express:       {4, -1592396055, "Express Edition (64-bit)"},
	estate.AzureDatabase: {5, 1674378470, "SQL Azure"},
	estate.AzureInstance: {8, 1674378470, "SQL Azure"},
}

// The properties go by their names in lower case. An unknown one is NULL, as on the server.
var (
	serverProperties = map[string]func(s *Server) any{
		"servername":    func(s *Server) any { return s.name() },
		"machinename":   func(s *Server) any { host, _, _ := strings.Cut(s.name(), `\`); return host },
		"instancename":  func(s *Server) any { _, instance, named := strings.Cut(s.name(), `\`); return when(named, instance) },
		"engineedition": func(s *Server) any { return editions[s.spec.Edition].engine },
		"editionid":     func(s *Server) any { return editions[s.spec.Edition].id },
		"edition":       func(s *Server) any { return editions[s.spec.Edition].name },
		"collation":     func(s *Server) any { return s.databases[0].collation() },
		"ishadrenabled": func(s *Server) any {
			return when(s.spec.Edition != estate.AzureDatabase, count(len(s.spec.Groups) > 0))
		},
		"pathseparator": func(s *Server) any {
			return when(s.year() >= 2017, s.dataDirectory()[len(s.dataDirectory())-1:])
		},
		"instancedefaultdatapath": func(s *Server) any { return s.dataDirectory() },
		"instancedefaultlogpath":  func(s *Server) any { return s.dataDirectory() },
		"productupdatetype": func(s *Server) any {
			return when(s.spec.Edition == estate.AzureInstance, map[bool]string{false: "CU", true: "Continuous"}[s.spec.Continuous])
		},
		"productmajorversion": func(s *Server) any { major, _ := s.version(); return fmt.Sprint(major) },
		"productversion":      func(s *Server) any { major, build := s.version(); return fmt.Sprintf("%d.0.%d.1", major, build) },
	}
	databaseProperties = map[string]func(s *Server, db *database) any{
		"status":   func(_ *Server, db *database) any { return strings.ToUpper(db.State) },
		"recovery": func(_ *Server, db *database) any { return strings.ToUpper(db.Recovery) },
		"updateability": func(s *Server, db *database) any {
			return map[bool]string{true: "READ_WRITE", false: "READ_ONLY"}[s.writable(db) == nil]
		},
	}
)

func init() {
	function("SERVERPROPERTY", "sql_variant", 1, 1, func(r *request, args []any) any {
		if read := serverProperties[strings.ToLower(textArg(args, 0))]; read != nil {
			return read(r.server)
		}
		return nil
	})
	function("DATABASEPROPERTYEX", "sql_variant", 2, 2, func(r *request, args []any) any {
		db, read := r.server.database(textArg(args, 0)), databaseProperties[strings.ToLower(textArg(args, 1))]
		if db == nil || read == nil || r.server.spec.Edition == estate.AzureDatabase && db != r.db {
			return nil
		}
		return read(r.server, db)
	})
	function("@@SERVERNAME", "nvarchar(128)", 0, 0, func(r *request, _ []any) any { return r.server.name() })
	function("@@SPID", "smallint", 0, 0, func(r *request, _ []any) any { return r.id })
	function("@@TRANCOUNT", "int", 0, 0, func(r *request, _ []any) any { return r.transactions })
	function("@@LANGID", "smallint", 0, 0, func(r *request, _ []any) any { return r.server.spec.LanguageID * count(!r.english) })
	function("@@ERROR", "int", 0, 0, func(r *request, _ []any) any { return r.lastError })
	function("GETDATE", "datetime", 0, 0, func(r *request, _ []any) any { return r.server.now() })
	function("SYSDATETIME", "datetime2", 0, 0, func(r *request, _ []any) any { return r.server.now() })
	function("GETUTCDATE", "datetime", 0, 0, func(r *request, _ []any) any { return r.server.now().UTC() })
	function("SUSER_SNAME", "nvarchar(128)", 0, 1, loginName)
	function("USER_NAME", "nvarchar(128)", 0, 0, func(r *request, _ []any) any {
		switch {
		case r.db.Access == "" && r.server.sysadmin():
			return "dbo"
		case r.db.Access == estate.ConnectAccess && (r.db.Name == "master" || r.db.Name == "msdb"):
			return "guest"
		}
		return r.login.User
	})
	function("DB_ID", "int", 0, 1, func(r *request, args []any) any {
		if len(args) == 0 {
			return r.db.id
		}
		if db := r.server.database(textArg(args, 0)); db != nil {
			return db.id
		}
		return nil
	})
	function("DB_NAME", "nvarchar(128)", 0, 1, func(r *request, args []any) any {
		if len(args) == 0 {
			return r.db.Name
		}
		if db := r.server.databaseByID(intArg(args, 0)); db != nil {
			return db.Name
		}
		return nil
	})
	function("OBJECT_ID", "int", 1, 1, func(r *request, args []any) any {
		if t := r.tableNamed(textArg(args, 0)); t.visible() {
			return t.id
		}
		return nil
	})
	system.Func(catalog.Func[*request]{Name: "sys.fn_hadr_is_primary_replica", Type: "bit", MinArgs: 1, MaxArgs: 1, Call: isPrimaryReplica})
	function("HAS_DBACCESS", "int", 1, 1, func(r *request, args []any) any {
		if db := r.server.database(textArg(args, 0)); db != nil {
			return count(r.server.readable(db) == nil)
		}
		return nil
	})
	function("IS_SRVROLEMEMBER", "int", 1, 1, func(r *request, _ []any) any { return count(r.server.sysadmin()) })
	function("IS_MEMBER", "int", 1, 1, func(r *request, args []any) any {
		return count(r.db.Access == "" && strings.EqualFold(textArg(args, 0), "db_owner"))
	})
	function("HAS_PERMS_BY_NAME", "int", 3, 3, hasPermission)
}

// loginName knows one security id: that of sa, which Amazon RDS renames.
func loginName(r *request, args []any) any {
	if len(args) == 0 {
		return r.login.User
	}
	if sid, _ := args[0].([]byte); !bytes.Equal(sid, []byte{1}) {
		return nil
	}
	if r.server.spec.AmazonRDS {
		return "rdsa"
	}
	return "sa"
}

func isPrimaryReplica(r *request, args []any) (any, error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	db := r.server.database(textArg(args, 0))
	if db == nil || db.Group == "" {
		return nil, nil
	}
	return r.server.group(db).Primary == r.server.name(), r.needsServerState() // a forwarder is one too
}

// tableNamed reads a name held in a string, and returns nil if there is no such table.
func (r *request) tableNamed(text string) *table {
	name, ok := tsql.ParseObjectName(text)
	db, err := r.open(name.Database)
	if !ok || err != nil {
		return nil
	}
	return db.table(name.Schema, name.Object)
}

func hasPermission(r *request, args []any) any {
	permission := strings.ToUpper(textArg(args, 2))
	reads := permission == "SELECT" || strings.HasPrefix(permission, "VIEW ")
	switch strings.ToUpper(textArg(args, 1)) {
	case "", "SERVER":
		return count(r.server.may(permission))
	case "DATABASE":
		name, _ := tsql.ParseObjectName(textArg(args, 0))
		db := r.server.database(name.Object)
		if permission == "CONNECT" {
			return count(db != nil && db.Access != estate.NoAccess)
		}
		return count(db != nil && r.server.may(permission) && (db.Access == "" || reads && db.Access == estate.ReadAccess) &&
			(permission != "VIEW DEFINITION" || !db.hidesTables()) && (permission != "VIEW DATABASE STATE" || !r.inAzureMaster()))
	case "OBJECT":
		if name, _ := tsql.ParseObjectName(textArg(args, 0)); r.db.Name == "msdb" && name.Object == "log_shipping_primary_databases" {
			return count(r.db.Access == "" || reads && r.db.Access == estate.ReadAccess)
		}
		t := r.tableNamed(textArg(args, 0))
		return count(t.visible() && (reads || t.alterable()) && (permission != "SELECT" || !t.Unreadable))
	}
	return nil
}

// hidesTables is true of a login that was granted tables one by one, and not the database.
func (db *database) hidesTables() bool {
	for _, t := range db.tables {
		if t.Access == estate.NoAccess {
			return true
		}
	}
	return false
}
