package doctor

import (
	"context"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestAHealthyServerPassesEveryCheck(t *testing.T) {
	var passed []string
	for _, f := range newClinic(t, nil).examine() {
		if f.Severity == OK {
			passed = append(passed, f.Check)
		} else if f.Check != "tls" { // the simulator's certificate is its own
			t.Error(said(f))
		}
	}
	want := []string{"config", "notifications", "state", "queues", "connection", "version", "permissions", "guards", "jobs",
		"windows", "directories", "other tools", "coverage", "corruption", "sessions", "rebuilds"}
	if !slices.Equal(passed, want) {
		t.Errorf("passed %q, want %q", passed, want)
	}
}

func TestOtherKindsOfServerHaveNoProblem(t *testing.T) {
	replica := func(primary string) func(*estate.Estate) {
		return func(e *estate.Estate) {
			e.Server.Name, e.Databases[0].Group = "A", "G"
			e.Server.Groups = []estate.Group{{Name: "G", Primary: primary, Replicas: []estate.Replica{{Name: "A"}, {Name: "B"}}}}
		}
	}
	for name, edit := range map[string]func(*estate.Estate){
		"primary": replica("A"), "unreadable secondary": replica("B"),
		"awkward":        func(e *estate.Estate) { *e = simtest.Sample(t, "awkward") },
		"Azure database": func(e *estate.Estate) { e.Server.Edition = estate.AzureDatabase },
		"Azure instance": func(e *estate.Estate) { e.Server.Edition = estate.AzureInstance },
	} {
		c := newClinic(t, edit)
		if strings.HasPrefix(name, "Azure") {
			c.expect("jobs", Problem, "job full would fail")
			c.config, _, _ = strings.Cut(c.config, "  full:")
		}
		if name == "unreadable secondary" {
			c.expect("jobs", Problem, "no log chain")
			c.expect("jobs", Problem, "nothing shows that another replica has taken a full backup")
			continue
		}
		for _, f := range c.examine() {
			if f.Severity != OK && f.Check != "tls" {
				t.Errorf("%s: %s", name, said(f))
			}
		}
	}
}

func TestConnection(t *testing.T) {
	c := newClinic(t, nil)
	for _, test := range []struct{ old, replacement, says string }{
		{simulator.Password, "wrong", "correct the user or the password"},
		{"trustservercertificate=true", "", "certificate"},
		{":" + simulator.Password, "", "DOCTOR_TEST_UNSET"},
	} {
		c.config = strings.Replace(healthy, "$DSN", strings.Replace(c.server.DSN(), test.old, test.replacement, 1), 1)
		if test.says == "DOCTOR_TEST_UNSET" {
			c.edit("{dsn:", "{password_env: DOCTOR_TEST_UNSET, dsn:")
		}
		c.expect("connection", Problem, test.says)
	}
	c.config = healthy
	c.server.GoAway()
	c.expect("connection", Problem, "check the host and port")
}

func TestEncryptionAndVersion(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Server.Version, e.Server.Build = 2016, 4001 })
	c.expect("version", Warning, "SQL Server 2016", "service pack")
	c.expect("tls", Warning, "any certificate is accepted")
	c.edit("$DSN", "$DSN&encrypt=disable")
	c.expect("tls", Warning, "in the clear")
	pin := filepath.Join(t.TempDir(), "server.pem")
	c.must(os.WriteFile(pin, simulator.CertificatePEM(), 0o600))
	c.edit("$DSN&encrypt=disable", strings.Replace(c.server.DSN(), "trustservercertificate=true", "servercertificate="+url.QueryEscape(pin), 1))
	c.expect("tls", OK)
}

// stalling never answers on port 1, and is the simulator on any other.
type stalling struct{ *simulator.Server }

func (s stalling) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasSuffix(address, ":1") {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Server.DialContext(ctx, network, address)
}

func TestADeadServerDelaysNoOther(t *testing.T) {
	c := newClinic(t, nil)
	c.config = "servers: {dead: {dsn: 'sqlserver://u:p@127.0.0.1:1'}, prod: {dsn: '$DSN'}}\njobs: {stats: {task: update-stats, server: all}}"
	options := c.options()
	options.Dialer = stalling{c.server}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var shown []string
	Examine(ctx, options, func(findings []Finding) {
		if shown = append(shown, findings[0].Server); findings[0].Server != "" {
			cancel()
		}
	})
	if !slices.Equal(shown, []string{"", "prod"}) {
		t.Errorf("shown: %q", shown)
	}
}

func TestGrants(t *testing.T) {
	const name = "a]'b"
	for _, test := range []struct {
		name, job string
		access    estate.Access
		edition   string
		denied    []string
		severity  Severity
		script    string
	}{
		{name: "no user", job: "task: reindex", access: estate.NoAccess, severity: Problem, script: `USE [a]]'b]; CREATE USER [maintd] FOR LOGIN [maintd];
			GRANT VIEW DEFINITION TO [maintd]; GRANT VIEW DATABASE STATE TO [maintd]; ALTER ROLE [db_ddladmin] ADD MEMBER [maintd];`},
		{name: "only what is missing", job: "task: update-stats", access: estate.ReadAccess, severity: Problem,
			script: "USE [a]]'b]; ALTER ROLE [db_ddladmin] ADD MEMBER [maintd];"},
		{name: "an owner needs no more", job: "task: checkdb}, other: {task: reindex", access: estate.ConnectAccess, severity: Problem,
			script: "USE [a]]'b]; ALTER ROLE [db_owner] ADD MEMBER [maintd];"},
		{name: "a script that reads", job: "task: sql, options: {statement: 'PRINT 1'}", access: estate.ReadAccess, severity: OK},
		{name: "guards", job: "task: update-stats", denied: []string{"VIEW SERVER STATE", "ALTER ANY CONNECTION"}, severity: Warning,
			script: "USE [master]; GRANT VIEW SERVER STATE TO [maintd]; GRANT ALTER ANY CONNECTION TO [maintd];"},
		{name: "hidden databases", job: "task: update-stats", denied: []string{"VIEW ANY DATABASE"}, severity: Problem,
			script: "USE [master]; GRANT VIEW ANY DATABASE TO [maintd];"},
		{name: "Azure", job: "task: update-stats", edition: estate.AzureDatabase, denied: []string{"KILL DATABASE CONNECTION"}, severity: Warning,
			script: "-- connected to [a]]'b]: GRANT KILL DATABASE CONNECTION TO [maintd];"},
		{name: "log backups", job: "task: backup, options: {type: log}", access: estate.ReadAccess, severity: Problem,
			script: "USE [a]]'b]; GRANT BACKUP DATABASE TO [maintd]; GRANT BACKUP LOG TO [maintd];"},
		{name: "verify and retention", job: "task: backup, options: {verify: true, keep: 1d}", denied: []string{"CREATE DATABASE"}, severity: Problem,
			script: "USE [master]; GRANT CREATE DATABASE TO [maintd]; USE [master]; ALTER SERVER ROLE [sysadmin] ADD MEMBER [maintd];"},
		{name: "backups without sysadmin", job: "task: backup, options: {type: log, folder: ''}", denied: []string{"CREATE DATABASE"}, severity: OK},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newClinic(t, func(e *estate.Estate) {
				e.Server.Edition, e.Server.Denied, e.Databases[0].Name, e.Databases[0].Access = test.edition, test.denied, name, test.access
			})
			c.config = "servers: {prod: {dsn: '$DSN'}}\njobs: {one: {" + test.job + "}}"
			var script []string
			for _, f := range c.expect("permissions", test.severity) {
				script = append(script, f.SQL...)
			}
			if got, want := strings.Join(script, " "), strings.Join(strings.Fields(test.script), " "); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestDatabasesThatAreClosedOrReadOnlyNeedNothing(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) {
		e.Databases = append(e.Databases, estate.Database{Name: "Off", State: estate.Offline, Access: estate.NoAccess},
			estate.Database{Name: "Archive", ReadOnly: true, Access: estate.ReadAccess})
	})
	c.config = "servers: {prod: {dsn: '$DSN'}}\njobs: {stats: {task: update-stats}}"
	c.expect("permissions", OK)
}

func TestJobsThatWouldFail(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) {
		e.Databases = append(e.Databases, estate.Database{Name: "Hurt", State: estate.Suspect})
	})
	c.edit("task: reindex", "task: reindex, databases: Shopp")
	c.expect("jobs", Problem, `matches "Shopp"`, "job full would fail\nHurt: the database is suspect")
}

func TestWindowsByEstimate(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Databases[0].Tables[0].Indexes[0].Pages = 20_000_000 })
	c.expect("windows", OK)
	c.edit("window: night,", "window: night, schedule: '59 4 * * *',")
	c.expect("windows", Warning, "job stats needs about", "and has 1m")
	c.edit("window: night,", "time_limit: 1s,")
	c.expect("windows", Warning, "too long for any window", "Shop.dbo.T1")
}

func TestDirectories(t *testing.T) {
	c := newClinic(t, nil)
	c.edit("verify: true", `directory: 'E:\Typo'`)
	c.expect("directories", Problem, `E:\Typo`)
	c.server.Change(func(s *estate.Server) { s.Denied = []string{"CONTROL SERVER"} })
	c.expect("directories", Warning, "only a sysadmin can see")
	c.server.Change(func(s *estate.Server) { s.Denied = nil })
	c.exec(`EXEC master.dbo.xp_create_subdir N'E:\Typo'`)
	c.expect("directories", OK)
}

func TestOtherTools(t *testing.T) {
	c := newClinic(t, nil)
	c.exec(`BACKUP DATABASE Shop TO DISK = N'E:\copy.bak' WITH COPY_ONLY`)
	c.expect("other tools", OK)
	c.exec(`BACKUP DATABASE Shop TO DISK = N'D:\Backup\copy.bak' WITH COPY_ONLY`)
	c.expect("other tools", Warning, "the same folder", `D:\Backup\copy.bak`)
	c.server.ShiftClock(-3 * time.Hour)
	c.exec(`BACKUP DATABASE Shop TO DISK = N'E:\full.bak'; BACKUP LOG Shop TO DISK = N'E:\1.trn'`)
	c.server.ShiftClock(3 * time.Hour)
	c.expect("other tools", Warning, "the same chain", `E:\1.trn`)
	c.exec(`BACKUP LOG Shop TO DISK = N'E:\2.trn'`)
	c.expect("other tools", Problem, "takes log backups too", "[Shop]: 2 log backups")
	c.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogShipped = true })
	c.expect("other tools", Warning)
	c.edit("full: {", "full: {enabled: false, ")
	c.edit("logs: {", "logs: {enabled: false, ")
	c.expect("other tools", OK)
	c.expect("coverage", Warning, "[Shop], though another tool")
}

func TestCoverage(t *testing.T) {
	for _, test := range []struct{ old, replacement, says string }{
		{"task: checkdb", "task: checkdb, databases: user", "no integrity check job covers 3 databases"},
		{"task: checkdb", "task: checkdb, options: {checks: catalog}", "no integrity check job covers 5 databases"},
		{"verify: true", "type: diff", "no full backup job covers 5 databases"},
		{"verify: true", "updateability: read_only", "no full backup job covers 5 databases"},
		{"type: log", "type: log, copy_only: true", "no log backup job covers 1 database\n[Shop]"},
	} {
		c := newClinic(t, func(e *estate.Estate) {
			e.Databases = append(e.Databases, estate.Database{Name: "Simple", Recovery: "simple"}, estate.Database{Name: "Off", State: estate.Offline})
		})
		c.edit(test.old, test.replacement)
		c.expect("coverage", Warning, test.says)
		c.config += "max_age: {full: off, log: off, check: off}"
		c.expect("coverage", OK)
	}
}
