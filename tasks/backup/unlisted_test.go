package backup

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// asFormat1 makes a record what state format 1 would hold.
func asFormat1(r *recovery.Record) { r.Started, r.Lag = time.Time{}, nil }

// runWithLockedHistory runs the log job while msdb is locked for longer than a log backup waits.
func (l *lab) runWithLockedHistory() {
	l.server.Commit("Shop")
	time.AfterFunc(8*time.Second, l.lockHistory(simulator.Exclusive))
	l.must(l.Run(l.use("log"), "Shop").Err)
	time.Sleep(time.Minute)
}

func TestLogBackupThatMsdbLacksLeavesNoGap(t *testing.T) {
	for _, denied := range [][]string{nil, backupOperator} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "keep_chains: 1")
			l.deny(denied...)
			l.run("log", "type: log, folder: ''")
			inside := l.markMoment()
			l.runWithLockedHistory()
			l.expectSteps(l.run("log"), "log")

			l.deny()
			l.says(l.expectMoment(l.fromServer, inside).Notes, "msdb lacks 1 of")
			l.expectMoment(l.fromRecord, inside)
			l.expectRestores("Shop")

			// Those restores have told msdb of it, which is no reason to keep it.
			l.run("log", "type: log, keep_chains: 1")
			l.run("full")
			l.expectFiles(".trn", 0)
		})
	}
}

func TestScriptAddsNoRecordsOfAnotherServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &simulator.Network{}
		l, other := newLab(t, shop(), network), newLab(t, shop(), network)
		other.shareState(l)
		l.run("full", `directory: '\\nas\own'`)
		other.run("full", `directory: '\\nas\other'`)
		l.must(l.exec("DROP DATABASE Shop"))
		script, err := l.fromServer(restore.Request{Database: "Shop"})
		l.must(err)
		l.says(script.Backups[0].Files, `nas\own`)
	})
}

func TestLogBackupOfUnknownLSNsBreaksTheChain(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full")
		b.run("log")
		b.deny("CREATE DATABASE")
		b.use("log", `type: log, directory: '\\nas\b', folder: ''`)
		b.runWithLockedHistory()
		b.deny()
		a.Base.RunStarted = b.server.Now()
		b.run("log")
		a.says(a.run("log").Warnings, "becomes a full one", "LSNs")
		a.Base.RunStarted = a.server.Now()
		a.expectSteps(a.run("log"), "log retention")
		a.expectRestores("Shop")
	})
}

func TestDamagedLogThatMsdbLacksBreaksTheChain(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
		l.crash("log", "type: log", time.Hour)
		l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3241})
		l.run("log")
		l.run("log")
		l.run("log")
		l.expectFiles(".bak", 2)
		l.expectRestores("Shop")
	})
}

func TestOwnBackupsOutliveARestoreOfMsdb(t *testing.T) {
	for _, format1 := range []bool{false, true} {
		inLab(t, shop(), func(l *lab) {
			l.use("full", "keep_chains: 2")
			l.use("log", "type: log, keep_chains: 2")
			l.days(2, "full", "log")
			savedAt := l.server.Now()
			lost := l.markMoment()
			l.days(3, "log")
			if format1 {
				l.editRecords(asFormat1)
			} else {
				l.run("full")
			}
			l.server.RewindBackupHistory(savedAt)
			l.days(2, "log")
			if format1 {
				l.expectMoment(l.fromServer, lost)
			}
			later := l.markMoment()
			l.run("log")
			if r := l.run("full"); r.Warnings != nil {
				t.Error(r.Warnings)
			}
			l.expectMoment(l.fromServer, later)
			l.expectMoment(l.fromRecord, later)
			l.days(3, "full")
			l.expectFiles("", 2)
		})
	}
}
