package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/state/statetest"
)

var (
	writeFixture   = flag.String("write-state-fixture", "", "write testdata/state/NAME.db.gz, once for each released format")
	fixtureProgram = flag.String("state-fixture-program", "", "the maintd that writes the fixture, if not this one")
)

// fixtureConfig and fixtureEstate are what every fixture was written with.
const fixtureConfig = `
state: state
history: 36500d
servers: {prod: {dsn: '$DSN', max_readers: 1}}
jobs:
  full: {server: prod, task: backup, databases: [Shop]}
  logs: {server: prod, task: backup, options: {type: log}}
  check: {server: prod, task: checkdb, databases: [Shop]}
  stats: {server: prod, task: update-stats}
`

func fixtureEstate() estate.Estate {
	e := simtest.Shop(300, 200, 100)
	e.Server.Name = "FIXTURE"
	return e
}

// TestWriteStateFixture leaves one of everything in a state directory, and crashes.
func TestWriteStateFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-state-fixture")
	}
	d := newDesk(t, fixtureEstate(), fast)
	d.program = *fixtureProgram
	d.write("maintd.yaml", fixtureConfig)
	d.start("run", "full").expect(0)
	d.server.Write("Shop", "dbo.T1", 10)
	d.start("run", "logs").expect(0)
	d.server.ChangeTable("Shop", "dbo.T3", func(t *estate.Table) { t.Corrupt = true })
	d.start("run", "check").expect(1)
	d.server.AddFault(estate.Fault{Match: "[T1]", Error: 1205})
	d.start("run", "stats").expect(1)
	d.start("pause", "check").expect(0)
	d.start("queue", "disable", "backup").expect(0)
	d.server.AddFault(estate.Fault{Match: "hello", Hang: true})
	run := d.start("run", "--server", "prod", "--task", "sql", "--set", "statement=PRINT 'hello'")
	d.until("it hangs", func() bool { return strings.Contains(d.start("status").expect(0).text(), "PRINT") })
	run.crash()

	d.saveState("testdata/state/" + *writeFixture + ".db.gz")
}

// saveState writes the state's file, in whichever format it has, to a new gzip file.
func (d *desk) saveState(path string) {
	t := d.T
	statetest.Exec(t, filepath.Join(d.dir, "state"), "PRAGMA wal_checkpoint")
	content, err := os.ReadFile(filepath.Join(d.dir, "state", "maintd.db"))
	file, createErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err = errors.Join(err, createErr); err != nil {
		t.Fatal(err)
	}
	zipped := gzip.NewWriter(file)
	_, err = zipped.Write(content)
	if err = errors.Join(err, zipped.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestEveryReleasedStateOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/state/*.db.gz")
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		d := newDesk(t, fixtureEstate(), fast)
		d.write("maintd.yaml", fixtureConfig)
		statetest.Unpack(t, fixture, filepath.Join(d.dir, "state"))
		d.moveFixtureServer()

		script := func() string {
			return d.start("restore-script", "Shop", "--from", "record").expect(0, "RESTORE DATABASE [Shop]", "RESTORE LOG [Shop]").text()
		}
		file := func() []byte {
			content, _ := os.ReadFile(filepath.Join(d.dir, "state", "maintd.db"))
			return content
		}
		untouched := file()
		unmigrated := script()
		d.start("status").expect(0, "Run 5")
		d.start("doctor").expect(1, "orruption")
		if !bytes.Equal(file(), untouched) {
			t.Errorf("%s: a command that only reads changed the file", fixture)
		}

		d.start("resume", "stats").expect(0, "Paused: check") // an owner migrates and recovers
		d.start("status").expect(0, "Run 5", "may have left sessions", "FIXTURE/backup is disabled", "1 quarantined conversation")
		d.start("history").expect(0, "interrupted", "succeeded", "failed")
		d.start("history", "5").expect(0, "may not be repeated")
		d.start("history", "--table", "T2", "--json").expect(0, "UPDATE STATISTICS [dbo].[T2]")
		d.start("conversations").expect(0, "Shop.dbo.T1", "1205")
		d.start("report", "4").expect(0)
		if migrated := script(); tailTag.ReplaceAllString(migrated, "") != tailTag.ReplaceAllString(unmigrated, "") {
			t.Errorf("%s: before the migration the script was\n%s\nand after it\n%s", fixture, unmigrated, migrated)
		}
		d.start("doctor").expect(1, "orruption")
		d.start("run", "stats").expect(0, "3 done")
		d.start("conversations").expect(0, "No conversation is open")

		d.start("pause", "--state", "fresh").expect(0)
		if migrated, fresh := schema(t, filepath.Join(d.dir, "state")), schema(t, filepath.Join(d.dir, "fresh")); migrated != fresh {
			t.Errorf("%s: a released migration was edited; add a new one instead\nmigrated: %s\nfresh: %s", fixture, migrated, fresh)
		}
	}
}

func TestAnAbortThatTheFirstReleaseDiedInStaysAnAbort(t *testing.T) {
	t.Parallel()
	d := newDesk(t, fixtureEstate(), fast)
	d.write("maintd.yaml", fixtureConfig)
	dir := filepath.Join(d.dir, "state")
	statetest.Unpack(t, "testdata/state/format-1.db.gz", dir)
	statetest.Exec(t, dir, "UPDATE runs SET detail = 'the run was aborted' WHERE outcome = 'running'")
	d.start("resume", "stats").expect(0)
	d.start("history", "5").expect(0, "maintd died while it aborted the run")
}

// tailTag is what differs between two scripts for the same restore.
var tailTag = regexp.MustCompile(`_TAIL_\w+`)

func TestARecordThatCannotBeMigratedIsReported(t *testing.T) {
	t.Parallel()
	d := newDesk(t, fixtureEstate(), fast)
	d.write("maintd.yaml", fixtureConfig)
	bad := history.Fact{Server: "FIXTURE", Database: "Shop", Kind: "backup-file", Key: "m1", Value: []byte(`{"copies": [["/b/cut`)}
	dir := statetest.Format1(t, bad)
	d.start("run", "full", "--state", dir).expect(0)
	d.start("doctor", "--state", dir).expect(0, "records of backups from an earlier release cannot be read", "/b/cut")
	for _, source := range []string{"msdb", "record"} {
		d.start("restore-script", "Shop", "--from", source, "--state", dir).expect(0, "1 of maintd's own records cannot be read")
	}
}

// moveFixtureServer has the state know its server at this desk's address, as it would after an upgrade in place.
func (d *desk) moveFixtureServer() {
	dsn, err := sqlserver.ParseDSN(d.server.DSN())
	if err != nil {
		d.Fatal(err)
	}
	const move = "UPDATE facts SET value = replace(value, value ->> '$.instances.FIXTURE.home', ?) WHERE kind = 'identity'"
	statetest.Exec(d, filepath.Join(d.dir, "state"), move, dsn.Address())
}

func schema(t *testing.T, dir string) (text string) {
	store, err := state.OpenReadOnly(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if err := store.DB().QueryRow("SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema").Scan(&text); err != nil {
		t.Fatal(err)
	}
	return text
}
