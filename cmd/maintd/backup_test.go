package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

const backupConfig = `
servers:
  prod: {dsn: '$DSN', max_age: {check: off}}
jobs:
  full: {server: prod, task: backup, options: {directory: 'E:\Backup', verify: true, keep_chains: 1}}
  logs: {server: prod, task: backup, options: {type: log, directory: 'L:\Logs', keep_chains: 1}}
`

func TestBackUpAndWriteRestoreScripts(t *testing.T) {
	d := newDesk(t, simtest.Shop(10), simulator.Options{})
	d.write("maintd.yaml", backupConfig)
	d.start("status", "--backups").expect(1, "OVERDUE: no full backup")
	d.start("restore-script", "Shop").expect(1, "there is no backup")
	d.start("run", "logs").expect(0, "becomes a full one")
	first := d.server.Files()[0].Path
	d.start("plan", "full").expect(0, "BACKUP DATABASE [Shop]", "would delete "+first)
	d.start("run", "full").expect(0)
	d.start("run", "logs").expect(0)
	d.start("status", "--backups").expect(0, "Shop", "ok")

	script := ask[restore.Script](d, 0, "restore-script", "Shop", "--as", "Copy")
	if script.Source != "msdb" || len(script.Backups) != 2 || strings.Contains(script.SQL, first) || len(d.server.Files()) != 5 {
		t.Errorf("%+v\nfrom %+v", script, d.server.Files())
	}
	d.start("restore-script", "Shop", "--to", "2001-01-01").expect(1, "no full backup that finished by")
	d.start("restore-script", "Shop", "--as", "shop").expect(2, "names the database itself")

	d.server.AddFault(estate.Fault{Match: "[Shop]", Error: 3202})
	d.start("run", "full").expect(1, "not enough space")

	d.server.GoAway()
	d.start("restore-script", "Shop").expect(0, "maintd's own record", "RESTORE LOG [Shop]")
	d.start("restore-script", "Shop", "--from", "msdb").expect(1)
	d.start("status", "--backups").expect(1, "Shop", "only maintd's own record")
}
