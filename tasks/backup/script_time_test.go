package backup

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
)

// moment is a time, and the transactions that Shop held then.
type moment struct {
	at      time.Time
	commits int
}

// markMoment notes a time between two transactions.
func (l *lab) markMoment() moment {
	m := moment{commits: l.server.Commit("Shop")}
	time.Sleep(2 * time.Second)
	m.at = time.Now().UTC()
	time.Sleep(2 * time.Second)
	l.server.Commit("Shop")
	return m
}

// duringLogBackup runs a log job for about a minute, and calls meanwhile 20 seconds into it.
func (l *lab) duringLogBackup(task *Task, meanwhile func()) error {
	l.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogMB, db.LogUsedPercent = 18_000, 50 })
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() {
		time.Sleep(20 * time.Second)
		meanwhile()
	})
	return l.Run(task, "Shop").Err
}

func (l *lab) markDuringLogBackup() (m moment) {
	l.must(l.duringLogBackup(l.use("log"), func() { m = l.markMoment() }))
	return m
}

// expectMoment restores a copy to a moment, and returns the script.
func (l *lab) expectMoment(build func(restore.Request) (restore.Script, error), m moment) restore.Script {
	l.t.Helper()
	script, err := build(restore.Request{Database: "Shop", To: m.at, As: "Copy"})
	l.must(err)
	commits, err := l.restored(script)
	if err != nil || commits != m.commits || !script.Reaches.Equal(m.at) {
		l.t.Errorf("to %v: %d of %d transactions, %v\n%s", m.at, commits, m.commits, err, script.SQL)
	}
	return script
}

func (l *lab) expectGap(build func(restore.Request) (restore.Script, error), r restore.Request, texts ...string) {
	l.t.Helper()
	script, err := build(r)
	if !errors.As(err, new(*restore.GapError)) {
		l.t.Fatalf("no gap is named: %v\n%s", err, script.SQL)
	}
	l.says(err, texts...)
}

// editRecords changes each of maintd's records of Shop's backups.
func (l *lab) editRecords(edit func(*recovery.Record)) {
	l.t.Helper()
	for _, r := range l.kept() {
		edit(&r)
		l.must(l.Base.Backups.Save(r.Put(r)))
	}
}

func (l *lab) fromMsdbAlone(r restore.Request) (restore.Script, error) {
	return restore.FromServer(l.t.Context(), l.Base.Pool, nil, restore.Own{}, r)
}

func (l *lab) setOffset(minutes int) {
	l.server.Change(func(s *estate.Server) { s.UTCOffsetMinutes = minutes })
}

func TestScriptToATimeDuringALogBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.run("log", "type: log")
		began := moment{time.Now().Truncate(time.Second), l.server.Commits("Shop")}
		during := l.markDuringLogBackup()

		// While it is the last, only the tail of the log reaches that time.
		l.expectGap(l.fromRecord, restore.Request{Database: "Shop", To: during.at, As: "Copy"}, "latest time that can be restored is "+began.at.UTC().Format(time.RFC3339))
		l.expectMoment(l.fromRecord, began)
		latest, err := l.fromRecord(restore.Request{Database: "Shop", As: "Copy"})
		l.must(err)
		if commits, err := l.restored(latest); err != nil || commits != began.commits || !latest.Reaches.Equal(began.at) {
			t.Errorf("%d transactions, %v\n%s", commits, err, latest.SQL)
		}
		l.says(l.expectMoment(l.fromServer, during).SQL, "\nBACKUP LOG [Shop]")

		l.run("log")
		for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
			script := l.expectMoment(build, during)
			if logs := strings.Count(script.SQL, "RESTORE LOG"); logs != 3 || strings.Count(script.SQL, "STOPAT") != logs {
				t.Errorf("want three logs with STOPAT:\n%s", script.SQL)
			}
		}
	})
}

// Such a script goes on past the log backup that reaches the stop, and the server would refuse the next.
func TestScriptFromRecordsWithoutStarts(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		between := l.markMoment()
		l.run("log", "type: log")
		during := l.markDuringLogBackup()
		l.run("log")
		beforeLast := l.markMoment()
		l.run("log")
		l.editRecords(func(r *recovery.Record) { r.Started = time.Time{} })

		l.expectMoment(l.fromRecord, during)
		l.expectGap(l.fromRecord, restore.Request{Database: "Shop", To: beforeLast.at, As: "Copy"}, "the latest time that can be restored")
		l.expectRestores("Shop")
		script := l.expectMoment(l.fromRecord, between)

		l.server.DamageFile(script.Backups[1].Files[0])
		if l.exec(script.SQL) == nil || l.Input("Copy").Database.State != "restoring" {
			t.Errorf("the database was recovered short of the time:\n%s", script.SQL)
		}
	})
}

func TestScriptPicksAFullBackupByItsTimeAndClaimsItsStart(t *testing.T) {
	e := shop()
	e.Databases[0].Recovery = estate.Simple
	inLab(t, e, func(l *lab) {
		began := time.Now().Add(time.Minute)
		l.run("full", "")
		first, err := l.fromServer(restore.Request{Database: "Shop"})
		l.must(err)
		finished := first.Backups[0].Finished
		l.run("full")

		l.expectGap(l.fromServer, restore.Request{Database: "Shop", To: finished.Add(-time.Second), As: "Copy"}, finished.Format(time.RFC3339))
		script, err := l.fromServer(restore.Request{Database: "Shop", To: finished, As: "Copy"})
		l.must(err)
		l.says(script.Notes, "at some moment while it ran")
		if commits, err := l.restored(script); err != nil || commits != 1 || !script.Reaches.Equal(began.Truncate(time.Second)) {
			t.Errorf("%d transactions, %v\n%s", commits, err, script.SQL)
		}
	})
}

func TestScriptDoesNotStopInsideABulkLoggedBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		inside := l.markMoment()
		l.run("log", "type: log")
		l.editRecords(func(r *recovery.Record) { r.BulkLogged = r.Type == chain.Log })
		after := l.markMoment()
		l.run("log")

		l.expectGap(l.fromRecord, restore.Request{Database: "Shop", To: inside.at, As: "Copy"}, "bulk-logged")
		if script := l.expectMoment(l.fromRecord, after); strings.Count(script.SQL, "STOPAT") != 1 {
			t.Errorf("the bulk-logged backup has STOPAT:\n%s", script.SQL)
		}
		l.must(l.exec("ALTER DATABASE Shop SET RECOVERY BULK_LOGGED"))
		l.says(l.expectMoment(l.fromServer, l.markMoment()).Notes, "If the tail of the log holds bulk-logged")
	})
}

func TestScriptAcrossADaylightSavingChange(t *testing.T) {
	for _, offsets := range [][2]int{{120, 60}, {60, 120}} {
		e := shop()
		e.Server.UTCOffsetMinutes = offsets[0]
		inLab(t, e, func(l *lab) {
			l.run("full", "")
			var sure []moment
			live := func() {
				for range 4 {
					sure = append(sure, l.markMoment())
					time.Sleep(10 * time.Minute)
					l.run("log", "type: log")
				}
			}
			live()
			before := l.markMoment()
			l.setOffset(offsets[1])
			after := l.markMoment()
			l.run("log")
			live()

			for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
				for _, m := range sure {
					l.expectMoment(build, m)
				}
				for _, m := range []moment{before, after} {
					l.expectGap(build, restore.Request{Database: "Shop", To: m.at, As: "Copy"}, "clock changed its offset")
				}
			}
		})
	}
}

// New Zealand's summer time is beyond what backupset.time_zone can hold.
func TestScriptWhereMsdbLacksTheZone(t *testing.T) {
	e := shop()
	e.Server.UTCOffsetMinutes = 13 * 60
	inLab(t, e, func(l *lab) {
		l.run("full", "")
		summer := l.markMoment()
		l.run("log", "type: log")
		time.Sleep(day)
		l.expectMoment(l.fromMsdbAlone, summer)

		l.setOffset(12 * 60)
		l.expectGap(l.fromMsdbAlone, restore.Request{Database: "Shop", To: summer.at.Add(time.Hour), As: "Copy"}, "time zone", "is not known")

		// A record whose zone was a guess counts if maintd's clock agreed.
		l.editRecords(func(r *recovery.Record) { r.ZoneUnknown = true })
		l.expectMoment(l.fromServer, summer)
		l.expectMoment(l.fromRecord, summer)
		l.editRecords(func(r *recovery.Record) { r.Recorded = r.Recorded.Add(time.Hour) })
		l.expectGap(l.fromRecord, restore.Request{Database: "Shop", To: summer.at, As: "Copy"}, "is not known")
	})
}

func TestRetentionKeepsTimesDuringLogBackups(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		var moments []moment
		l.use("log", "type: log, keep: 36h")
		for range 4 {
			l.run("full", "keep: 36h")
			moments = append(moments, l.markDuringLogBackup())
			time.Sleep(12 * time.Hour)
			l.run("log")
			time.Sleep(12 * time.Hour)
		}
		l.run("full")
		l.expectFiles(".bak", 3)
		for _, m := range moments[2:] {
			l.expectMoment(l.fromServer, m)
			l.expectMoment(l.fromRecord, m)
		}
	})
}

func TestScriptGoesOnFromACopyOnlyFullBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.run("copy", "copy_only: true")
		m := l.markMoment()
		l.run("log", "type: log")
		l.says(l.expectMoment(l.fromServer, m).Backups[0].Files, "COPY_ONLY")
	})
}
