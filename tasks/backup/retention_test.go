package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/statetest"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
)

// days runs each of the jobs once a day.
func (l *lab) days(count int, jobs ...string) {
	l.t.Helper()
	for range count {
		time.Sleep(day)
		for _, name := range jobs {
			l.run(name)
		}
	}
}

func TestRetentionAcrossJobs(t *testing.T) {
	for _, c := range []struct {
		full, log   string
		fulls, logs int
	}{
		{"", "", 10, 10},
		{"keep: 3d", "keep: 3d", 4, 4},
		{"keep: 3d", "keep: 5d", 6, 6},
		{"keep_chains: 5", "keep: 1d", 5, 5},
		{"", "keep: 3d", 10, 4},
		{"keep: 3d", "", 10, 10},
		{"keep: 3d, copy_only: true", "keep: 3d", 4, 4},
	} {
		inLab(t, shop(), func(l *lab) {
			l.must(l.exec(`BACKUP DATABASE Shop TO DISK = N'D:\Backup\other.old'`))
			l.use("full", c.full)
			l.use("log", strings.TrimSuffix("type: log, "+c.log, ", "))
			l.days(10, "full", "log")
			if fulls, logs := len(l.files(".bak")), len(l.files(".trn")); fulls != c.fulls || logs != c.logs {
				t.Errorf("%+v: %d full and %d log backups", c, fulls, logs)
			}
			l.expectFiles("other.old", 1)
			l.expectRecords(l.kept(), c.fulls+c.logs)
			l.expectRestores("Shop")
		})
	}
}

func TestJobsOutsideTheConfigKeepTheirTerms(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("archive", `copy_only: true, keep: 365d, directory: 'A:\'`)
		l.run("once", `directory: 'O:\'`)
		l.run("longer", `keep: 6d, directory: 'L:\'`)
		clear(l.jobs)
		l.use("full", "keep: 1d")
		l.days(5, "full")
		l.expectFiles(`D:\`, 5)
		l.days(5, "full")
		l.expectFiles(`D:\`, 2)
		l.expectFiles(`L:\`, 0)
		l.expectFiles(`A:\`, 1)
		l.expectFiles(`O:\`, 1)

		// Nor does a copy count as a chain of the job that it knows nothing of.
		l.run("full", "keep_chains: 2")
		clear(l.jobs)
		l.use("copy", `copy_only: true, keep_chains: 1, directory: 'C:\'`)
		l.days(3, "copy")
		l.expectFiles(`D:\`, 2)
	})
}

func TestPlanListsWhatThenGoes(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.use("full", "")
		l.days(3, "full")
		before := l.files("")
		task := l.use("full", "keep_chains: 2, verify: true")
		l.Base.Preview = true
		in, work := l.planned(task)
		l.Base.Preview = false
		var shown []string
		for _, step := range work.Steps {
			shown = append(shown, task.Statement(in, step, tasks.Grant{}))
		}
		l.says(shown, "BACKUP DATABASE [Shop]", "RESTORE VERIFYONLY", "would delete "+before[0], "would delete "+before[1])
		l.expectFiles("", 3)
		l.says(l.run("full").Attempts[2].Output, "deleted "+before[0], "deleted "+before[1])
		l.expectFiles("", 2)
		l.must(l.exec(strings.Join(shown, ";\n")))
	})
}

func TestNothingIsDeletedDuringWeeksOfFailures(t *testing.T) {
	for _, failing := range []string{"TO DISK", "BACKUP DATABASE"} {
		inLab(t, shop(), func(l *lab) {
			l.use("full", "keep: 3d")
			l.use("log", "type: log, keep: 3d")
			l.days(3, "full", "log")
			before := l.files("")
			l.server.AddFault(estate.Fault{Match: failing, Error: 3202})
			for range 21 {
				time.Sleep(day)
				l.says(l.try("full").Err, "error 3202")
				l.try("log")
			}
			l.says(l.files(""), before...)
			l.server.ClearFaults()
			l.days(5, "full", "log")
			l.expectFiles(".bak", 4)
		})
	}
}

func TestOnlyASoundFullReplacesOlderOnes(t *testing.T) {
	for name, spoil := range map[string]func(*lab, string){
		"missing":  func(l *lab, path string) { l.server.RemoveFile(path) },
		"appended": func(l *lab, path string) { l.must(l.exec("BACKUP DATABASE msdb TO DISK = N'" + path + "'")) },
	} {
		inLab(t, shop(), func(l *lab) {
			l.use("full", "keep_chains: 2")
			l.days(2, "full")
			files := l.files("")
			spoil(l, files[1])
			l.run("full")
			if !slices.Contains(l.files(""), files[0]) {
				t.Errorf("%s: the older backup is gone", name)
			}
			if l.days(3, "full"); slices.Contains(l.files(""), files[1]) != (name == "appended") {
				t.Errorf("%s: left %q", name, l.files(""))
			}
		})
	}
}

func TestFailedVerifyHoldsRetentionAndEndsTheBase(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "verify: true, keep_chains: 1")
		l.run("log", "type: log, keep_chains: 1")
		l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3189, Times: 1})
		l.says(l.try("full").Err, "error 3189")
		l.says(l.run("log").Warnings, "last full backup failed")
		l.expectFiles(".bak", 2)
		script, err := l.fromRecord(restore.Request{Database: "Shop"})
		if l.must(err); script.Backups[0].Files[0] != l.files(".bak")[0] {
			t.Errorf("the script uses the damaged backup:\n%s", script.SQL)
		}
		l.expectSteps(l.run("diff", "type: diff, keep_chains: 1"), "full verify retention")
		l.expectFiles(".bak", 1)
	})
}

func TestCorruptionStopsRetention(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "keep_chains: 1")
		l.must(l.Base.Memory.Record(l.Input("Shop").Fact(tasks.Corruption, "", tasks.Encode("found"))))
		l.says(l.run("full").Warnings, "corruption")
		l.expectFiles("", 2)
		l.must(l.Base.Memory.Record(l.Input("Shop").Fact(tasks.Corruption, "", nil)))
		l.run("full")
		l.expectFiles("", 1)
	})
}

func TestFileThatCannotBeDeletedFailsTheRun(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", `keep_chains: 1, directory: 'E:\old'`)
		l.server.Change(func(s *estate.Server) { s.DeniedPaths = []string{`E:\`} })
		l.says(l.try("full", "keep_chains: 1").Err, `cannot delete E:\old`)
		l.server.Change(func(s *estate.Server) { s.DeniedPaths = nil })
		l.run("full")
		l.expectFiles("", 1)
	})
}

func TestRecordsFollowFilesThatOthersDelete(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.use("full", "")
		l.use("log", "type: log")
		l.days(6, "full", "log")
		for _, path := range slices.Concat(l.files(".bak")[:4], l.files(".trn")) {
			l.server.RemoveFile(path)
		}
		l.run("full")
		l.expectRecords(l.kept(), 3+1) // the log after the previous full stays on record
	})
}

func TestBackupThatFindsCorruptionHoldsRetentionUntilACheckPasses(t *testing.T) {
	for _, c := range []struct {
		job   string
		fault estate.Fault
	}{{"full", estate.Fault{Error: 3043}}, {"diff", estate.Fault{Error: 824}}, {"log", estate.Fault{Error: 824}}} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "keep_chains: 1")
			first := l.files("")
			c.fault.Times = 1
			l.server.AddFault(c.fault)
			l.says(l.try(c.job, "keep_chains: 1, type: "+c.job).Err, fmt.Sprint("error ", c.fault.Error))
			l.says(l.run("full", "keep_chains: 1, checksum: false").Warnings, "found corruption")
			l.says(l.files(""), first...)
			l.must(l.Run(configtest.Task(t, checkdb.Definition, "physical_only: true"), "Shop").Err)
			l.run("full")
			l.expectFiles(".bak", 1)
		})
	}
}

func TestExpiryDeletesInBatches(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "keep_chains: 1")
		l.use("log", "type: log, keep_chains: 1")
		for range 120 {
			l.run("log")
		}
		task := l.use("full")
		in, work := l.planned(task)
		taken := l.Step(l.t.Context(), task, in, work, work.Steps[0])
		l.wire.latency.Store(int64(100 * time.Millisecond))
		began := time.Now()
		l.must(l.follow(task, taken).Err)
		if took := time.Since(began); took > 4*time.Second {
			t.Errorf("it took %v", took)
		}
		l.expectFiles("", 1)
		l.expectRecords(l.kept(), 1)
	})
}

func TestFileThatABatchLeavesStaysOnRecord(t *testing.T) {
	e := shop()
	e.Server.Version = 2017
	inLab(t, e, func(l *lab) {
		l.run("full", "keep_chains: 1")
		l.use("log", "type: log, keep_chains: 1")
		l.days(3, "log")
		stubborn := l.files(".trn")[1]
		l.server.AddFile(stubborn) // without a header, xp_delete_file passes over it in silence
		l.says(l.try("full").Err, "cannot delete "+stubborn)
		l.expectFiles("", 2)
		l.expectRecords(l.kept(), 2)
	})
}

func TestLogBackupsReadNoRecordsUntilSomethingCanExpire(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		store := statetest.Open(l.t, l.t.TempDir())
		l.Base.Backups = recovery.NewCatalog(store)
		// A read of any record but the latest ones fails while its list of damaged files is no list.
		setDamaged := func(text string) {
			l.must(store.Write(func(tx *state.Tx) error {
				_, err := tx.Exec("UPDATE backups SET damaged = ? WHERE tag NOT IN (SELECT tag FROM latest_backups)", text)
				return err
			}))
		}
		l.use("log", "type: log, keep: 2h, verify: true")
		l.use("full", "keep: 2h")
		for _, name := range []string{"full", "log", "full", "log"} {
			l.run(name)
		}
		setDamaged("[")
		for range 5 {
			if r := l.run("log"); len(r.Warnings) > 0 {
				t.Errorf("records were read: %q", r.Warnings)
			}
		}
		if _, err := l.Base.Backups.Kept(shopAnywhere); err == nil {
			t.Error("a read of the records would not have shown")
		}
		setDamaged("")
		time.Sleep(107 * time.Minute)
		l.run("log")
		l.expectFiles(".bak", 1)

		// The log job's retention also follows a full backup by a job that has none.
		l.run("log", "type: log, keep_chains: 1")
		l.run("full", "")
		l.run("log")
		l.expectFiles(".trn", 1)
	})
}

func TestRetentionReadsOnlyItsPartOfMsdb(t *testing.T) {
	var received []int64
	for _, others := range []int{0, 100} {
		inLab(t, shop(), func(l *lab) {
			for i := range others {
				l.must(l.exec(fmt.Sprintf(`BACKUP DATABASE Shop TO DISK = N'E:\%d.bak'`, i)))
			}
			time.Sleep(30 * day)
			l.run("full", "keep_chains: 1")
			for range others {
				l.must(l.exec(`BACKUP DATABASE model TO DISK = N'E:\model.bak'`))
			}
			before := l.wire.received.Load()
			l.run("full")
			l.expectFiles(`D:\`, 1)
			received = append(received, l.wire.received.Load()-before)
		})
	}
	if received[1] > received[0]+1000 {
		t.Errorf("%d bytes were read, and %d with a small msdb", received[1], received[0])
	}
}

func TestAppendedFileStaysThoughMsdbHasForgottenIt(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "keep_chains: 1")
			l.run("log", "type: log, keep_chains: 1")
			shared := l.files(".trn")[0]
			l.must(l.exec("BACKUP DATABASE msdb TO DISK = N'" + shared + "'"))
			if pruned {
				l.server.PruneBackupHistory(l.server.Now().Add(time.Second))
			}
			l.days(2, "full")
			l.says(l.files(""), shared)
		})
	}
}

func TestLockedMsdbOnlyPutsRetentionOff(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "keep_chains: 1")
		unlock := troubles["purged"](l)
		l.says(l.run("full").Warnings, "locked the backup history")
		unlock()
		l.run("log", "type: log, keep_chains: 1")
		l.expectFiles(".bak", 1)
	})
}

func TestRecordsOfACloneAreNeitherDeletedNorReliedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, network := shop(), &simulator.Network{}
		e.Server.Name = "TWIN"
		l, clone := newLab(t, e, network), newLab(t, e, network)
		clone.shareState(l)
		l.run("full", `keep_chains: 2, directory: '\\nas\own'`)
		clone.run("full", `keep_chains: 9, directory: '\\nas\clone'`)
		l.editRecords(asFormat1)
		l.says(l.run("full").Warnings, "another server of that name")
		l.expectFiles(`nas\own`, 2)

		// What msdb has shown still counts once it is pruned.
		l.server.PruneBackupHistory(l.server.Now())
		l.days(3, "full")
		l.expectFiles(`nas\own`, 2)
		l.expectFiles(`nas\clone`, 1)
		for _, r := range l.kept() {
			if !r.Disowned {
				l.must(l.Base.Backups.Save(r.Forget(r.Tag)))
			}
		}
		if script, err := l.fromRecord(restore.Request{Database: "Shop"}); err == nil {
			t.Errorf("the script uses the clone's backup:\n%s", script.SQL)
		}
	})
}

func TestOwnBackupsThatMsdbLacksStillExpire(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "keep_chains: 3")
		l.server.PruneBackupHistory(l.server.Now())
		l.run("full")
		l.server.AddFault(estate.Fault{Error: 3009, Times: 1})
		l.days(4, "full")
		l.expectFiles("", 3)
	})
}

func TestTidyingIsNoPartOfTheBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		task := l.use("full", "")
		l.days(3, "full")
		l.server.RemoveFile(l.files("")[0])
		in, work := l.planned(task)
		taken := l.Step(l.t.Context(), task, in, work, work.Steps[0])
		l.expectRecords(l.kept(), 4)
		if len(taken.More) != 1 || taken.More[0].Queue != tasks.Expiry {
			t.Fatalf("then %+v", taken.More)
		}
		l.must(l.follow(task, taken).Err)
		l.expectRecords(l.kept(), 3)
	})
}

// inGroup gives two replicas of Shop, of which the first is the primary, in one job.
func inGroup(t *testing.T, test func(primary, secondary *lab)) {
	synctest.Test(t, func(t *testing.T) {
		network := &simulator.Network{}
		var labs []*lab
		for _, name := range []string{"A", "B"} {
			e := shop()
			e.Databases[0].Group = "AG"
			e.Server = estate.Server{Name: name, Groups: []estate.Group{{Name: "AG", Primary: "A", Replicas: []estate.Replica{{Name: "A"}, {Name: "B"}}}}}
			l := newLab(t, e, network)
			labs = append(labs, l)
			l.shareState(labs[0])
			l.use("full", `directory: '\\nas\b', keep_chains: 1`)
			l.use("log", `directory: '\\nas\b', keep_chains: 1, type: log`)
		}
		labs[0].Base.Peers, labs[1].Base.Peers = append(labs[0].Base.Peers, labs[1].Base.Pool), append(labs[1].Base.Peers, labs[0].Base.Pool)
		test(labs[0], labs[1])
	})
}

func TestPreferenceIsObeyedOnlyWhileTheSecondaryCan(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		b.says(b.try("log").Err, "no log chain")
		a.expectSteps(a.run("log"), "full retention")
		b.expectSteps(b.run("full"), "")
		a.Base.RunStarted = time.Now()
		b.expectSteps(b.run("log"), "log retention")
		a.expectFiles(`$AG\Shop\`, 2)
		a.expectRestores("Shop")
		a.says(a.run("log").Skipped(), "replica B has taken")

		peers := a.Base.Peers
		a.Base.Peers = nil
		a.expectSteps(a.run("log"), "log retention")
		a.Base.Peers, a.Base.RunStarted = peers, time.Now()
		a.expectSteps(a.run("log", "type: log, ignore_preference: true"), "log")
		b.server.Change(func(s *estate.Server) { s.Groups[0].Replicas[1].Disconnected = true })
		a.expectSteps(a.run("log", "type: log"), "log")
		b.says(b.run("log").Skips, "not synchronizing")
		b.server.GoAway()
		a.expectSteps(a.run("log"), "log")
	})
}

func TestGroupRetentionNeedsEveryReplica(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full")
		b.run("log")
		b.server.GoAway()
		a.says(a.run("full").Warnings, "replica B")
		a.expectFiles("", 3)
		b.server.ComeBack()
		a.run("full")
		b.run("log")
		a.expectFiles("", 2)

		// The former primary takes no more full backups, yet its files expire.
		full := a.use("full")
		in, work := a.planned(full)
		a.server.FailOver("AG", "B")
		b.server.FailOver("AG", "B")
		a.says(a.Step(a.t.Context(), full, in, work, work.Steps[0]).Err, "stopped being the primary")
		b.run("full")
		a.run("full")
		a.expectFiles("", 1)
	})
}

func TestVerifyFailsForAMissingFileUnlessRetentionDeletedIt(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		slow := l.use("slow", "verify: true, keep_chains: 1")
		for _, byRetention := range []bool{true, false} {
			in, work := l.planned(l.use("slow"))
			verify := l.Step(l.t.Context(), slow, in, work, work.Steps[0]).Next[0]
			if byRetention {
				l.run("other", "keep_chains: 1")
			} else {
				l.server.RemoveFile(verify.Target)
			}
			if a := l.Step(l.t.Context(), slow, in, work, verify); (a.Err == nil) != byRetention || (a.Skipped != "") != byRetention {
				l.t.Errorf("by retention %v: %v, skipped %q", byRetention, a.Err, a.Skipped)
			}
		}
	})
}
