package dispatcher_test

import (
	"testing"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
)

const (
	fullBackups = "task: backup, databases: [Shop]"
	logBackups  = "task: backup, options: {type: log}"
)

func TestLogBackupStartsWhileEveryOtherReaderIsBusy(t *testing.T) {
	inWorld(t, shop(nil, 1000*second), func(w *world) {
		w.limits = "max_readers: 1, max_backups: 1"
		w.expect(w.start("full", fullBackups), history.Succeeded, history.Counts{Done: 1})
		full, stats := w.start("full", fullBackups), w.start("stats", fullScan)
		w.pass(time.Minute)
		if logs := w.expect(w.start("logs", logBackups), history.Succeeded, history.Counts{Done: 1}); logs.Elapsed() > time.Second {
			w.Errorf("the log backup took %v", logs.Elapsed())
		}
		w.expect(full, history.Succeeded, history.Counts{Done: 1})
		w.expect(stats, history.Succeeded, history.Counts{Done: 1})
	})
}

func TestLostBackupIsRetriedUnderANewName(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "BACKUP DATABASE", DropConnection: true, Times: 2}}, second), func(w *world) {
		w.expect(w.start("full", fullBackups), history.Succeeded, history.Counts{Done: 1})
		sent, files := w.started(""), w.server.Files()
		if len(sent) != 3 || sent[0].SQL == sent[2].SQL || len(files) != 1 || files[0].Backups != 1 {
			w.Errorf("sent %+v, and left %+v", sent, files)
		}
	})
}

func TestDatabaseThatGoesOfflineFailsTheBackupRun(t *testing.T) {
	e := shop(nil, 1000*second)
	e.Databases = append(e.Databases, estate.Database{Name: "Small"})
	inWorld(t, e, func(w *world) {
		w.limits = "max_backups: 1"
		run := w.start("full", "task: backup, databases: [user]")
		w.pass(time.Minute)
		w.server.ChangeDatabase("Shop", func(db *estate.Database) { db.State = estate.Offline })
		w.expect(run, history.RunFailed, history.Counts{Done: 1, Failed: 1})
		if files := w.server.Files(); len(files) != 1 {
			w.Errorf("left %+v", files)
		}
	})
}

func TestChainWithoutAKnownFullGetsALogAndAFullBackupInOneRun(t *testing.T) {
	inWorld(t, shop(nil, 100*second), func(w *world) {
		w.server.SnapshotBackup("Shop")
		w.server.PruneBackupHistory(time.Now().Add(time.Hour))
		if run := w.start("logs", logBackups).Wait(); run.Outcome != history.Succeeded || len(w.server.Files()) != 2 {
			w.Errorf("%+v left %+v", run, w.server.Files())
		}
	})
}

func TestABackupIsVerifiedAfterTheCloseThoughOthersWereLeft(t *testing.T) {
	e := shop(nil, 1000*second)
	e.Databases = append(e.Databases, estate.Database{Name: "Other", Tables: shop(nil, 900*second).Databases[0].Tables})
	inWorld(t, e, func(w *world) {
		w.limits = "max_backups: 1"
		run := w.start("full", "task: backup, databases: [user], time_limit: 1m, options: {verify: true, keep_chains: 1}")
		if w.pass(time.Hour); run.Progress().Run.Ended.IsZero() {
			w.Fatalf("it is stuck: %+v", w.conversations())
		}
		w.expect(run, history.Incomplete, history.Counts{Done: 1, Deferred: 1})
	})
}
