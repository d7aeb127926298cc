package selftest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestItCleansUpAfterAnInterrupt(t *testing.T) {
	for check, statement := range map[string]string{
		"reorganize": "REORGANIZE", "rebuild-resumed": "RESUMABLE = ON", "backup": "BACKUP LOG", "restore-to-time": "RESTORE LOG",
	} {
		inLab(t, check, estate.Server{}, func(l *lab) {
			l.server.AddFault(estate.Fault{Match: statement, Hang: true})
			ctx, interrupt := context.WithCancel(l.Context())
			wait := l.start(ctx, l.options(check, "backslash"))
			l.await(statement)
			interrupt()
			report := wait()
			l.expectNoFailure(report)
			l.expect(report, check, NotTried, "interrupted")
			l.expect(report, "backslash", NotTried, "interrupted")
			if !report.Interrupted {
				l.Error("the report does not say that it was interrupted")
			}
			l.expectClean()
		})
	}
}

// crashAt leaves a statement running, which only KILL ends.
func (l *lab) crashAt(check, statement string) {
	l.server.AddFault(estate.Fault{Match: statement, Deaf: true, Times: 1})
	options, line := l.options(check, "logins"), &cable{server: l.server}
	options.Dialer, options.BackupDirectory = line, `E:\Elsewhere` // of which the next start is not told
	wait := l.start(l.Context(), options)
	l.await(statement)
	synctest.Wait()
	line.cut()
	report := wait()
	l.expect(report, "logins", NotTried, "lost its server")
	l.expect(report, "clean-up", Failed, "")
	if len(l.scratchDatabases()) == 0 {
		l.Fatal("the crash left no database")
	}
}

func TestTheNextStartCleansUpAfterACrash(t *testing.T) {
	for name, c := range map[string]struct {
		server           estate.Server
		check, statement string
	}{
		"a restore":          {estate.Server{}, "restore-to-time", "RESTORE LOG"},
		"a backup on 2016":   {estate.Server{Version: 2016}, "backup", "BACKUP LOG"},
		"a rebuild on Azure": {estate.Server{Edition: estate.AzureDatabase}, "rebuild-online", " REBUILD"},
	} {
		inLab(t, name, c.server, func(l *lab) {
			l.crashAt(c.check, c.statement)
			report := l.run("logins")
			l.expectNoFailure(report)
			l.expect(report, "leftovers", Held, "after 1 earlier")
			l.expectClean()
		})
	}
	inLab(t, "whose databases were dropped by hand", estate.Server{}, func(l *lab) {
		l.crashAt("restore-to-time", "RESTORE LOG")
		for _, database := range l.scratchDatabases() {
			l.server.DropDatabase(database)
		}
		l.expectNoFailure(l.run("logins"))
		l.expectClean()
	})
}

func TestItLeavesWhatIsNotItsOwn(t *testing.T) {
	inLab(t, "similar names", estate.Server{}, func(l *lab) {
		genuine := id("0123abcd").name("work")
		similar := []string{
			"maintd_selftest_", "maintd_selftest_mine", "maintd_selftest_0123abcd_work_00000000", genuine + "_kept", genuine + "0",
			strings.Replace(genuine, "work", "mine", 1), id(`..\x`).name("work"),
		}
		for _, name := range append(similar, genuine) {
			l.exec("CREATE DATABASE [" + name + "]")
		}
		l.exec("BACKUP DATABASE maintd_selftest_mine TO DISK = 'mine.bak'")
		l.expectNoFailure(l.run("backup"))
		if left := l.scratchDatabases(); !slices.Equal(left, similar) || len(l.server.Files()) != 1 || l.count("msdb.dbo.backupset") != 1 {
			l.Errorf("left: %q, %v", left, l.server.Files())
		}
	})
	inLab(t, "a self-test that is running", estate.Server{}, func(l *lab) {
		options := l.options("restore-to-time", "abort")
		options.Say = func(string) {}
		wait := l.start(l.Context(), options)
		l.await("WAITFOR")
		second := l.run("abort")
		l.expect(second, "leftovers", Held, "after 0 earlier")
		l.expectNoFailure(second)
		l.expectNoFailure(wait())
		l.expectClean()
	})
	inLab(t, "someone else's session in a scratch database", estate.Server{}, func(l *lab) {
		wait := l.start(l.Context(), l.options("update-stats"))
		monitor := l.server.Connect("maintd", l.await("UPDATE STATISTICS [").Database)
		l.expect(wait(), "clean-up", Failed, "error 3702")
		if !monitor.Alive() {
			l.Error("it was killed")
		}
		monitor.Close()
		l.expectNoFailure(l.run("logins"))
		l.expectClean()
	})
}

func TestTheDirectoryGoesWhereTSQLCanRemoveIt(t *testing.T) {
	for version, detail := range map[int]string{2017: "only its backup directory is left", 2019: "nothing is left"} {
		inLab(t, detail, estate.Server{Version: version}, func(l *lab) {
			l.expect(l.run("file-procedures"), "clean-up", Held, detail)
			if told := strings.Contains(strings.Join(l.said, "\n"), "is left for you to remove"); told != (version == 2017) {
				l.Errorf("it said %q", l.said)
			}
		})
	}
}

func TestItWaitsWhileModelIsInUse(t *testing.T) {
	inLab(t, "1807", estate.Server{}, func(l *lab) {
		time.AfterFunc(5*time.Second, l.server.Connect("app", "model").Close)
		l.expect(l.run("logins"), "setup", Held, "")
	})
}

func TestSelfTestsCreateTheirDatabasesInTurn(t *testing.T) {
	inLab(t, "behind another", estate.Server{}, func(l *lab) {
		other := simtest.Open(l, l.server.DSN(), l.server)
		_, err := other.Exec("EXEC sp_getapplock N'maintd:selftest:create', 'Exclusive', 'Session'")
		l.must(err)
		wait := l.start(l.Context(), l.options("logins"))
		time.Sleep(time.Minute)
		if slices.ContainsFunc(l.server.Events(), func(e simulator.Event) bool { return strings.HasPrefix(e.SQL, "CREATE DATABASE") }) {
			l.Error("it did not wait")
		}
		other.Close()
		l.expect(wait(), "setup", Held, "")
	})
}
