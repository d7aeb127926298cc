package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

const callersConfig = `
state: state
servers: {prod: {dsn: '$DSN'}}
notify: {ops: {webhook: {url_env: HOOK}}}
jobs:
  fails: {task: update-stats, options: {tables: [T2]}}
  works: {task: update-stats, options: {tables: [T3]}, heartbeat: {url_env: HOOK}}
  hangs: {task: update-stats, options: {tables: [T1]}}
`

const ownersConfig = daemonConfig + `
notify: {ops: {webhook: {url_env: HOOK}}}
jobs: {long: {task: update-stats, options: {tables: [T1]}}}`

func newCallersDesk(t *testing.T) *desk {
	faults := []estate.Fault{{Match: "[T1]", Hang: true}, {Match: "[T2]", Error: 229}}
	d := newDesk(t, faulty(simtest.Shop(100, 100, 100), faults...), fast)
	d.write("callers.yaml", callersConfig)
	d.write("owners.yaml", strings.Replace(ownersConfig, "max_readers: 1", "max_readers: 2", 1))
	return d
}

func TestReceiversTravelWithTheJob(t *testing.T) {
	for name, args := range map[string][]string{
		"no config":      updateStats("--set", "tables=T1", "--state", "state"),
		"another config": {"run", "long", "-c", "owners.yaml"},
		"a daemon":       {"daemon", "-c", "owners.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, in := newCallersDesk(t), newInbox(t)
			owner := d.withEnv("HOOK=" + in.url + "/owners").start(args...)
			defer owner.crash()
			d.until("it owns the state", func() bool { return ask[inspect.Status](d, 0, "status", "--state", "state").Owner != 0 })

			caller := d.withEnv("HOOK=" + in.url + "/s3cr3t")
			caller.start("run", "fails", "-c", "callers.yaml").expect(1)
			d.expectCalls(in, "/s3cr3t failure")
			caller.start("run", "works", "-c", "callers.yaml").expect(0)
			d.expectCalls(in, "/s3cr3t failure", "/s3cr3t beat")

			files, _ := filepath.Glob(filepath.Join(d.dir, "*", "maintd.*"))
			for _, file := range files {
				if text, _ := os.ReadFile(file); bytes.Contains(text, []byte("s3cr3t")) {
					t.Errorf("%s holds the URL", file)
				}
			}
		})
	}
}

func TestADeadOwnersRunIsToldToItsOwnReceivers(t *testing.T) {
	t.Parallel()
	d, in := newCallersDesk(t), newInbox(t)
	d.write("url", in.url+"/by-file")
	d.write("callers.yaml", strings.Replace(callersConfig, "notify: {", "notify: {dba: {webhook: {url_file: url}}, ", 1))
	caller := d.withEnv("HOOK=" + in.url + "/by-variable")
	run := caller.start("run", "hangs", "-c", "callers.yaml")
	simtest.AwaitStarts(t, d.server, 1)
	run.crash()

	d.withEnv("HOOK="+in.url+"/owners").start("resume", "-c", "owners.yaml").expect(0)
	d.expectCalls(in, "/by-file unfinished")
	caller.start("resume", "-c", "callers.yaml").expect(0)
	d.expectCalls(in, "/by-file unfinished", "/by-variable unfinished")
}

func TestRetryUsesTheCallersReceiver(t *testing.T) {
	t.Parallel()
	d, in := newCallersDesk(t), newInbox(t)
	daemon := d.withEnv("HOOK="+in.url+"/owners").start("daemon", "-c", "owners.yaml")
	d.logged("config in force", 1)
	d.withEnv("HOOK="+in.url+"/wrong").start("run", "fails", "-c", "callers.yaml").expect(1)
	d.logged("notification refused", 1)
	d.withEnv("HOOK="+in.url+"/right").start("conversations", "retry", "-c", "callers.yaml").expect(0)
	d.expectCalls(in, "/wrong failure", "/right failure")
	daemon.stop()
}

func TestARetriedTableUsesTheCallersSecrets(t *testing.T) {
	t.Parallel()
	d, in := newCallersDesk(t), newInbox(t)
	withoutPassword := strings.Replace(d.server.DSN(), ":"+simulator.Password, "", 1)
	d.write("callers.yaml", strings.Replace(callersConfig, "'$DSN'", "'"+withoutPassword+"', password_env: PASSWORD", 1))
	caller := d.withEnv("PASSWORD=" + simulator.Password)
	d.server.ClearFaults()
	d.server.AddFault(estate.Fault{Match: "[T1]", Hang: true, Times: 5})
	// Crashes use up the deliveries without the pauses that failures bring.
	d.write("silent.yaml", daemonConfig+"jobs: {hangs: {task: update-stats, options: {tables: [T1]}}}")
	for crashes := range 5 {
		run := d.start("run", "hangs", "-c", "silent.yaml")
		simtest.AwaitStarts(t, d.server, crashes+1)
		run.crash()
	}
	caller.withEnv("HOOK="+in.url+"/first").start("run", "hangs", "-c", "callers.yaml").expect(1, "quarantined")

	daemon := d.withEnv("HOOK="+in.url+"/owners").start("daemon", "-c", "owners.yaml")
	d.logged("config in force", 1)
	d.server.AddFault(estate.Fault{Match: "[T1]", Error: 229})
	caller.withEnv("HOOK="+in.url+"/retry").start("conversations", "retry", "-c", "callers.yaml").expect(1, "229")
	d.expectCalls(in, "/first poison", "/first failure", "/retry failure")
	daemon.stop()
}
