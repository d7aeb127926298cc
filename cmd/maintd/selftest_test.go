package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/selftest"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// newSelftestDesk keeps temporary files on the desk too, and has a config that cannot be loaded.
func newSelftestDesk(t *testing.T, e estate.Estate) *desk {
	d := newDesk(t, e, simulator.Options{Speed: 100})
	d.env = append(d.env, "TMPDIR="+d.dir, "TMP="+d.dir)
	d.write(workspace.DefaultConfig, "state: [")
	return d
}

func (d *desk) expectNoTraceOfSelftest() {
	d.Helper()
	d.expectIdle()
	files, err := filepath.Glob(filepath.Join(d.dir, "*"))
	if databases := d.server.Databases(); err != nil || len(files) != 1 || len(databases) != 4 || len(d.server.Files()) > 0 {
		d.Errorf("left: %q here; %d databases and %v on the server; %v", files, len(databases), d.server.Files(), err)
	}
}

func TestSelftestPrintsAReportThatCanBeShared(t *testing.T) {
	t.Parallel()
	d := newSelftestDesk(t, estate.Estate{Server: estate.Server{Name: "TELLTALE", Version: 2019, Edition: estate.Standard}})
	d.env = append(d.env, "MAINTD_PASSWORD="+simulator.Password)
	dsn := strings.Replace(d.server.DSN(), ":"+simulator.Password, "", 1)
	p := d.start("selftest", "--dsn", dsn).expect(0, "SQL Server 2019 Standard", "version 15.0.", "cannot rebuild online", " 0 failed")
	for _, private := range []string{d.server.Address(), `D:\Backup`, d.dir} {
		if !strings.Contains(p.err.String(), private) || strings.Contains(p.out.String(), private) {
			t.Errorf("%s must be on standard error, and only there:\n%s", private, p.text())
		}
	}
	for _, name := range selftest.Names() {
		if !strings.Contains(p.out.String(), "\n"+name+" ") {
			t.Errorf("the report lacks %s", name)
		}
	}
	d.expectNoTraceOfSelftest()
}

func TestSelftestFailsOnASimulatorThatIsToldToGoWrong(t *testing.T) {
	t.Parallel()
	r := &reader{desk: newSelftestDesk(t, estate.Estate{})}
	r.write("estate.json", `{"server": {"broken_assumptions": ["tempdb-start"]}, "faults": [{"match": "REORGANIZE", "no_effect": true}]}`)
	address := r.simulate([]string{"simulator", "--estate", "estate.json", "--speed", "100"})
	dsn := strings.Replace(r.server.DSN(), r.server.Address(), address, 1)
	report := ask[selftest.Report](r.desk, 1, "selftest", "--dsn", dsn, "--only", "reorganize,tempdb-start,sql")
	failed := slices.DeleteFunc(report.Results, func(r selftest.Result) bool { return r.Outcome != selftest.Failed })
	if len(failed) != 2 || failed[0].Name != "reorganize" || failed[1].Name != "tempdb-start" || report.Server.Edition == "" {
		t.Errorf("%+v on %+v", failed, report.Server)
	}
}

func TestSelftestMistakes(t *testing.T) {
	t.Parallel()
	d := newSelftestDesk(t, estate.Estate{})
	d.start("selftest").expect(2, "--dsn")
	d.start("selftest", "--dsn", "mssql://db1").expect(2, "sqlserver://")
	d.start("selftest", "--dsn", "$DSN", "--only", "bakcup").expect(2, "bakcup", "restore-to-time")
	d.server.RefuseLogins()
	p := d.start("selftest", "--dsn", "$DSN", "--json").expect(1, "check the user and the password")
	if out := p.out.String(); !strings.Contains(out, "error 18456") || strings.Contains(out, "127.0.0.1") || d.server.Refusals() != 1 {
		t.Errorf("after %d logins:\n%s", d.server.Refusals(), out)
	}
}

func TestSelftestCleansUpAfterCtrlCAndAfterACrash(t *testing.T) {
	t.Parallel()
	d := newSelftestDesk(t, estate.Estate{Faults: []estate.Fault{{Match: "RESTORE LOG", Hang: true}}})
	restoring := func() *process {
		p := d.start("selftest", "--dsn", "$DSN", "--only", "restore-to-time")
		d.until("it restores", func() bool {
			restores := func(s simulator.Session) bool { return strings.HasPrefix(s.Statement, "RESTORE LOG") }
			return slices.ContainsFunc(d.server.Sessions(), restores)
		})
		return p
	}
	restoring().crash()
	d.until("the server has noticed", func() bool { return len(d.server.Sessions()) == 0 })
	d.start("selftest", "--dsn", "$DSN", "--only", "logins").expect(0, "which an earlier self-test left")
	d.expectNoTraceOfSelftest()

	if runtime.GOOS == "windows" {
		t.Skip("a test cannot send Ctrl-C there")
	}
	p := restoring()
	if err := p.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	p.expect(3, "was interrupted", "nothing is left")
	d.expectNoTraceOfSelftest()
}
