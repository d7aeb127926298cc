package backup

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

func (l *lab) runWithBadVerification(job string) {
	l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3203, Times: 1})
	l.says(l.try(job).Err, "3203")
}

func (l *lab) logJobTakesFull() bool {
	return slices.ContainsFunc(l.run("log").Attempts, func(a tasktest.Attempt) bool { return a.Step.Kind == "backup-full" && a.Skipped == "" })
}

func TestALogJobTakesAFullBackupOnlyIfNoGoodOneIsLeft(t *testing.T) {
	for _, earlier := range []bool{false, true} {
		inLab(t, shop(), func(l *lab) {
			l.use("full", "verify: true")
			l.use("log", "type: log")
			if earlier {
				l.run("full")
			}
			l.runWithBadVerification("full")
			if l.logJobTakesFull() == earlier {
				t.Errorf("with an earlier full backup %v, it took one too %v", earlier, earlier)
			}
		})
	}
}

func TestALogJobMendsAChainThatABadLogBackupBreaks(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.use("log", "type: log, verify: true")
		l.runWithBadVerification("log")
		if took := []bool{l.logJobTakesFull(), l.logJobTakesFull(), l.logJobTakesFull()}; !slices.Equal(took, []bool{false, true, false}) {
			t.Errorf("took a full backup: %v", took)
		}
		l.expectRestores("Shop")
	})
}

func TestABackupThatFailedVerificationHasNoAge(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.use("full", "verify: true")
		l.runWithBadVerification("full")
		l.runWithBadVerification("full")
		l.Base.MaxAge = tasks.MaxAge{Full: value.Duration(day)}
		for _, released := range []bool{false, true} {
			if released { // state format 1 had no list of them
				l.throughFormat1(nil)
			}
			ages, err := l.agesFromServer()
			l.must(err)
			l.says(ages[slices.IndexFunc(ages, func(a health.Age) bool { return a.Database == "Shop" })].Overdue, "no full backup")
		}
	})
}

func TestFullBackupsThatKeepFailingAreTakenEverMoreRarely(t *testing.T) {
	for name, trouble := range map[string]func(*lab){
		"verification": func(l *lab) { l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3203}) },
		"no LSNs": func(l *lab) {
			l.server.AddFault(estate.Fault{Match: "BACKUP DATABASE", Error: 9002, InMsdb: true})
			l.deny("CREATE DATABASE")
		},
	} {
		inLab(t, shop(), func(l *lab) {
			trouble(l)
			l.try("full", "verify: true, folder: ''")
			l.use("log", "type: log, folder: ''")
			for range 12 {
				if l.try("log").Err == nil {
					t.Errorf("%s: the run is green without a full backup", name)
				}
				time.Sleep(20 * time.Minute)
			}
			l.expectFiles(".bak", 3)
			l.expectFiles(".trn", 12)

			l.server.ClearFaults()
			l.deny()
			time.Sleep(4 * time.Hour)
			l.expectSteps(l.run("log"), "full verify log")
			if status, err := l.Base.Backups.Status(shopAnywhere); err != nil || status.BadFulls.Count > 0 {
				t.Errorf("bad full backups are still counted: %+v, %v", status, err)
			}
		})
	}
}

// leaveUnverified takes a damaged full backup whose verification gives no verdict.
func (l *lab) leaveUnverified() (file string) {
	l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3204, Times: 1})
	l.try("full", "verify: true")
	files := l.files(".bak")
	l.server.DamageFile(files[len(files)-1])
	return files[len(files)-1]
}

func TestUnverifiedBaseIsVerifiedBeforeADifferentialBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.leaveUnverified()
		r := l.try("diff", "type: diff")
		l.expectSteps(r, "verify full verify")
		l.says(r.Err, "error 3189")
		l.expectSteps(l.run("diff"), "diff")
		l.expectRestores("Shop")
	})
}

func TestLogJobVerifiesAFullBackupThatNoRunIsVerifying(t *testing.T) {
	for _, format1 := range []bool{false, true} {
		inLab(t, shop(), func(l *lab) {
			l.leaveUnverified()
			l.use("log", "type: log")
			if format1 {
				l.editRecords(asFormat1)
			} else {
				l.expectSteps(l.run("log"), "log")
				time.Sleep(day)
			}
			l.says(l.try("log").Err, "error 3189")
			l.expectSteps(l.run("log"), "full verify log")
		})
	}
}

func TestVerificationThatIsDeniedFailsNoOtherJob(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.deny("CREATE DATABASE")
		l.try("full", "verify: true, folder: ''")
		time.Sleep(day)
		l.says(l.run("log", "type: log, folder: ''").Warnings, "CREATE DATABASE")
		if r := l.run("log"); len(r.Attempts) != 1 {
			t.Errorf("it asks again at once: %+v", r.Attempts)
		}
		l.expectSteps(l.run("diff", "type: diff, folder: ''"), "diff")
	})
}

// State format 1 left the copy of the latest record as it was when verification passed.
func TestVerifiedBackupOfFormat1IsNotReadAgain(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "verify: true")
		l.editRecords(asFormat1)
		l.throughFormat1(func(latest *recovery.Record) { latest.Unverified = true })
		script, err := l.fromServer(restore.Request{Database: "Shop", As: "Copy"})
		if l.must(err); strings.Contains(script.SQL, "verification") {
			t.Error(script.SQL)
		}
		l.expectSteps(l.run("log", "type: log"), "log")
		if r := l.run("log"); len(r.Attempts) != 1 {
			t.Errorf("it looks again: %+v", r.Attempts)
		}
	})
}

func TestScriptPassesOverAnUnverifiedBackupOrNamesIt(t *testing.T) {
	for _, earlier := range []bool{false, true} {
		inLab(t, shop(), func(l *lab) {
			if earlier {
				l.run("full", "")
			}
			file := l.leaveUnverified()
			l.run("log", "type: log")
			if earlier {
				l.expectRestores("Shop")
				return
			}
			for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
				script, err := build(restore.Request{Database: "Shop"})
				l.must(err)
				l.says(script.Notes, "has not passed the verification", file)
			}
		})
	}
}
