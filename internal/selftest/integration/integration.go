// Package integration runs the self-test for the tests named TestIntegration.
package integration

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/maintd/maintd/internal/selftest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Run tries the named scenarios and assumptions, or else all: on the server in
// MAINTD_TEST_DSN if that is set, and otherwise on a simulator.
func Run(t *testing.T, definitions []tasks.Definition, names ...string) {
	t.Helper()
	options := selftest.Options{Tasks: definitions, Only: names}
	if dsn := os.Getenv("MAINTD_TEST_DSN"); dsn != "" {
		run(t, dsn, options)
		return
	}
	synctest.Test(t, func(t *testing.T) {
		server := simtest.Start(t, estate.Estate{}, simulator.Options{})
		options.Dialer = server
		run(t, server.DSN(), options)
	})
}

func run(t *testing.T, dsn string, options selftest.Options) {
	var err error
	if options.DSN, err = sqlserver.ParseDSN(dsn); err != nil {
		t.Fatal(err)
	}
	options.Say = func(text string) { t.Log(text) }
	report, err := selftest.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	tried := false
	for _, r := range report.Results {
		t.Logf("%s: %s: %s", r.Name, r.Outcome, r.Detail)
		tried = tried || r.Kind != selftest.Housekeeping && r.Outcome != selftest.NotTried
	}
	if report.Failed > 0 || !tried {
		t.Errorf("%d failed, and %d were not tried", report.Failed, report.NotTried)
	}
}
