package main

import (
	"bytes"
	"encoding/csv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/internal/demo"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/simulator/tds"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

func TestEverySampleEstateIsUpdatedOnceAndWithoutAnError(t *testing.T) {
	for _, name := range estate.Samples() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, simtest.Sample(t, name), simulator.Options{Speed: 3000})
			before := d.server.Databases()
			d.start(updateStats("--readers", "6")...).expect(0, "succeeded", "0 failed", "slowest")
			for i, db := range d.server.Databases() {
				writable := db.State == estate.Online && !db.ReadOnly
				for j, table := range db.Tables {
					for k, stat := range table.Statistics {
						was, disabled := before[i].Tables[j].Statistics[k], table.Source(&stat).Disabled
						if wanted := writable && was.Modified > 0; !disabled && (stat.Updates > 1 || (stat.Updates == 1) != wanted) || stat.NoRecompute != was.NoRecompute {
							t.Errorf("%s %s %s: was %+v, is %+v", db.Name, table.FullName(), stat.Name, was, stat)
						}
					}
				}
			}
			if i := slices.IndexFunc(d.server.Events(), func(e simulator.Event) bool { return e.Error != 0 }); i >= 0 {
				t.Errorf("%+v", d.server.Events()[i])
			}
			if most := simtest.Overlap(t, d.server.Events()); most > 6 {
				t.Errorf("%d statements at once", most)
			}
			d.expectIdle()
			d.expectNoPasswordOnDisk()
		})
	}
}

func (d *desk) expectNoPasswordOnDisk() {
	err := filepath.WalkDir(d.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(simulator.Password)) {
			d.Errorf("%s holds the password", path)
		}
		return err
	})
	if err != nil {
		d.Error(err)
	}
}

func TestMistakesGetOneClearMessage(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(100), fast)
	d.write("typo.yaml", "servers:\n  prod:\n    dsn: $DSN\n    max_reader: 3\njobs:\n  stats: {server: prod, task: update-stats}\n")
	later := time.Now().UTC().Add(3 * time.Hour)
	d.write("night.yaml", "servers: {prod: {dsn: '$DSN'}}\njobs: {stats: {server: prod, task: update-stats, window: later}}\n"+
		"windows: {later: {timezone: UTC, from: '"+later.Format("15:04")+"', to: '"+later.Add(time.Hour).Format("15:04")+"'}}")
	on := func(dsn string) []string { return []string{"run", "--task", "update-stats", "--dsn", dsn} }
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{on("mssql://sa:" + simulator.Password + "@127.0.0.1"), 2, "sqlserver://"},
		{on(strings.Replace(d.server.DSN(), simulator.Password, "wrong", 1)), 1, "check the user and the password"},
		{on("$DSN&database=Shpo"), 1, "check the database's name"},
		{updateStats("--databases", "Shpo"), 1, `matches "Shpo"`},
		{updateStats("--databases", "Tenant%"), 1, `matches "Tenant%"`},
		{updateStats("--databases", ""), 2, "--databases is empty"},
		{updateStats("--set", "smaple=full"), 2, "sample"},
		{append(on("$DSN"), "--set", "sample=half"), 2, "resample"},
		{updateStats("--readers", "0"), 2, "at least 1"},
		{[]string{"run", "--dsn", "$DSN", "--task", "update-stat"}, 2, "update-stats"},
		{[]string{"run", "stats", "-c", "typo.yaml"}, 2, "typo.yaml:4"},
		{[]string{"run", "stats", "-c", "night.yaml"}, 2, "--ignore-window"},
		{[]string{"run", "stast", "-c", "night.yaml"}, 2, "stats"},
		{[]string{"run", "stats"}, 2, "maintd.yaml"},
		{[]string{"run"}, 2, "--dsn and --task"},
		{[]string{"config", "chekc"}, 2, "chekc"},
		{[]string{"history", "--outcome", "fine"}, 2, "succeeded"},
		{[]string{"queue", "disable", "nowhere"}, 2, "no queue"},
		{[]string{"conversations", "show", "99"}, 2, "no conversation 99"},
	} {
		if p := d.start(c.args...).expect(c.code, c.says); strings.Count(p.text(), "maintd: ") != 1 {
			t.Errorf("%s: not one message:\n%s", c.args, p.text())
		}
	}
	if ran := simtest.Ended(d.server); len(ran) > 0 {
		t.Errorf("%+v", ran)
	}
	d.start("run", "stats", "-c", "night.yaml", "--ignore-window").expect(0, "1 done")
}

func TestTLSIsVerifiedUnlessTheDSNSaysOtherwise(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		server   tds.Encryption
		settings string
		code     int
		says     string
	}{
		{tds.Offered, "", 1, "servercertificate=SERVER.pem to pin it"},
		{tds.Offered, "servercertificate=server.pem", 0, "succeeded"},
		{tds.Offered, "certificate=server.pem", 0, "succeeded"},
		{tds.Offered, "certificate=server.pem&hostnameincertificate=other", 1, "not trusted"},
		{tds.Offered, "servercertificate=other.pem", 1, "not trusted"},
		{tds.Strict, "encrypt=strict", 1, "not trusted"},
		{tds.Strict, "encrypt=strict&servercertificate=server.pem", 0, "succeeded"},
		{tds.Unsupported, "", 1, "does not offer encryption"},
		{tds.Unsupported, "trustservercertificate=true", 1, "does not offer encryption"},
		{tds.Unsupported, "encrypt=disable", 0, "succeeded"},
	} {
		d := newDesk(t, simtest.Shop(100), simulator.Options{Speed: fast.Speed, Encryption: c.server})
		d.write("server.pem", string(simulator.CertificatePEM()))
		d.write("other.pem", "-----BEGIN CERTIFICATE-----\nb3RoZXI=\n-----END CERTIFICATE-----\n")
		d.env = append(d.env, "MAINTD_PASSWORD="+simulator.Password)
		d.start("run", "--task", "update-stats", "--dsn", "sqlserver://"+simulator.User+"@"+d.server.Address()+"?"+c.settings).expect(c.code, c.says)
		if c.code != 0 && len(d.server.Events()) > 0 {
			t.Errorf("%q logged in", c.settings)
		}
	}
}

func TestPlanChangesNothingAndItsScriptRunsAsItIs(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Sample(t, "awkward"), fast)
	plan := []string{"plan", "--dsn", "$DSN", "--task", "update-stats"}
	type plans struct{ Plans []planner.Preview }
	d.start(append(plan, "--readers", "1,4")...).expect(0, "UPDATE STATISTICS [dbo].[a]]b]", "read-only", "LONGEST TABLE")
	script := d.start(append(plan, "--sql")...).expect(0).out.String()
	if files, _ := os.ReadDir(d.dir); len(files) > 0 || len(simtest.Ended(d.server)) > 0 {
		t.Fatalf("plan left %v, and ran %+v", files, simtest.Ended(d.server))
	}

	dsn, _ := sqlserver.ParseDSN(d.server.DSN())
	pool := sqlserver.NewPool(dsn, nil)
	defer pool.Close()
	session, err := pool.Get(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for batch := range strings.SplitSeq(strings.TrimSuffix(script, "\nGO\n"), "\nGO\n") {
		if _, err := session.Exec(t.Context(), batch); err != nil {
			t.Fatalf("%s: %v", batch, err)
		}
	}
	if left := ask[plans](d, 0, plan...).Plans[0].Tables; len(left) > 0 {
		t.Errorf("the script left %+v", left)
	}
}

func TestHistoryFiltersAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	e := faulty(simtest.Shop(100, 100, 100), estate.Fault{Match: "=1+1", Error: 229})
	e.Databases[0].Tables[0].Name, e.Databases[0].Tables[1].Name = "=1+1", "red\x1b[31m\n<script>alert(1)</script>"
	d := newDesk(t, e, fast)
	for _, p := range []*process{
		d.start("plan", "--dsn", "$DSN", "--task", "update-stats").expect(0),
		d.start(updateStats()...).expect(1, "2 done, 0 skipped, 1 failed", "error 229"),
		d.start("history", "1").expect(0, "=1+1"),
		d.start("history", "--steps", "--csv").expect(0),
	} {
		if strings.Contains(p.text(), "\x1b") {
			t.Errorf("%s prints an escape code", p.Args[1:])
		}
	}
	rows, err := csv.NewReader(&d.start("history", "--outcome", "failed", "--steps", "--csv").expect(0).out).ReadAll()
	if err != nil || len(rows) != 2 || rows[1][slices.Index(rows[0], "table")] != "'=1+1" {
		t.Errorf("%q, %v", rows, err)
	}
	for filter, want := range map[string]int{
		"--table dbo.t3": 1, "--database shop": 3, "--database Other": 0, "--outcome done": 2,
		"--steps --since 1h": 3, "--steps --until 1h": 0, "--steps --job other": 0, "--steps --server " + d.server.Name(): 3,
	} {
		if got := ask[stepsResult](d, 0, append([]string{"history"}, strings.Fields(filter)...)...).Steps; len(got) != want {
			t.Errorf("%s: %d steps, want %d", filter, len(got), want)
		}
	}
	if runs := ask[struct{ Runs []history.Run }](d, 0, "history", "--outcome", "failed").Runs; len(runs) != 1 {
		t.Errorf("%+v", runs)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for commands := newApp(io.Discard, io.Discard).rootCommand().Commands(); len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		if c := commands[0]; !c.Hidden && !strings.Contains(c.Example, c.CommandPath()) {
			t.Errorf("%s has the example %q", c.CommandPath(), c.Example)
		}
	}
}

func TestDemoComparesOneReaderWithMany(t *testing.T) {
	t.Parallel()
	d := newDesk(t, estate.Estate{}, fast)
	runs := ask[struct{ Runs []demo.Timing }](d, 0, "demo").Runs
	if len(runs) != 2 || runs[0].Readers != 1 || runs[1].Readers < 2 || runs[0].Tables == 0 || runs[0].Tables != runs[1].Tables {
		t.Errorf("%+v", runs)
	}
	if files, _ := os.ReadDir(d.dir); len(files) > 0 {
		t.Errorf("it left %v", files)
	}
}
