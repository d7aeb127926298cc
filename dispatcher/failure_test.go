package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

func TestEachClassOfFailureHasItsOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		fault   estate.Fault
		outcome history.RunOutcome
		tables  history.Counts
		sent    int
	}{
		"vanished":       {estate.Fault{Vanish: true}, history.Succeeded, history.Counts{Done: 2, Skipped: 1}, 1},
		"permanent":      {estate.Fault{Error: 229}, history.RunFailed, history.Counts{Done: 2, Failed: 1}, 1},
		"corrupt":        {estate.Fault{Error: 824}, history.RunFailed, history.Counts{Done: 2, Failed: 1}, 1},
		"log full":       {estate.Fault{Error: 9002}, history.RunFailed, history.Counts{Done: 2, Failed: 1}, 1},
		"four deadlocks": {estate.Fault{Error: 1205, Times: 4}, history.Succeeded, history.Counts{Done: 3}, 5},
		"busy once":      {estate.Fault{Error: 1222, Times: 1}, history.Succeeded, history.Counts{Done: 3}, 2},
		"always busy":    {estate.Fault{Error: 1222}, history.Incomplete, history.Counts{Done: 2, Deferred: 1}, 3},
		"failing over":   {estate.Fault{Error: 40613, Times: 9}, history.Succeeded, history.Counts{Done: 3}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			c.fault.Match = "[T1]"
			inWorld(t, shop([]estate.Fault{c.fault}, 3*second, 2*second, second), func(w *world) {
				w.limits = "max_readers: 1"
				w.expect(w.start("stats", fullScan), c.outcome, c.tables)
				if sent := len(w.started("dbo.T1")); sent != c.sent || w.started("")[1].Object != "dbo.T2" {
					w.Errorf("sent %d times, want %d; the reader went on to %s", sent, c.sent, w.started("")[1].Object)
				}
				w.expectClean()
			})
		})
	}
}

// poisoned runs the job with a table whose connection always drops, and returns its conversation.
func poisoned(w *world) broker.Status {
	w.server.AddFault(estate.Fault{Match: "[T1]", DropConnection: true})
	w.expect(w.start("stats", fullScan), history.RunFailed, history.Counts{Done: 2, Failed: 1})
	w.server.ClearFaults()
	open := w.conversations()
	if sent := len(w.started("dbo.T1")); sent != 5 || len(open) != 1 || open[0].State != broker.Quarantined {
		w.Fatalf("sent %d times: %+v", sent, open)
	}
	if steps, events, _ := w.log.Trace(int64(open[0].ID)); len(events) != 4 || steps[0].Attempts != 5 {
		w.Errorf("the trace has %+v and %+v", steps, events)
	}
	return open[0]
}

func TestPoisonIsQuarantinedUntilItIsDealtWith(t *testing.T) {
	for name, repair := range map[string]func(*world, broker.Status){
		"superseded": func(w *world, _ broker.Status) {
			w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Done: 1})
		},
		"retried": func(w *world, c broker.Status) {
			w.server.Write("Shop", "dbo.T2", 1000)
			q, err := planner.FindQuarantine(w.log, c)
			w.must(err)
			w.expect(w.startAs(dispatcher.Request{Job: w.jobs("stats", fullScan)[0], Trigger: dispatcher.Retry, Only: q.Object}), history.Succeeded, history.Counts{Done: 1})
			if successes, _ := w.log.Latest(history.Succeeded); len(successes) != 0 {
				w.Error("the retry counts as the job's success")
			}
		},
		"cleaned up": func(w *world, c broker.Status) { w.must(w.CleanupConversation(c.ID)) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, shop(nil, 3*second, 2*second, second), func(w *world) {
				repair(w, poisoned(w))
				w.expectClean()
			})
		})
	}
}

func TestPoisonCanDisableItsQueue(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Error: 1205}}, second, second), func(w *world) {
		w.expect(w.start("stats", fullScan+", on_poison: disable_queue"), history.RunFailed, history.Counts{Done: 1, Failed: 1})
		w.server.ClearFaults()
		run := w.start("stats", fullScan)
		w.pass(time.Minute)
		w.expectEvent(run, history.Held, "maintd queue enable")
		w.must(w.broker.Enable(w.conversations()[0].Queue))
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
	})
}

func TestAServerThatReturnsCostsNoTable(t *testing.T) {
	inWorld(t, shop(nil, 5*second, 4*second, 3*second, 2*second, second), func(w *world) {
		w.limits = "max_readers: 2"
		run := w.start("stats", fullScan)
		for range 2 {
			w.pass(3 * time.Second)
			w.server.GoAway()
			w.pass(4 * time.Minute)
			if queues, _ := w.broker.Queues(); !strings.Contains(fmt.Sprint(queues), "cannot reach") {
				w.Errorf("%+v", queues)
			}
			w.server.ComeBack()
			simtest.AwaitStarts(w, w.server, len(w.started(""))+1)
		}
		w.expect(run, history.Succeeded, history.Counts{Done: 5})
		w.expectClean()
	})
}

func TestAServerThatStaysAwayFailsTheRun(t *testing.T) {
	inWorld(t, shop(nil, 5*second, 4*second), func(w *world) {
		w.limits = "max_readers: 1"
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		w.server.GoAway()
		if took := w.expect(run, history.RunFailed, history.Counts{Deferred: 2}).Elapsed(); took < 5*time.Minute || took > 6*time.Minute {
			w.Errorf("gave up after %s", took)
		}
		if took := w.expect(w.start("stats", fullScan), history.RunFailed, history.Counts{}).Elapsed(); took > 0 {
			w.Errorf("a manual run waited %s", took)
		}
		scheduled := w.startAs(dispatcher.Request{Job: w.jobs("stats", fullScan)[0], Trigger: dispatcher.Scheduled})
		w.pass(time.Minute)
		w.server.ComeBack()
		w.expect(scheduled, history.Succeeded, history.Counts{Done: 2})
	})
}

func TestAStepThatMayNotBeRepeatedFailsWhenItsOutcomeIsUnknown(t *testing.T) {
	for keys, want := range map[string]history.RunOutcome{"": history.RunFailed, ", repeatable: true": history.Succeeded} {
		inWorld(t, shop([]estate.Fault{{Match: "hello", DropConnection: true, Times: 1}}, second), func(w *world) {
			if run := w.start("once", "task: sql, options: {statement: PRINT 'hello'"+keys+"}").Wait(); run.Outcome != want {
				w.Errorf("%q: %s", keys, run.Outcome)
			}
		})
	}
}

func TestALoginThatCannotSeeSessionsRepeatsALostStepOnlyOnceItHasEnded(t *testing.T) {
	e := shop([]estate.Fault{{Match: "[T1]", Deaf: true, Times: 1}}, second)
	e.Server.Denied = []string{"VIEW SERVER STATE"}
	inWorld(t, e, func(w *world) {
		run := w.start("stats", fullScan)
		ours := simtest.AwaitStarts(w, w.server, 1).SPID
		w.server.DropConnections()
		w.pass(time.Hour)
		if sent := w.started(""); len(sent) != 1 {
			w.Fatalf("sent %d times", len(sent))
		}
		if l := run.Progress().Readers[0].Lingering; l == nil || !strings.Contains(l.Problem, "VIEW SERVER STATE") {
			w.Errorf("%+v", l)
		}
		w.server.Kill(ours)
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		simtest.Overlap(w, w.server.Events())
	})
}
