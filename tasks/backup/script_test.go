package backup

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

func TestScriptStopsAtTheTimeInAnyZone(t *testing.T) {
	e := shop()
	e.Server.UTCOffsetMinutes = 330
	inLab(t, e, func(l *lab) {
		l.run("full", "")
		var times []time.Time
		for _, kind := range []string{"log", "diff", "full", "log"} {
			l.server.Commit("Shop")
			times = append(times, time.Now().Add(time.Second).UTC())
			time.Sleep(time.Hour)
			l.run(kind, "type: "+kind)
		}
		for i, to := range times {
			for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
				script, err := build(restore.Request{Database: "Shop", To: to, As: "Copy"})
				l.must(err)
				if commits, err := l.restored(script); err != nil || commits != 2+2*i || strings.Contains(script.SQL, "REPLACE") {
					t.Errorf("to %v: %d transactions, %v\n%s", to, commits, err, script.SQL)
				}
			}
		}
	})
}

func TestScriptOverTheOriginalSavesTheTail(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.run("log", "type: log")
		l.server.Commit("Shop")
		time.Sleep(time.Minute)
		beforeMistake := time.Now()
		time.Sleep(time.Minute)
		l.server.Commit("Shop")
		time.Sleep(time.Minute)

		script, err := l.fromServer(restore.Request{Database: "Shop", To: beforeMistake, As: "Copy"})
		l.must(err)
		if commits, err := l.restored(script); err != nil || commits != 3 {
			t.Errorf("beside the original: %d transactions, %v", commits, err)
		}
		for _, c := range []struct {
			to   time.Time
			want int
		}{{time.Time{}, 4}, {beforeMistake, 3}} {
			script, err := l.fromServer(restore.Request{Database: "Shop", To: c.to})
			l.must(err)
			l.says(script.SQL, "\nBACKUP LOG [Shop]", "NORECOVERY", "MOVE")
			if l.must(l.exec(script.SQL)); l.server.Commits("Shop") != c.want {
				t.Errorf("%d transactions after\n%s", l.server.Commits("Shop"), script.SQL)
			}
			time.Sleep(time.Minute)
		}
		l.expectSteps(l.run("log"), "full log")
		l.expectRestores("Shop")
	})
}

func TestScriptAfterTheServerIsGone(t *testing.T) {
	e := shop()
	e.Server.Certificates, e.Databases[0].EncryptedBy = []string{"Backups", "TDE"}, "TDE"
	inLab(t, e, func(l *lab) {
		l.run("full", `directory: '\\nas\b', certificate: Backups`)
		l.run("log", `directory: '\\nas\b', type: log`)
		l.must(l.exec("DROP DATABASE Shop"))
		fromServer, err := l.fromServer(restore.Request{Database: "Shop"})
		l.must(err)
		l.says(fromServer.Keys, "certificate [Backups] with thumbprint 0x")
		l.server.PruneBackupHistory(time.Now())
		script, err := restore.FromRecord(l.Base.Backups, "", restore.Request{Database: "Shop"})
		l.must(err)
		l.says(script.SQL, "certificate [Backups]", "certificate [TDE]", "-- BACKUP LOG [Shop]")
		if commits, err := l.restored(script); err != nil || commits != 2 {
			t.Errorf("%d transactions, %v", commits, err)
		}
	})
}

func TestScriptNamesTheGapOrFindsAWayRound(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.run("log", `type: log, mirror: 'M:\'`)
		l.run("full")
		l.run("log")
		l.server.RemoveFile(l.files(".bak")[1])
		l.server.RemoveFile(l.files(".trn")[0])
		script, err := l.fromServer(restore.Request{Database: "Shop", As: "Copy"})
		l.must(err)
		if commits, err := l.restored(script); err != nil || commits != 4 {
			t.Errorf("%d transactions, %v", commits, err)
		}

		// A log that fails to restore must not be followed by recovery.
		l.server.DamageFile(l.files(`M:\`)[0])
		if l.exec(script.SQL) == nil || l.Input("Copy").Database.State != "restoring" {
			t.Error("the database was recovered short of its end")
		}
		_, err = l.fromServer(restore.Request{Database: "Shop", As: "Copy"})
		l.says(err, "exists already")

		l.must(l.exec("BACKUP LOG Shop TO DISK = N'NUL'"))
		l.run("log")
		_, err = l.fromServer(restore.Request{Database: "Shop"})
		l.says(err, "written to NUL", "the latest time that can be restored")
		_, err = l.fromRecord(restore.Request{Database: "Shop"})
		if l.says(err, "gap from LSN"); !errors.As(err, new(*restore.GapError)) {
			t.Errorf("%T is no GapError", err)
		}
	})
}

func TestAges(t *testing.T) {
	limits := tasks.MaxAge{Full: value.Duration(8 * day), Diff: value.Duration(2 * day), Log: value.Duration(2 * time.Hour)}
	e := shop()
	e.Server.UTCOffsetMinutes = -480
	e.Databases = append(e.Databases, estate.Database{Name: "Off", State: estate.Offline})
	inLab(t, e, func(l *lab) {
		overdue := func() (fromServer, fromRecord string) {
			describe := func(ages []health.Age, err error) (text string) {
				l.must(err)
				for _, age := range ages {
					if len(age.Overdue) > 0 {
						text += age.Database + ": " + strings.Join(age.Overdue, ", ") + ". "
					}
				}
				return text
			}
			l.Base.MaxAge = limits
			return describe(l.agesFromServer()), describe(l.agesFromRecord())
		}
		expect := func(want string) {
			t.Helper()
			if fromServer, fromRecord := overdue(); fromServer != want || fromRecord != want {
				t.Errorf("from the server %q, from the record %q; want %q", fromServer, fromRecord, want)
			}
		}
		never, _ := overdue()
		l.says(never, "Shop: no full backup", "master: no full backup")
		l.must(l.Run(l.use("full", "")).Err)
		l.run("log", "type: log")
		expect("")
		time.Sleep(3 * time.Hour)
		l.must(l.exec("BACKUP LOG Shop TO DISK = N'NUL'"))
		expect("Shop: the last log backup is 3h1m old, above 2h. ")
		l.must(l.exec("ALTER DATABASE Shop SET RECOVERY SIMPLE"))
		l.run("diff", "type: diff")
		expect("")

		limits.Check = value.Duration(time.Hour)
		l.must(l.exec("DBCC CHECKDB (Shop) WITH NO_INFOMSGS"))
		if late, _ := overdue(); strings.Contains(late, "Shop") || !strings.Contains(late, "msdb: no good integrity check") {
			t.Error(late)
		}
	})
}

func TestWhatDoctorIsTold(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		places, err := job(t, `mirror: 'M:\none'`).Places(l.t.Context(), l.Base.Pool)
		if l.must(err); len(places) != 2 || !*places[0].Exists || *places[1].Exists {
			t.Fatalf("%+v", places)
		}
		l.must(l.exec(`BACKUP LOG Shop TO DISK = N'E:\x.trn'; BACKUP DATABASE Shop TO DISK = N'E:\x.bak' WITH COPY_ONLY;
BACKUP DATABASE Shop TO DISK = N'D:\Backup\x.bak' WITH DIFFERENTIAL`))
		found, err := ForeignBackups(l.t.Context(), l.Base.Pool, "Shop", places)
		if l.must(err); len(found) != 2 || !found[0].InChain || found[0].InPlace || !found[1].InChain || !found[1].InPlace {
			t.Errorf("%+v", found)
		}
	})
}
