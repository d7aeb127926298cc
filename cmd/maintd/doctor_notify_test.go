package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/doctor"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestDoctorSendsTestMessagesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	d, in := newDesk(t, simtest.Shop(100), fast), newInbox(t)
	d.write(workspace.DefaultConfig, `
servers: {prod: {dsn: '$DSN'}}
notify: {ops: {webhook: {url_env: HOOK}, events: [corruption]}}
jobs: {stats: {task: update-stats, heartbeat: {url: '`+in.url+`/monitor'}}}`)
	right, wrong := d.withEnv("HOOK="+in.url+"/right"), d.withEnv("HOOK="+in.url+"/wrong")
	daemon := right.start("daemon")
	defer daemon.crash()
	d.until("the daemon owns the state", func() bool { return ask[inspect.Status](d, 0, "status").Owner != 0 })

	right.start("doctor").expect(0, "nothing was sent")
	right.start("doctor", "--notify").expect(0, "delivered to ops", "heartbeats were not called")
	findings := ask[doctorResult](wrong, 1, "doctor", "--notify").Findings
	if !slices.ContainsFunc(findings, func(f doctor.Finding) bool {
		return f.Receiver == "ops" && f.Severity == doctor.Problem && f.Fix != "" && strings.Contains(f.Details[0], "404")
	}) {
		t.Errorf("%+v", findings)
	}
	d.expectCalls(in, "/right test", "/wrong test")
	if queued := d.start("conversations").expect(0).text(); strings.Contains(queued, "notifications") {
		t.Error(queued)
	}
}
