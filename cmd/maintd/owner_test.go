package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

const twoJobs = `
servers: {prod: {dsn: '$DSN', max_readers: 2}}
jobs:
  first: {server: prod, task: update-stats, options: {tables: [T1]}}
  second: {server: prod, task: update-stats, options: {tables: [T2, T3]}}
`

var hangs = estate.Fault{Hang: true}

func TestAbortFromAnotherTerminal(t *testing.T) {
	for name, fault := range map[string]estate.Fault{"hang": {Match: "[T2]", Hang: true}, "deaf": {Match: "[T2]", Deaf: true, RollbackSeconds: 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, faulty(simtest.Shop(300, 200, 100), fault), simulator.Options{})
			run := d.start(updateStats("--readers", "1")...)
			hung := simtest.AwaitStarts(t, d.server, 2)
			d.start("status").expect(0, fmt.Sprint(hung.SPID), "Shop.dbo.T2", "UPDATE STATISTICS")
			d.start("queue").expect(0, "1/1")
			d.start("run", "--abort", "misspelt").expect(1, "none was aborted")
			abort := d.start("run", "--abort").expect(0, "1 done, 0 skipped, 0 failed, 1 cancelled, 1 never started")
			if fault.Deaf && !strings.Contains(abort.text(), fmt.Sprintf("session %d is rolling back", hung.SPID)) {
				t.Errorf("no rollback was shown:\n%s", abort.text())
			}
			d.expectIdle()
			run.expect(3, "aborted")
			d.start("run", "--abort").expect(0, "Nothing is running")
			d.start("conversations").expect(0, "No conversation is open")
		})
	}
}

func TestCallersShareAnOwnerAndCtrlCAbortsOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(100, 100, 100), hangs), fast)
	d.write("maintd.yaml", twoJobs)
	owner := d.start("run", "first")
	simtest.AwaitStarts(t, d.server, 1)
	d.start("run", "first").expect(1, "already running")
	guest := d.start("run", "second")
	simtest.AwaitStarts(t, d.server, 2)

	// The owner's reader goes to the guest's waiting table, in the owner's process.
	if err := owner.Process.Signal(os.Interrupt); err != nil {
		t.Skip(err)
	}
	simtest.AwaitStarts(t, d.server, 3)
	d.until("the first run has ended", func() bool { return len(ask[inspect.Status](d, 0, "status").Runs) == 1 })
	if status := ask[inspect.Status](d, 0, "status"); status.Owner != owner.Process.Pid || status.Runs[0].Run.Job != "second" {
		t.Errorf("%+v", status)
	}
	_ = guest.Process.Signal(os.Interrupt)
	guest.expect(3, "2 cancelled")
	owner.expect(3, "1 cancelled", "stays until they end")
	if most := simtest.Overlap(t, d.server.Events()); most != 2 {
		t.Errorf("%d statements at once", most)
	}
	d.expectIdle()
}

func TestAbortWorksWhenTheOwnerIsDead(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(100), estate.Fault{Deaf: true}), fast)
	run := d.start(updateStats()...)
	simtest.AwaitStarts(t, d.server, 1)
	run.crash()
	d.start("status").expect(0, "may have left sessions")
	d.start("run", "--abort").expect(1, "--dsn")
	d.start("run", "--abort", "--dsn", "$DSN").expect(0, "aborted", "1 cancelled")
	d.expectIdle()
}

func TestKilledAtFiftyMomentsTheNextRunCompletesTheWork(t *testing.T) {
	t.Parallel()
	const readers, tables = 3, 12
	d := newDesk(t, simtest.Shop(slices.Repeat([]int64{4000}, tables)...), simulator.Options{Speed: 50})
	random := rand.New(rand.NewPCG(1, 2))
	interrupted := 0
	for round := range 50 {
		for i := range tables {
			d.server.Write("Shop", fmt.Sprint("dbo.T", i+1), 1000)
		}
		before, args := len(simtest.Ended(d.server)), updateStats("--readers", fmt.Sprint(readers), "--quiet")
		run := d.start(args...)
		// Any moment will do: while it starts or plans, among the statements, or as it ends.
		if starts := random.IntN(tables + 4); starts > 3 {
			simtest.AwaitStarts(t, d.server, before+starts-3)
			time.Sleep(time.Duration(random.IntN(12_000)) * time.Microsecond)
		} else {
			time.Sleep(time.Duration(random.IntN(80_000)) * time.Microsecond)
		}
		run.crash()

		if next := d.start(args[:len(args)-1]...).expect(0); strings.Contains(next.text(), "was interrupted") {
			interrupted++
		}
		d.expectIdle()
		if sent := len(simtest.Ended(d.server)) - before; sent < tables || sent > tables+readers {
			t.Fatalf("round %d: %d statements for %d tables", round, sent, tables)
		}
		for _, table := range d.server.Databases()[4].Tables {
			if table.Statistics[0].Modified != 0 {
				t.Fatalf("round %d: %s was left", round, table.Name)
			}
		}
	}
	if simtest.Overlap(t, d.server.Events()); interrupted < 10 {
		t.Errorf("only %d runs were found interrupted", interrupted)
	}
	d.start("conversations").expect(0, "No conversation is open")
}

func TestCrashesCountTowardsPoison(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(100, 900), estate.Fault{Match: "[T1]", Deaf: true}), fast)
	d.write("maintd.yaml", "servers: {prod: {dsn: '$DSN', max_readers: 1}}\njobs: {stats: {server: prod, task: update-stats}}")
	for crashes := 1; crashes <= broker.MaxDeliveries; crashes++ {
		run := d.start("run", "stats")
		simtest.AwaitStarts(t, d.server, 1+crashes)
		run.crash()
		d.server.Write("Shop", "dbo.T2", 1000) // larger, yet it must wait for the unfinished table
	}
	d.start("run", "stats").expect(1, "was interrupted", "quarantined after 5 failed deliveries", "1 done")
	simtest.Overlap(t, d.server.Events()) // each predecessor's session was ended first
	d.expectIdle()

	d.start("status").expect(0, "1 quarantined conversation")
	open := ask[struct{ Conversations []broker.Status }](d, 0, "conversations").Conversations
	d.start("conversations", "show", fmt.Sprint(open[0].ID)).expect(0, "Shop.dbo.T1", "sent", "quarantined")
	d.server.ClearFaults()
	d.start("conversations", "retry").expect(0, "1 done")
	d.start("conversations").expect(0, "No conversation is open")
}

func TestPausesAndDisabledQueuesOutliveTheirCommand(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(100, 100, 100), fast)
	d.write("maintd.yaml", twoJobs)
	d.start("run", "first").expect(0)
	d.start("pause", "secnod").expect(2, "second")
	d.start("pause", "second", "--until", "2h").expect(0, "Paused: second on every server")
	d.start("queue", "disable", "maintenance").expect(0, "disabled")
	run := d.start("run", "second")
	held := func(reason string) func() bool {
		return func() bool { return strings.Contains(d.start("queue").expect(0).text(), "2: "+reason) }
	}
	d.until("the queue holds the steps", held(""))
	d.start("queue", "enable").expect(0)
	d.until("the pause holds them", held("paused"))
	if len(simtest.Ended(d.server)) != 1 {
		t.Error("a held step ran")
	}
	d.start("resume").expect(0, "Nothing is paused")
	run.expect(0, "2 done")
}

func TestAStateDirectoryDeletedMidRunStopsTheStatements(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(300, 200, 100), hangs), fast)
	run := d.start(updateStats("--readers", "2", "--state", "state")...)
	simtest.AwaitStarts(t, d.server, 2)
	if err := os.RemoveAll(filepath.Join(d.dir, "state")); err != nil {
		t.Skip(err)
	}
	run.expect(1, "deleted")
	if d.expectIdle(); len(simtest.Ended(d.server)) != 2 {
		t.Errorf("%+v", simtest.Ended(d.server))
	}
}

func TestAnUnusableStateDirectoryStartsNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(100), fast)
	d.start(updateStats("--state", strings.Repeat("long", 30))...).expect(2, "too long")
	d.write("file", "")
	d.start(updateStats("--state", "file")...).expect(1, "--state")
	d.start("pause", "--state", "damaged").expect(0)
	d.write("damaged/maintd.db", strings.Repeat("not a database ", 1000))
	d.start(updateStats("--state", "damaged")...).expect(1, "damaged")
	d.start("history", "--state", "damaged").expect(1, "damaged")
	if len(d.server.Events()) > 0 {
		t.Error("it logged in")
	}
	if runs := ask[struct{ Runs []history.Run }](d, 0, "history", "--state", "unused").Runs; runs == nil || len(runs) > 0 {
		t.Errorf("an unused directory has the runs %v", runs)
	}
}
