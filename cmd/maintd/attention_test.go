package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

const protectedConfig = `
servers: {prod: {dsn: '$DSN'}}
jobs:
  full: {server: prod, task: backup}
  check: {server: prod, task: checkdb}
`

func TestStatusNamesCorruptionAndFailedBackups(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(10), simulator.Options{})
	d.write("maintd.yaml", protectedConfig)
	d.start("run", "full", "check").expect(0)
	d.start("status", "--backups").expect(0)
	if text := d.start("status").expect(0).text(); text != "Nothing is running.\n" {
		t.Errorf("with nothing wrong, it says %q", text)
	}

	d.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = true })
	d.start("run", "check").expect(1)
	d.start("status", "--backups").expect(1, "CORRUPT")
	d.start("status").expect(0, "Corrupt: Shop on prod", "The last run of check on prod failed")

	d.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = false })
	d.start("run", "check").expect(0)
	d.start("run", "--server", "prod", "--task", "sql", "--databases", "master", "--set", "statement=CREATE DATABASE Fresh").expect(0)
	d.server.AddFault(estate.Fault{Match: "[Fresh]", Error: 3202})
	d.start("run", "full").expect(1)
	d.start("run", "full", "--databases", "model").expect(0)
	if text := d.start("status").expect(0, "overdue: Fresh on prod", "The last run of full on prod failed").text(); strings.Contains(text, "Corrupt") {
		t.Error(text)
	}
}

func TestASnapshotIsNoFullBackupInTheAges(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(10), simulator.Options{})
	d.write("maintd.yaml", protectedConfig)
	d.start("run", "full", "check", "--databases", "system").expect(0)
	d.start("run", "check").expect(0)
	d.server.SnapshotBackup("Shop")
	d.start("status", "--backups").expect(1, "OVERDUE: no full backup")
}

func TestOnlyAWholeRunCallsTheHeartbeatAndIsTheLastSuccess(t *testing.T) {
	t.Parallel()
	d, in := newDesk(t, simtest.Shop(10), fast), newInbox(t)
	other := simtest.Listen(t, simtest.Shop(10), fast)
	d.write("maintd.yaml", "servers: {one: {dsn: '$DSN'}, other: {dsn: '"+other.DSN()+"'}}\n"+
		"jobs: {full: {server: all, task: backup, heartbeat: {url: '"+in.url+"/full'}}}")
	whole := ask[operate.Result](d, 0, "run", "full").Runs
	d.expectCalls(in, "/full beat")

	partial := ask[operate.Result](d, 0, "run", "full", "--databases", "model").Runs
	d.start("run", "full", "--set", "copy_only=true").expect(0)
	err := (&workspace.Workspace{StateFlag: d.dir + "/maintd"}).WithHistory(func(log history.Log) error {
		last, err := log.Latest(history.Succeeded)
		if len(last) != 2 || last[0].ID != whole[0].ID || whole[0].Partial || !partial[0].Partial || partial[0].Trigger != "manual" {
			t.Errorf("the last successes are %+v, after the partial runs %+v", last, partial)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	d.start("run", "full", "--server", "one").expect(0)
	d.expectCalls(in, "/full beat")
	d.start("run", "full", "--server", "other").expect(0)
	d.expectCalls(in, "/full beat", "/full beat")
}

func TestTheRecordGivesEachCloneItsOwnFiles(t *testing.T) {
	t.Parallel()
	e := simtest.Shop(10)
	e.Server.Name = "TWIN"
	d := newDesk(t, e, fast)
	servers := map[string]*simulator.Server{"original": d.server, "clone": simtest.Listen(t, e, fast)}
	d.write("maintd.yaml", "servers: {original: {dsn: '$DSN'}, clone: {dsn: '"+servers["clone"].DSN()+"'}}\n"+
		"jobs: {full: {server: all, task: backup, databases: Shop}}")
	d.start("run", "full").expect(0, "another server is called TWIN too")
	for name, server := range servers {
		script := ask[restore.Script](d, 0, "restore-script", "Shop", "--from", "record", "--server", name)
		if files := server.Files(); len(files) != 1 || script.Backups[0].Files[0] != files[0].Path {
			t.Errorf("%s has %+v, and its script is %s", name, files, script.SQL)
		}
	}
}
