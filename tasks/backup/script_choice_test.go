package backup

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/tasks"
)

// failVerification runs the full job with a verification that fails, and damages that backup's file.
func (l *lab) failVerification() (file string) {
	l.t.Helper()
	l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3189, Times: 1})
	l.says(l.try("full", `directory: '\\nas\b', verify: true`).Err, "error 3189")
	files := l.files(".bak")
	file = files[len(files)-1]
	l.server.DamageFile(file)
	return file
}

func TestScriptFromMsdbPassesOverAFailedVerification(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", `directory: '\\nas\b'`)
		bad := l.failVerification()
		l.run("log", "type: log")
		l.expectRestores("Shop")

		expectWithout := func(database string) {
			t.Helper()
			script, err := l.fromServer(restore.Request{Database: database, As: "Copy"})
			l.must(err)
			if commits, err := l.restored(script); err != nil || commits != 3 {
				t.Errorf("%s: %d transactions, %v", database, commits, err)
			}
		}
		expectWithout("SHOP")
		l.editRecords(func(r *recovery.Record) { r.ID = "" })
		expectWithout("Shop")

		script, err := restore.FromServer(l.t.Context(), l.Base.Pool, nil, restore.Own{Unread: errors.New("it is locked")}, restore.Request{Database: "Shop"})
		l.must(err)
		l.says(script.SQL, bad, "a backup that failed verification may be used: it is locked")
	})
}

func TestScriptKnowsAnotherReplicasFailedVerification(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full", `directory: '\\nas\b'`)
		a.failVerification()
		b.run("log", `directory: '\\nas\b', type: log`)
		b.expectRestores("Shop")
	})
}

// restoreOver takes Shop back to a time, or to the latest.
func (l *lab) restoreOver(to time.Time) {
	l.t.Helper()
	script, err := l.fromServer(restore.Request{Database: "Shop", To: to})
	l.must(err)
	l.must(l.exec(script.SQL))
	time.Sleep(time.Minute)
}

// expectPresent checks that a copy from msdb holds what Shop does.
func (l *lab) expectPresent() {
	l.t.Helper()
	script, err := l.fromServer(restore.Request{Database: "Shop", As: "Copy"})
	l.must(err)
	if commits, err := l.restored(script); err != nil || commits != l.server.Commits("Shop") {
		l.t.Errorf("%d of %d transactions, %v\n%s", commits, l.server.Commits("Shop"), err, script.SQL)
	}
}

func TestScriptFollowsTheCurrentTimeline(t *testing.T) {
	copyOfLatest := restore.Request{Database: "Shop", As: "Copy"}
	t.Run("after a restore into a log backup", func(t *testing.T) {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			back := l.markMoment()
			l.run("log", "type: log")
			l.run("full")
			undone := l.markMoment()
			l.run("log")
			l.restoreOver(back.at)
			l.expectPresent()
			l.expectMoment(l.fromServer, l.markMoment())
			l.restoreOver(time.Time{})
			l.expectPresent()

			l.expectMoment(l.fromServer, undone)
			l.run("log")
			l.expectRestores("Shop")
		})
	})
	t.Run("after a restore to the end of a log backup", func(t *testing.T) {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			l.run("log", "type: log")
			script, err := l.fromRecord(restore.Request{Database: "Shop"})
			l.must(err)
			l.run("full")
			l.run("log")
			l.must(l.exec(`BACKUP LOG Shop TO DISK = N'D:\tail.trn' WITH NORECOVERY;` + script.SQL))
			l.server.Commit("Shop")
			l.expectPresent()
		})
	})
	t.Run("in simple recovery", func(t *testing.T) {
		e := shop()
		e.Databases[0].Recovery = estate.Simple
		inLab(t, e, func(l *lab) {
			l.run("full", "")
			first, err := l.fromServer(copyOfLatest)
			l.must(err)
			l.run("full")
			l.restoreOver(first.Backups[0].Finished)
			l.expectPresent()
		})
	})
	t.Run("after it was created anew", func(t *testing.T) {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			m := l.markMoment()
			l.run("log", "type: log")
			l.must(l.exec("DROP DATABASE Shop; CREATE DATABASE Shop"))
			l.expectGap(l.fromServer, copyOfLatest, "created anew", "the latest time that can be restored")
			l.expectMoment(l.fromServer, m)
		})
	})
	t.Run("after a script that failed halfway", func(t *testing.T) {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			l.run("log", "type: log")
			script, err := l.fromServer(restore.Request{Database: "Shop"})
			l.must(err)
			l.must(l.exec(script.SQL[:strings.Index(script.SQL, "RESTORE LOG")]))
			l.restoreOver(time.Time{})
			if got := l.server.Commits("Shop"); got != 2 {
				t.Errorf("%d transactions", got)
			}
		})
	})
}

func TestScriptReachesBackupsAtAURL(t *testing.T) {
	for _, c := range []struct{ options, clause, advice string }{
		{`url: 'https://a.example/c', credential: key`, "CREDENTIAL = N'key'", "CREDENTIAL"},
		{`url: 's3://s3.example/bucket', s3_region: eu-west-1`, `_OPTIONS = N'{"s3":{"region":"eu-west-1"}}'`, "region"},
	} {
		e := shop()
		e.Server.Credentials = []string{"key", "s3://s3.example/bucket"}
		inLab(t, e, func(l *lab) {
			l.run("full", c.options)
			l.run("log", c.options+", type: log")
			inTail := l.markMoment()
			neighbour := job(t, `url: ['https://a.example/c2', 'https://a.example/c3']`)
			for _, own := range []restore.Own{{Catalog: l.Base.Backups}, {Destinations: Destinations([]tasks.Task{neighbour, nil, l.jobs["full"]})}} {
				// The tail of the log goes to the same place, and is read from there.
				script, err := restore.FromServer(l.t.Context(), l.Base.Pool, nil, own, restore.Request{Database: "Shop", To: inTail.at, As: "Copy"})
				l.must(err)
				commits, err := l.restored(script)
				if err != nil || commits != 3 || strings.Count(script.SQL, c.clause) != 1+len(script.Backups) || len(script.Notes) > 0 {
					t.Errorf("%d transactions, %v\n%s", commits, err, script.SQL)
				}
			}
			script, err := restore.FromServer(l.t.Context(), l.Base.Pool, nil, restore.Own{Destinations: Destinations([]tasks.Task{neighbour})}, restore.Request{Database: "Shop"})
			l.must(err)
			l.says(script.Notes, "No record or job tells how to reach", c.advice)
		})
	}
}

func TestScriptForMasterIsOneStatement(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.must(l.Run(l.use("full", ""), "master").Err)
		for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
			script, err := build(restore.Request{Database: "master"})
			l.must(err)
			recoversAtOnce := strings.Count(script.SQL, "RESTORE ") == 1 && strings.HasSuffix(script.SQL, " RECOVERY;\n")
			if !recoversAtOnce || strings.Contains(script.SQL, "BACKUP") {
				t.Error(script.SQL)
			}
			script, err = build(restore.Request{Database: "master", As: "Copy"})
			l.must(err)
			_, err = l.restored(script)
			l.must(err)
		}
	})
}

func TestScriptPassesOverManyMissingFullBackups(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		for range 5 {
			l.run("full", "")
			l.run("log", "type: log")
		}
		for _, file := range l.files(".bak")[1:] {
			l.server.RemoveFile(file)
		}
		l.expectPresent()

		// The time that an error offers is one whose files are there.
		for _, file := range l.files(".trn")[2:] {
			l.server.RemoveFile(file)
		}
		_, err := l.fromServer(restore.Request{Database: "Shop", As: "Copy"})
		_, offered, _ := strings.Cut(err.Error(), "the latest time that can be restored is ")
		to, err := time.Parse(time.RFC3339, offered)
		l.must(err)
		l.expectMoment(l.fromServer, moment{to, 4})
	})
}
