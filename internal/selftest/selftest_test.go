package selftest

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator/estate"
)

// What a server cannot show, in groups.
const (
	anywhere = "logins secondary-role secondary-times json-index online-refusals partial-file history-lock checkdb-secondary " +
		"checkdb-offline error-numbers agent-weeks chat-messages windows-service " +
		"handshake secondary-log distributed-group contained-group managed-tde amazon-rds "
	withoutGroups        = "base-restorable "
	outsideAzureDatabase = "azure-master azure-view-state geo-view "
	withoutResumable     = "rebuild-resumed resumable-text "
	withoutOnline        = withoutResumable + "rebuild-online cancel-rollback low-priority-timeout partition-rows log-use rebuild-progress "
	withoutBackups       = "backup restore-latest restore-to-time retention base-time-zone rebuild-log file-procedures " +
		"delete-files fileexist-output backup-server-name backup-lock-timeout stopat-recovery fork-mark replica-time-zone throw log-position "
)

func TestItPassesAndLeavesNoTrace(t *testing.T) {
	for name, c := range map[string]struct {
		server   estate.Server
		notTried string
	}{
		"2016":          {estate.Server{Version: 2016, UTCOffsetMinutes: -300}, outsideAzureDatabase + withoutResumable + "delete-files"},
		"2017 on Linux": {estate.Server{Version: 2017, Linux: true}, outsideAzureDatabase + "delete-files"},
		"2019 Standard": {estate.Server{Version: 2019, Edition: estate.Standard}, outsideAzureDatabase + withoutOnline},
		"2022":          {estate.Server{Version: 2022, UTCOffsetMinutes: 330}, outsideAzureDatabase},
		"2025":          {estate.Server{Version: 2025, Linux: true}, outsideAzureDatabase},
		"2016 Express before SP1": {estate.Server{Version: 2016, Build: 1601, Edition: estate.Express},
			outsideAzureDatabase + withoutOnline + "delete-files checkdb partition-statistics"},
		"Amazon RDS":         {estate.Server{AmazonRDS: true}, outsideAzureDatabase + withoutBackups},
		"Managed Instance":   {estate.Server{Edition: estate.AzureInstance}, outsideAzureDatabase + withoutBackups + "tempdb-start"},
		"Azure SQL Database": {estate.Server{Edition: estate.AzureDatabase}, withoutBackups + "tempdb-start scheduler-count volume-space"},
	} {
		inLab(t, name, c.server, func(l *lab) {
			user, began := l.server.Connect("app", "Shop"), time.Now()
			report := l.run()
			l.expectNoFailure(report)
			got, want := named(report, NotTried), strings.Fields(anywhere+withoutGroups+c.notTried)
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				l.Errorf("not tried: %q\nwant: %q", got, want)
			}
			if took := time.Since(began); took > time.Minute || !user.Alive() {
				l.Errorf("it took %s, and the user's session lives: %v", took, user.Alive())
			}
			for _, e := range l.server.Events() {
				if e.Database == "Shop" || strings.Contains(e.SQL, "Shop") {
					l.Fatalf("it touched the user's database: %+v", e)
				}
			}
			l.expectClean()
		})
	}
}

func TestAStatementThatFailsOrDoesNothingFailsItsCheck(t *testing.T) {
	for _, c := range []struct{ check, match string }{
		{"update-stats", "UPDATE STATISTICS"},
		{"reorganize", " REORGANIZE"},
		{"rebuild-offline", " REBUILD"},
		{"rebuild-online", " REBUILD"},
		{"rebuild-resumed", " REBUILD"},
		{"rebuild-resumed", " RESUME"},
		{"checkdb", "DBCC CHECKDB"},
		{"checkdb-split", "CHECKTABLE"},
		{"checkdb-split", "CHECKALLOC"},
		{"checkdb-split", "CHECKCATALOG"},
		{"checkdb-split", "CHECKFILEGROUP"},
		{"dbcc-locks", "DBCC"},
		{"sql", "VALUES ('a')"},
		{"backup", "BACKUP DATABASE"},
		{"backup", "DIFFERENTIAL"},
		{"backup", "BACKUP LOG"},
		{"backup", "VERIFYONLY"},
		{"restore-latest", "RESTORE LOG"},
		{"restore-to-time", "STOPAT"},
		{"retention", "_FULL_2000"},
		{"retention", "xp_delete_file"},
		{"session-mark", "KILL"},
		{"partition-id", " REBUILD"},
		{"low-priority-timeout", " REBUILD"},
		{"file-procedures", "child"},
		{"file-procedures", "xp_delete_file 0"},
		{"delete-files", "xp_delete_files"},
		{"fileexist-output", "@found OUTPUT"},
		{"stopat-recovery", "RESTORE LOG"},
		{"fork-mark", "STOPBEFOREMARK"},
		{"clean-up", "DROP DATABASE"},
	} {
		for effect, fault := range map[string]estate.Fault{"fails": {Error: 229}, "does nothing": {NoEffect: true}} {
			inLab(t, c.check+" "+c.match+" "+effect, estate.Server{}, func(l *lab) {
				fault.Match = c.match
				l.server.AddFault(fault)
				l.expect(l.run(strings.Replace(c.check, "clean-up", "logins", 1)), c.check, Failed, "")
			})
		}
	}
}

func TestABrokenAssumptionFails(t *testing.T) {
	details := map[string]string{
		estate.SessionIDReuse: "went to a new session", estate.TempdbStart: "tempdb is older", estate.BaseRestorable: "a VM snapshot",
		estate.ChangeTraces: "no counter moved", estate.ReplicaTimeZone: "has 31 rows", estate.DBCCLocks: "waited for a table",
	}
	for _, name := range estate.Breakable() {
		inLab(t, name, estate.Server{Broken: []string{name}}, func(l *lab) {
			report := l.run(name)
			l.expect(report, name, Failed, details[name])
			l.expect(report, "clean-up", Held, "")
		})
	}
}

func TestABackupToNulInAnAvailabilityGroupIsNoticed(t *testing.T) {
	group := estate.Group{Name: "G", Primary: "A", Replicas: []estate.Replica{{Name: "A"}}}
	inLab(t, "primary", estate.Server{Name: "A", Groups: []estate.Group{group}}, func(l *lab) {
		l.exec("BACKUP DATABASE Shop TO DISK = 'NUL'")
		l.expect(l.run("base-restorable"), "base-restorable", NotTried, "no database in an availability group")
		l.server.ChangeDatabase("Shop", func(d *estate.Database) { d.Group = "G" })
		l.expect(l.run("base-restorable"), "base-restorable", Failed, "1 of 2 databases")
		l.exec(`BACKUP DATABASE Shop TO DISK = 'D:\Backup\shop.bak'`)
		l.expect(l.run("base-restorable"), "base-restorable", Held, "")
	})
}

func TestAClosedBackupDirectoryIsNoFailureAndCanBeReplaced(t *testing.T) {
	inLab(t, "denied", estate.Server{DeniedPaths: []string{`D:\Backup`}}, func(l *lab) {
		l.expect(l.run("backup"), "backup", NotTried, "--backup-dir")
		options := l.options("restore-latest", "retention")
		options.BackupDirectory = `E:\Other\`
		report := l.start(l.Context(), options)()
		l.expect(report, "restore-latest", Held, "")
		l.expect(report, "retention", Held, "")
		l.expectClean()
	})
}

func TestWhatAServerMayRefuseFailsNoOtherCheck(t *testing.T) {
	for name, c := range map[string]struct {
		server estate.Server
		fault  estate.Fault
		checks []string
	}{
		"directories on Linux": {estate.Server{Linux: true}, estate.Fault{Match: "xp_create_subdir", Error: 22048},
			[]string{"retention", "file-procedures"}},
		"a standby on RDS": {estate.Server{AmazonRDS: true}, estate.Fault{Match: "DROP DATABASE", Error: 3743}, []string{"sql"}},
		"a new managed database": {estate.Server{Edition: estate.AzureInstance},
			estate.Fault{Match: "ALTER DATABASE", Error: 3023, Times: 2}, []string{"sql"}},
		"one drop": {estate.Server{}, estate.Fault{Match: "DROP DATABASE", Error: 3743, Times: 1}, []string{"restore-latest", "restore-to-time"}},
	} {
		inLab(t, name, c.server, func(l *lab) {
			l.server.AddFault(c.fault)
			report := l.run(c.checks...)
			l.expectNoFailure(report)
			l.expect(report, c.checks[0], Held, "")
			l.expectClean()
		})
	}
}

func TestAContainedGroupsListenerIsNoFailure(t *testing.T) {
	group := estate.Group{Name: "G", Primary: "A", Contained: true, Replicas: []estate.Replica{{Name: "A"}}}
	inLab(t, "listener", estate.Server{Name: "A", Groups: []estate.Group{group}, ThroughListener: "G"}, func(l *lab) {
		report := l.run()
		l.expectNoFailure(report)
		l.expect(report, "setup", NotTried, "connect to the instance")
	})
}

func TestAMissingPermissionIsNoFailure(t *testing.T) {
	for _, c := range []struct{ edition, denied, check, why string }{
		{estate.Enterprise, "CREATE DATABASE", "setup", "lacks a permission"},
		{estate.Enterprise, "VIEW SERVER STATE", "abort", "lacks VIEW SERVER STATE"},
		{estate.Enterprise, "ALTER ANY CONNECTION", "session-mark", "lacks ALTER ANY CONNECTION"},
		{estate.Enterprise, "VIEW ANY DATABASE", "backup", "not a sysadmin"},
		{estate.Enterprise, "VIEW DATABASE STATE", "update-stats", "lacks a permission"},
		{estate.AzureDatabase, "VIEW DATABASE STATE", "abort", "lacks VIEW DATABASE STATE"},
	} {
		inLab(t, c.edition+" "+c.denied, estate.Server{Edition: c.edition, Denied: []string{c.denied}}, func(l *lab) {
			report := l.run()
			l.expectNoFailure(report)
			l.expect(report, c.check, NotTried, c.why)
			l.expectClean()
		})
	}
}

func TestAUserWithoutMasterIsNoFailure(t *testing.T) {
	inLab(t, "Azure", estate.Server{Edition: estate.AzureDatabase}, func(l *lab) {
		l.server.ChangeDatabase("master", func(d *estate.Database) { d.Access = estate.NoAccess })
		l.expect(l.run(), "setup", NotTried, "may not enter master")
	})
}

func TestAFileThatStaysFailsTheCleanUp(t *testing.T) {
	inLab(t, "until it can be deleted", estate.Server{}, func(l *lab) {
		l.server.AddFault(estate.Fault{Match: "xp_delete_file", NoEffect: true})
		l.expect(l.run("backup"), "clean-up", Failed, "could not be deleted")
		l.server.ClearFaults()
		l.expectNoFailure(l.run("logins"))
		l.expectClean()
	})
}

func TestEveryWaitEnds(t *testing.T) {
	deaf := estate.Fault{Match: "UPDATE STATISTICS", Deaf: true}
	inLab(t, "a statement that must be killed", estate.Server{}, func(l *lab) {
		l.server.AddFault(deaf)
		report := l.run("update-stats", "sql")
		l.expect(report, "update-stats", Failed, "took more than 1m30s")
		l.expect(report, "sql", Held, "")
		l.expectClean()
	})
	inLab(t, "one that may not be killed", estate.Server{Denied: []string{"ALTER ANY CONNECTION"}}, func(l *lab) {
		l.server.AddFault(deaf)
		l.expect(l.run("update-stats"), "clean-up", Failed, "error 3702")
		l.server.GoAway() // which lets the run end
		time.Sleep(time.Hour)
	})
}

// The page and the list of probes must not drift apart.
func TestEachRowOfTheUnconfirmedPageHasAProbeOrAReason(t *testing.T) {
	page, err := os.ReadFile("../../docs/unconfirmed.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows, bold []string
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if !strings.HasPrefix(line, "| ") || cells[1] == " name " || strings.TrimSpace(cells[2]) == "" { // no row, the header or a heading
			continue
		}
		name := strings.Trim(cells[1], " `")
		rows = append(rows, name)
		if strings.Contains(cells[len(cells)-2], "**") {
			bold = append(bold, name)
		}
	}
	if listed := Names()[len(scenarios):]; !slices.Equal(rows, listed) {
		t.Errorf("the page has %q\nand checks.go has %q", rows, listed)
	}
	if names := slices.Sorted(slices.Values(Names())); len(slices.Compact(names)) != len(Names()) {
		t.Error("a name is given twice")
	}
	for _, name := range bold {
		if !slices.Contains(estate.Breakable(), name) && !slices.Contains(strings.Fields(anywhere), name) {
			t.Errorf("the row %s is bold and has a probe, but the simulator cannot break it", name)
		}
	}
}
