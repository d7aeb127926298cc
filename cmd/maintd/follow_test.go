package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestQuietHidesProgressButNotWarnings(t *testing.T) {
	d := newDesk(t, faulty(simtest.Shop(2000, 2000), estate.Fault{Match: "[T1] REBUILD", Error: 9002}), fast)
	p := d.start("run", "-q", "--dsn", "$DSN", "--task", "reindex", "--set", "resumable=always").expect(1, "the rebuild stays paused")
	lines := strings.Split(strings.TrimSpace(p.err.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[1], "warning: the server discards the rebuild") {
		t.Errorf("standard error has:\n%s", &p.err)
	}
}
