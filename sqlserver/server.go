package sqlserver

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Edition is the server's EngineEdition.
type Edition int

const (
	Standard      Edition = 2 // also Web
	Enterprise    Edition = 3 // also Developer
	Express       Edition = 4
	AzureDatabase Edition = 5
	AzureInstance Edition = 8
)

// Server holds the facts that decide what a server allows.
type Server struct {
	Name string // @@SERVERNAME
	// Boot is new each time that the server starts, so two addresses that give
	// the same one lead to one server, or to copies of its memory. It begins with the time.
	Boot      string
	Edition   Edition
	EditionID int64
	// Major is 13 for 2016 up to 17 for 2025. Azure can report 12: use Since.
	Major, Build int
	// Continuous is set on a Managed Instance that gets the newest features.
	Continuous    bool
	CaseSensitive bool // of database names
	HADR          bool // availability groups are enabled
	AmazonRDS     bool
	// ContainedGroup is the id of the contained availability group that the
	// connection leads into, or empty. The server then shows that group's
	// databases only, with its master and msdb in place of the instance's.
	ContainedGroup string
	// SeesSessions is false for a login without VIEW SERVER STATE, to which the
	// server shows neither other sessions nor its cores. Azure SQL Database
	// decides that for each database, so there it is always set.
	SeesSessions bool
	// HidesDatabases is set for a login without VIEW ANY DATABASE, which sees only those that it owns.
	HidesDatabases bool
	Cores          int // 0 when unknown
	MaxDOP         int // 0 when the server sets no limit
}

var majors = map[int]int{2016: 13, 2017: 14, 2019: 15, 2022: 16, 2025: 17}

// Since reports whether the server has the features of that year's release.
func (s Server) Since(year int) bool {
	switch s.Edition {
	case AzureDatabase:
		return true
	case AzureInstance:
		return s.Continuous || year <= 2022 || s.Major >= majors[year]
	}
	return s.Major >= majors[year]
}

// Azure reports whether it is Azure SQL Database or a Managed Instance.
func (s Server) Azure() bool { return s.Edition == AzureDatabase || s.Edition == AzureInstance }

// Provider names the service that runs the server and takes its backups, or is empty.
func (s Server) Provider() string {
	switch {
	case s.Azure():
		return "Azure"
	case s.AmazonRDS:
		return "Amazon RDS"
	}
	return ""
}

// Enterprise reports whether online and parallel index operations are allowed,
// and backups and checks on a secondary replica.
func (s Server) Enterprise() bool {
	return s.Edition == Enterprise || s.Azure()
}

// CaseSensitive reports whether a collation tells upper from lower case.
func CaseSensitive(collation string) bool {
	return strings.Contains(collation, "_CS") || strings.Contains(collation, "_BIN")
}

// Server returns the server's facts, connecting to read them the first time.
func (p *Pool) Server(ctx context.Context) (Server, error) {
	if p.server.Load() == nil {
		if err := p.learning.lock(ctx); err != nil {
			return Server{}, err
		}
		defer p.learning.unlock()
	}
	if known := p.server.Load(); known != nil {
		return *known, nil
	}
	s, err := p.open(ctx, "")
	if err != nil {
		return Server{}, err
	}
	defer s.Release()
	server, err := readServer(ctx, s)
	if err != nil {
		return Server{}, s.setupError(err)
	}
	p.server.Store(&server)
	return server, nil
}

// Peer is Server for one that work can do without. It logs in once, however
// many ask, and they wait only until patience has passed since that began.
func (p *Pool) Peer(ctx context.Context, patience time.Duration) (Server, error) {
	login := p.peerLogin()
	select {
	case <-login.done:
	case <-ctx.Done():
	case <-time.After(time.Until(login.began.Add(patience))):
	}
	if known := p.server.Load(); known != nil {
		return *known, nil
	}
	return Server{}, fmt.Errorf("%w from %s", ErrSilent, p.Address())
}

type backgroundLogin struct {
	began time.Time
	done  chan struct{}
}

func (p *Pool) logInBackground() backgroundLogin {
	login := backgroundLogin{time.Now(), make(chan struct{})}
	p.background.Go(func() {
		defer close(login.done)
		_, _ = p.Server(p.ctx) // the server's own run says why it cannot be reached
	})
	return login
}

const serverQuery = `SELECT ISNULL(@@SERVERNAME, CAST(SERVERPROPERTY('ServerName') AS nvarchar(128))),
 CAST(SERVERPROPERTY('EngineEdition') AS int),
 ISNULL(CAST(SERVERPROPERTY('EditionID') AS bigint), 0),
 CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)),
 ISNULL(CAST(SERVERPROPERTY('ProductUpdateType') AS nvarchar(128)), N''),
 ISNULL(CAST(SERVERPROPERTY('Collation') AS nvarchar(128)), N''),
 ISNULL(CAST(SERVERPROPERTY('IsHadrEnabled') AS int), 0)`

// instanceQuery is not for Azure SQL Database, which does not document all of it. Amazon RDS renames sa.
const instanceQuery = `SELECT CAST(value_in_use AS int),
 CASE WHEN EXISTS (SELECT 1 FROM sys.databases WHERE name = N'msdb') THEN 0 ELSE 1 END,
 CASE WHEN DB_ID(N'rdsadmin') IS NOT NULL AND SUSER_SNAME(0x01) = N'rdsa' THEN 1 ELSE 0 END
FROM sys.configurations WHERE name = N'max degree of parallelism'`

const containedGroupQuery = `SELECT ISNULL(CAST(contained_availability_group_id AS nvarchar(36)), N'')
FROM sys.dm_exec_sessions WHERE session_id = @@SPID`

func readServer(ctx context.Context, s *Session) (Server, error) {
	var server Server
	var version, updates, collation string
	err := s.Row(ctx, serverQuery, &server.Name, &server.Edition, &server.EditionID, &version, &updates, &collation, &server.HADR)
	if err != nil {
		return server, err
	}
	server.Continuous = updates == "Continuous"
	server.CaseSensitive = CaseSensitive(collation)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &server.Major, new(int), &server.Build); err != nil {
		return server, fmt.Errorf("cannot read the server's version %q", version)
	}
	switch {
	case !server.Enterprise() && server.Edition != Standard && server.Edition != Express:
		return server, fmt.Errorf("engine edition %d is not supported; "+
			"maintd works with SQL Server, Azure SQL Database and Managed Instance", server.Edition)
	case !server.Since(2016):
		return server, fmt.Errorf("version %s is not supported; maintd needs SQL Server 2016 or later", version)
	case server.Edition == AzureDatabase:
		// It has no msdb. Its master tells nothing of the other databases, and cpu_count may be the host's.
		server.SeesSessions = true
		server.Boot = "none"
		return server, nil
	}
	if err := s.Row(ctx, instanceQuery, &server.MaxDOP, &server.HidesDatabases, &server.AmazonRDS); err != nil {
		return server, err
	}
	if server.HADR && server.Since(2022) && !server.Azure() {
		if err := s.Row(ctx, containedGroupQuery, &server.ContainedGroup); err != nil {
			return server, err
		}
	}

	// tempdb is made anew at each start, and every login sees it.
	var created time.Time
	var broker string
	err = s.Row(ctx, "SELECT create_date, ISNULL(CAST(service_broker_guid AS nvarchar(36)), N'') "+
		"FROM sys.databases WHERE name = N'tempdb'", &created, &broker)
	if err != nil {
		return server, err
	}
	// A contained group has a master and an msdb of its own, so it counts as a server of its own.
	server.Boot = created.Format("2006-01-02T15:04:05.000 ") + broker + server.ContainedGroup

	var cpus, schedulers int
	err = s.Row(ctx, "SELECT cpu_count, scheduler_count FROM sys.dm_os_sys_info", &cpus, &schedulers)
	if Denied(err) {
		return server, nil
	}
	server.SeesSessions = true
	server.Cores = min(cpus, schedulers)
	return server, err
}

// Product names the version and edition, for people.
func (s Server) Product() string {
	switch s.Edition {
	case AzureDatabase:
		return "Azure SQL Database"
	case AzureInstance:
		return "Azure SQL Managed Instance"
	}
	release := fmt.Sprint("version ", s.Major)
	for year, major := range majors {
		if major == s.Major {
			release = fmt.Sprint(year)
		}
	}
	edition := map[Edition]string{Standard: "Standard or Web", Enterprise: "Enterprise or Developer", Express: "Express"}[s.Edition]
	if s.AmazonRDS {
		edition += ", on Amazon RDS"
	}
	return fmt.Sprintf("SQL Server %s %s", release, edition)
}

// Sysadmin reports whether the login is in that role, which Azure SQL Database lacks.
func (p *Pool) Sysadmin(ctx context.Context) (is bool, err error) {
	server, err := p.Server(ctx)
	if err != nil || server.Edition == AzureDatabase {
		return false, err
	}
	s, err := p.Catalog(ctx, "")
	if err != nil {
		return false, err
	}
	defer s.Release()
	err = s.Row(ctx, "SELECT ISNULL(IS_SRVROLEMEMBER(N'sysadmin'), 0)", &is)
	return is, err
}
