package backup

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// backupOperator is what a login lacks that is only in db_backupoperator.
var backupOperator = []string{"CREATE DATABASE", "VIEW ANY DEFINITION", "VIEW SERVER STATE", "ALTER ANY CONNECTION"}

// crash runs a job's backup for so long at most, and loses its result.
func (l *lab) crash(name, options string, after time.Duration) {
	task := l.use(name, options)
	in, work := l.planned(task)
	l.crashIn(task, in, work.Steps[0], after)
}

// follow carries out what an attempt has sent.
func (l *lab) follow(task *Task, a tasktest.Attempt) tasktest.Report {
	return l.CarryOut(task, a.Input, tasks.Plan{Work: append([]tasks.Work{{Steps: a.Next}}, a.More...)})
}

func (l *lab) expectRestoresFromRecord() {
	l.t.Helper()
	script, err := l.fromRecord(restore.Request{Database: "Shop", As: "Copy"})
	l.must(err)
	if commits, err := l.restored(script); err != nil || commits != l.server.Commits("Shop") {
		l.t.Errorf("restored %d of %d transactions: %v", commits, l.server.Commits("Shop"), err)
	}
}

// troubles are what can be wrong with msdb. Each returns its cure.
var troubles = map[string]func(*lab) (cure func()){
	"purged":  func(l *lab) func() { return l.lockHistory(simulator.Exclusive) },
	"rebuilt": func(l *lab) func() { return l.lockHistory(simulator.SchemaChange) },
	"full": func(l *lab) func() {
		l.server.AddFault(estate.Fault{Match: "BACKUP LOG", Error: 9002, InMsdb: true})
		return l.server.ClearFaults
	},
	"offline": func(l *lab) func() {
		l.server.ChangeDatabase("msdb", func(db *estate.Database) { db.State = estate.Offline })
		return func() { l.server.ChangeDatabase("msdb", func(db *estate.Database) { db.State = estate.Online }) }
	},
}

func (l *lab) lockHistory(mode simulator.LockMode) (unlock func()) {
	other := l.server.Connect("purge", "msdb")
	<-other.LockBackupHistory(mode)
	return other.Close
}

func TestLogBackupIsTakenWhateverAilsMsdb(t *testing.T) {
	for name, trouble := range troubles {
		for _, denied := range [][]string{nil, backupOperator} {
			inLab(t, shop(), func(l *lab) {
				l.run("full", "")
				task := l.use("log", "type: log, folder: ''")
				in, work := l.planned(task)
				l.deny(denied...)
				cure, began := trouble(l), time.Now()
				a := l.Step(l.t.Context(), task, in, work, work.Steps[0])
				if a.Err != nil || time.Since(began) > 10*time.Second {
					t.Fatalf("%s, denied %q: %v after %v", name, denied, a.Err, time.Since(began))
				}
				l.must(l.follow(task, a).Err)
				cure()
				l.run("log")
				l.expectFiles(".trn", 2)
				l.expectRecords(l.kept(), 3)
				l.expectRecords(l.attempts(), 0)
				l.deny()
				l.expectRestores("Shop")
			})
		}
	}
}

func TestBackupKeepsItsHistoryRowInADeadlock(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.server.DeadlockBackupHistory(true)
		for _, kind := range []string{"full", "diff", "log"} {
			if r := l.run(kind, "type: "+kind); r.Warnings != nil {
				t.Errorf("%s: %q", kind, r.Warnings)
			}
		}
		l.expectRestores("Shop")
	})
}

func TestHeaderGivesTheRecordThatMsdbWould(t *testing.T) {
	for _, version := range []int{2016, 2025} {
		e := shop()
		e.Server = estate.Server{Version: version, UTCOffsetMinutes: 330, Certificates: []string{"c"}}
		e.Databases[0].EncryptedBy = "c"
		inLab(t, e, func(l *lab) {
			for _, options := range []string{"files: 2, certificate: c", "copy_only: true", "type: diff", "type: log"} {
				task := l.use("job", options)
				in, work := l.planned(task)
				l.crashIn(task, in, work.Steps[0], time.Hour)
				a := l.attempts()[0]
				s, err := in.Pool.Get(l.t.Context(), "")
				l.must(err)
				r := task.runner(tasks.Execution{Input: in, Session: s})
				listed, err := r.readSince(l.t.Context(), recovery.Attempt{Record: a})
				l.must(err)
				want := listed[len(listed)-1].Backup
				got, err := r.examine(l.t.Context(), &recovery.Attempt{Record: a, Outcome: recovery.Succeeded})
				l.must(err)
				s.Release()
				got.Copies = want.Copies
				if string(tasks.Encode(got)) != string(tasks.Encode(want)) {
					t.Errorf("%s:\n got %s\nwant %s", options, tasks.Encode(got), tasks.Encode(want))
				}
				l.run("job")
			}
		})
	}
}

func TestFinishedBackupThatMsdbLacksIsNeverRemoved(t *testing.T) {
	for _, options := range []string{"type: full", "copy_only: true", "type: diff", "type: log", "type: log, copy_only: true"} {
		// The second is how an earlier release noted error 3013 where it could not see the chain.
		for _, noted := range []recovery.Outcome{recovery.NoAnswer, recovery.Failed} {
			inLab(t, shop(), func(l *lab) {
				l.run("full", "")
				l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
				l.crash("job", options, time.Hour)
				left := l.attempts()[0]
				if noted != "" {
					left.Started = time.Time{}
					l.must(l.Base.Backups.Save(left.PutAttempt(recovery.Attempt{Record: left, Outcome: noted})))
				}
				l.run("job")
				l.says(l.files(""), left.Copies[0][0])
				if kept := l.kept(); len(kept) != 3 || slices.ContainsFunc(kept, func(r recovery.Record) bool { return r.ID == "" }) {
					t.Errorf("%s: on record: %+v", options, kept)
				}
				l.expectRestoresFromRecord()
			})
		}
	}
}

func TestPartialFileWithAHeaderIsRemovedAndNeverRecorded(t *testing.T) {
	for _, options := range []string{"type: full", "copy_only: true", "type: diff", "type: log", `files: 2, mirror: 'F:\m'`} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			before := len(l.files(""))
			l.crash("job", options, 5200*time.Microsecond)
			partial := l.attempts()[0]
			l.must(l.exec("RESTORE HEADERONLY FROM DISK = " + sqlserver.Literal(partial.Path())))
			l.run("job")
			l.expectFiles(partial.Tag, 0)
			l.expectFiles("", before+len(partial.AllPaths()))
			l.expectRecords(l.kept(), 2)
			l.expectRecords(l.attempts(), 0)
		})
	}
}

func TestFileStaysUntilTheServerRejectsIt(t *testing.T) {
	for name, c := range map[string]struct {
		fault    estate.Fault
		attempts int
	}{
		"cannot be opened": {estate.Fault{Match: "VERIFYONLY", Error: 3201}, 1},
		"denied":           {estate.Fault{Match: "VERIFYONLY", Error: 262}, 0},
		"read error":       {estate.Fault{Match: "VERIFYONLY", Error: 3203}, 0},
	} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
			l.crash("diff", "type: diff", time.Hour)
			l.server.AddFault(c.fault)
			l.run("diff")
			if files, left := l.files("_DIFF_"), l.attempts(); len(files) != 2 || len(left) != c.attempts {
				t.Errorf("%s: files %q, attempts %+v", name, files, left)
			}
		})
	}
}

func TestPartialBlobIsReportedOnce(t *testing.T) {
	e := shop()
	e.Server.Credentials = []string{container}
	inLab(t, e, func(l *lab) {
		l.run("full", "")
		l.crash("diff", "type: diff, url: '"+container+"'", time.Millisecond)
		l.server.RemoveFile(l.files(container)[0]) // blocks that were never committed are no blob
		l.says(l.run("diff").Warnings, "may have left")
		l.expectRecords(l.attempts(), 0)
		l.expectRecords(l.kept(), 2)
	})
}

func TestDamagedLogThatMovedTheChainStays(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
		l.crash("log", "type: log", time.Hour)
		l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3241})
		l.says(l.run("log").Warnings, "will not delete it")
		l.expectFiles(".trn", 2)
		l.expectRecords(l.unusable(), 1)
	})
}

func TestWhatACrashLeftDoesNotDelayALogBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		task := l.use("log", "type: log")
		in, work := l.planned(task)
		l.crashIn(task, in, work.Steps[0], time.Millisecond)
		l.server.AddFault(estate.Fault{Match: "xp_delete_file", Hang: true})
		in, work = l.planned(task)
		began := time.Now()
		a := l.Step(l.t.Context(), task, in, work, work.Steps[0])
		if a.Err != nil || time.Since(began) > time.Second || len(a.More) != 1 || a.More[0].Queue != tasks.LogVerification {
			t.Errorf("after %v: %v, and then %+v", time.Since(began), a.Err, a.More)
		}
	})
}

func TestLogBackupBesideAPredecessorThatStillRuns(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		task := l.use("log", "type: log")
		in, work := l.planned(task)
		l.server.AddFault(estate.Fault{Match: "BACKUP LOG", Hang: true, RollbackSeconds: 60, Times: 1})
		l.crashIn(task, in, work.Steps[0], time.Second)
		in, work = l.planned(task)
		if err := l.Step(l.t.Context(), task, in, work, work.Steps[0]).Err; sqlserver.Classify(err) != sqlserver.Away {
			t.Errorf("it would not come again: %v", err)
		}
		l.expectFiles(".trn", 1)
		l.expectRecords(l.attempts(), 1)
		l.run("log")
		l.expectRecords(l.attempts(), 0)
		l.expectFiles(".trn", 1)
		l.expectRestores("Shop")
	})
}

func TestOlderBackupThatIsSettledLateIsNotTheLatest(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.crash("log", "type: log", time.Hour)
		l.run("log")
		if latest := l.latest()[1]; latest.Copies[0][0] != l.files(".trn")[1] {
			t.Errorf("the latest is %+v", latest)
		}
	})
}

// deliver tries a step at most twice, with what follows it, and returns when the step itself was done.
func (l *lab) deliver(task *Task, in tasks.Input, step tasks.Step) time.Time {
	l.t.Helper()
	for range 2 {
		a := l.Step(context.Background(), task, in, tasks.Work{}, step)
		done := a.Err == nil
		if !done && !sqlserver.Passing(a.Err) {
			l.t.Fatalf("%s failed: %v", step.Kind, a.Err)
		}
		if done {
			ended := time.Now()
			for _, work := range a.More {
				l.deliver(task, in, work.Steps[0])
			}
			return ended
		}
	}
	l.t.Fatalf("%s needs a third delivery", step.Kind)
	return time.Time{}
}

func TestLostReplyAtAnyPointOfALogBackup(t *testing.T) {
	for _, c := range []struct {
		denied     []string
		msdbIsFull bool
	}{{nil, false}, {nil, true}, {backupOperator, false}} {
		e := shop()
		e.Server.Denied = c.denied
		var longest time.Duration
		for point, sent := int64(1), int64(1); point <= sent; point++ {
			inLab(t, e, func(l *lab) {
				l.run("full", "folder: ''")
				task := l.use("log", fmt.Sprintf("type: log, folder: '', verify: %t", c.denied == nil))
				if c.msdbIsFull {
					troubles["full"](l)
				}
				l.server.Commit("Shop")
				in, work := l.planned(task)
				first, began := l.wire.requests.Load(), time.Now()
				l.wire.lose.Store(first + point)
				longest = max(longest, l.deliver(task, in, work.Steps[0]).Sub(began))
				l.wire.lose.Store(0)
				sent = l.wire.requests.Load() - first

				var recorded []string
				for _, r := range l.kept()[1:] {
					recorded = append(recorded, r.AllPaths()...)
				}
				if files := l.files(".trn"); longest > 45*time.Second || len(recorded) != len(files) {
					l.t.Fatalf("%+v, reply %d: after %v, on record %q, of %q", c, point, longest, recorded, files)
				}
				l.deny()
				l.expectRestoresFromRecord()
			})
		}
	}
}

func TestOneReadErrorRemovesNoFile(t *testing.T) {
	for name, lose := range map[string]func(*lab){
		"finished, before another tool's": func(l *lab) {
			l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
			l.crash("full", "", time.Hour)
			l.must(l.exec("BACKUP DATABASE Shop TO DISK = N'NUL'"))
		},
		"partial": func(l *lab) { l.crash("full", "", time.Second) },
	} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			lose(l)
			tag := l.attempts()[0].Tag
			l.server.AddFault(estate.Fault{Match: tag + ".bak' WITH CHECKSUM", Error: 3203})
			l.run("diff", "type: diff")
			l.expectFiles(tag, 1)

			// Only the partial one is then rejected.
			l.server.ClearFaults()
			l.run("diff")
			if left := l.files(tag); (left == nil) != (name == "partial") {
				t.Errorf("%s: left %q", name, left)
			}
		})
	}
}

func TestABackupThatIsSettledLateIsNoYoungerForIt(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		began := time.Now()
		l.crash("full", "", time.Minute)
		time.Sleep(3 * day)
		l.run("diff", "type: diff")
		ages, err := l.agesFromRecord()
		l.must(err)
		if after := ages[0].Full.Sub(began); after < 0 || after > time.Minute {
			t.Errorf("it began at %v, and counts as taken at %v", began, ages[0].Full)
		}
	})
}
