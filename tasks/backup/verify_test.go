package backup

import (
	"slices"
	"testing"

	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/recovery/retention"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/tasks"
)

func TestWhichFailedVerificationsRuleABackupOut(t *testing.T) {
	for fault, rulesOut := range map[estate.Fault]bool{
		{Error: 3189}: true, {Error: 3203}: true, {Error: 11801}: true, {Error: 3013}: true,
		{Error: 262}: false, {Error: 3201}: false, {Error: 3204}: false, {Error: 701}: false, {Error: 6005}: false, {DropConnection: true}: false,
	} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "verify: true")
			fault.Match, fault.Times = "VERIFYONLY", 1
			l.server.AddFault(fault)
			if l.try("full").Err == nil {
				t.Errorf("%+v passed", fault)
			}
			script, err := l.fromRecord(restore.Request{Database: "Shop", To: l.kept()[1].Finished})
			if (err != nil) != rulesOut || (len(l.unusable()) == 1) != rulesOut {
				t.Errorf("%+v: %v, %s", fault, err, script.SQL)
			}
			if r := l.run("diff", "type: diff"); (kinds(r) != "verify diff") != rulesOut {
				t.Errorf("%+v: then ran %s", fault, kinds(r))
			}
		})
	}
}

func TestBackupWithoutAnIDIsRuledOutToo(t *testing.T) {
	for _, order := range [][]string{{settleStep, verifyStep}, {verifyStep, settleStep}} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "")
			task := l.use("log", "type: log, copy_only: true, verify: true, folder: ''")
			in, work := l.planned(task)
			l.deny("CREATE DATABASE")
			cure := troubles["offline"](l)
			taken := l.Step(l.t.Context(), task, in, work, work.Steps[0])
			cure()
			l.deny()
			l.server.DamageFile(l.files(".trn")[0])
			for _, kind := range order {
				next := taken.More[slices.IndexFunc(taken.More, func(w tasks.Work) bool { return w.Steps[0].Kind == kind })]
				l.Step(l.t.Context(), task, in, next, next.Steps[0])
			}
			if kept := l.kept(); len(kept) != 2 || kept[1].ID == "" || kept[1].Unusable == "" {
				t.Errorf("%v: on record: %+v", order, kept)
			}
			l.expectRecords(l.unusable(), 1)
		})
	}
}

func TestARepeatedVerificationDoesNotEraseAVerdict(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		task := l.use("log", "type: log, verify: true")
		in, work := l.planned(task)
		taken := l.Step(l.t.Context(), task, in, work, work.Steps[0])
		next := taken.More[slices.IndexFunc(taken.More, func(w tasks.Work) bool { return w.Steps[0].Kind == verifyStep })]
		l.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3203, Times: 1})
		l.says(l.Step(l.t.Context(), task, in, next, next.Steps[0]).Err, "error 3203")
		l.expectRecords(l.unusable(), 1)
		l.must(l.Step(l.t.Context(), task, in, next, next.Steps[0]).Err)
		l.expectRecords(l.unusable(), 1)
	})
}

func TestOneGoodMirrorIsKept(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", `verify: true, keep_chains: 1, mirror: 'F:\m'`)
		l.server.AddFault(estate.Fault{Match: `VERIFYONLY FROM DISK = N'D:`, Error: 3203, Times: 1})
		l.says(l.try("full").Err, "error 3203")
		l.expectFiles("", 4)
		for _, build := range []func(restore.Request) (restore.Script, error){l.fromRecord, l.fromServer} {
			script, err := build(restore.Request{Database: "Shop"})
			if l.must(err); !slices.Equal(script.Backups[0].Files, l.files(`F:\m`)[1:]) {
				t.Errorf("the script does not use the good copy:\n%s", script.SQL)
			}
		}
		l.expectSteps(l.run("diff", "type: diff, keep_chains: 1"), "diff")
		l.run("full")
		l.expectFiles("", 2)
	})
}

func TestRulingOutAnOlderLogLeavesTheLatestAlone(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "keep_chains: 1")
		task := l.use("log", "type: log, verify: true, keep_chains: 1")
		in, work := l.planned(task)
		older := l.Step(l.t.Context(), task, in, work, work.Steps[0])
		l.run("log")
		l.server.DamageFile(l.files(".trn")[0])
		l.says(l.follow(task, older).Err, "error 3189")
		if latest := l.latest()[1]; latest.Unusable != "" || latest.Copies[0][0] != l.files(".trn")[1] {
			t.Errorf("the latest is %+v", latest)
		}
		l.expectRecords(l.unusable(), 1)
		l.run("full")
		l.expectRecords(l.unusable(), 0)
	})
}

func TestBadBackupAtAURLIsNeverForgotten(t *testing.T) {
	e := shop()
	e.Server.Credentials = []string{container}
	e.Faults = []estate.Fault{{Match: "VERIFYONLY", Error: 3203, Times: 1}}
	inLab(t, e, func(l *lab) {
		l.try("full", "verify: true, url: '"+container+"'")
		l.days(2, "full")
		l.Base.Now = l.server.Now().Add(retention.URLMemory + day)
		l.run("full")
		if kept := l.kept(); len(kept) != 3 || kept[0].Unusable == "" {
			t.Errorf("on record: %+v", kept)
		}
	})
}
