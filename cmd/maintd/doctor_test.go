package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestInitKeepsNoPasswordAndOverwritesNothing(t *testing.T) {
	d := newDesk(t, simtest.Shop(2000), fast)
	d.start("init").expect(2, "--dsn")
	d.start("init", "--dsn", strings.Replace(d.server.DSN(), simulator.Password, "wrong", 1)).expect(1)
	d.write("server.pem", string(simulator.CertificatePEM()))
	pinned := strings.Replace(d.server.DSN(), "trustservercertificate=true", "servercertificate=server.pem", 1)
	d.start("init", "--dsn", pinned).expect(0, "Wrote maintd.yaml", "MAINTD_PASSWORD", "--ignore-window")
	path := filepath.Join(d.dir, workspace.DefaultConfig)
	if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), simulator.Password) || strings.Contains(string(text), "=server.pem") {
		t.Errorf("want no password and no relative path: %v\n%s", err, text)
	}
	d.write(workspace.DefaultConfig, "mine")
	d.start("init", "--dsn", "$DSN").expect(2, "exists")
	if text, _ := os.ReadFile(path); string(text) != "mine" {
		t.Errorf("overwritten with:\n%s", text)
	}
}

func TestDoctorFailsForProblemsOnly(t *testing.T) {
	d := newDesk(t, simtest.Shop(2000), fast)
	d.start("doctor").expect(2, "maintd init")
	d.start("doctor", "--dsn", "$DSN").expect(0, "would write", "6 jobs", "0 problems, 1 warning.")

	d.write(workspace.DefaultConfig, "servers: {prod: {dsn: '$DSN'}}\njobs: {mine: {task: update-stats}}")
	d.server.ChangeDatabase("Shop", func(db *estate.Database) { db.Access = estate.ReadAccess })
	d.start("doctor", "--dsn", "$DSN").expect(1, "for mine:", "ALTER ROLE [db_ddladmin] ADD MEMBER [maintd];")
	if result := ask[doctorResult](d, 1, "doctor", "--server", "prod"); result.Problems != 1 || result.Warnings != 4 {
		t.Errorf("%+v", result)
	}

	d.write(workspace.DefaultConfig, "jobz: {}")
	d.start("doctor").expect(1, "maintd.yaml:1", "1 problem")
}
