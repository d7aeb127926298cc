package dispatcher_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

func (w *world) kills() int {
	return len(slices.DeleteFunc(slices.Clone(w.server.Events()), func(e simulator.Event) bool {
		return e.Event != "start" || !strings.HasPrefix(e.SQL, "KILL")
	}))
}

func TestAbortCancelsWhatRunsAndStartsNothing(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T2]", Hang: true}}, 3*second, 2*second, second), func(w *world) {
		w.limits = "max_readers: 1"
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 2)
		run.Abort(false)
		record := w.expect(run, history.RunAborted, history.Counts{Done: 1, Aborted: 2})
		w.expectClean()
		if ended := simtest.Ended(w.server); record.Cancelled != 1 || len(ended) != 2 || ended[1].Outcome != "cancelled" || w.kills() != 0 {
			w.Errorf("%d cancelled, %d kills: %+v", record.Cancelled, w.kills(), ended)
		}
	})
}

func TestAbortKillsADeafSessionAndWaitsForItsRollback(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true, RollbackSeconds: 20}}, second), func(w *world) {
		stranger := w.server.Connect("maintd", "Shop") // even one that goes by our name
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		run.Abort(false)
		if w.pass(4 * time.Second); w.kills() != 0 {
			w.Error("killed before 5 s had passed")
		}
		w.pass(11 * time.Second)
		if l := run.Progress().Readers[0].Lingering; l == nil || !l.RollingBack || l.Percent < 40 || l.Percent > 60 {
			w.Errorf("halfway through the rollback: %+v", l)
		}
		w.expect(run, history.RunAborted, history.Counts{Aborted: 1})
		if ended := simtest.Ended(w.server); len(ended) != 1 || ended[0].Outcome != "killed" || w.kills() != 1 || !stranger.Alive() {
			w.Errorf("%d kills: %+v", w.kills(), ended)
		}
		stranger.Close()
		w.expectClean()
	})
}

func TestAReusedSessionIDIsNeverKilled(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true}}, second), func(w *world) {
		run := w.start("stats", fullScan)
		ours := simtest.AwaitStarts(w, w.server, 1).SPID
		// The session outlives its connection, and ends while maintd cannot look.
		w.server.StallLogins(true)
		w.server.DropConnections()
		w.pass(time.Second)
		w.server.Kill(ours)
		w.pass(time.Second)
		var strangers []simulator.Client
		for len(strangers) == 0 || strangers[len(strangers)-1].ID() != ours {
			strangers = append(strangers, w.server.Connect("maintd", "Shop"))
		}
		w.server.StallLogins(false)
		run.Abort(false)
		if record := w.expect(run, history.RunAborted, history.Counts{Aborted: 1}); record.SessionsLeft || w.kills() != 0 {
			w.Errorf("%d kills; sessions left: %v", w.kills(), record.SessionsLeft)
		}
		for _, stranger := range strangers {
			if !stranger.Alive() {
				w.Errorf("session %d was killed", stranger.ID())
			}
			stranger.Close()
		}
		w.expectClean()
	})
}

func TestASessionThatCouldNotBeReachedIsEndedByTheNextRun(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true, Times: 1}}, second), func(w *world) {
		run := w.start("stats", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		w.server.StallLogins(true)
		w.server.DropConnections()
		run.Abort(false)
		if !w.expect(run, history.RunAborted, history.Counts{Aborted: 1}).SessionsLeft {
			w.Fatal("the server was called free")
		}
		w.server.StallLogins(false)
		w.expect(w.start("stats", fullScan), history.Succeeded, history.Counts{Done: 1})
		simtest.Overlap(w, w.server.Events())
		w.expectClean()
	})
}

func TestAbortSaysWhenItMayNotKill(t *testing.T) {
	e := shop([]estate.Fault{{Match: "[T1]", Deaf: true}}, second)
	e.Server.Denied = []string{"ALTER ANY CONNECTION"}
	inWorld(t, e, func(w *world) {
		run := w.start("stats", fullScan)
		ours := simtest.AwaitStarts(w, w.server, 1).SPID
		run.Abort(false)
		w.pass(time.Minute)
		if l := run.Progress().Readers[0].Lingering; l == nil || !strings.Contains(l.Problem, "ALTER ANY CONNECTION") {
			w.Errorf("%+v", l)
		}
		w.server.Kill(ours)
		w.expect(run, history.RunAborted, history.Counts{Aborted: 1})
	})
}

func TestASessionThatCouldNotBeReachedIsEndedByARunUnderWay(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T1]", Deaf: true, Times: 1}}, second), func(w *world) {
		first := w.start("first", fullScan)
		simtest.AwaitStarts(w, w.server, 1)
		waiting := w.start("waiting", fullScan)
		w.pass(time.Minute)
		w.server.StallLogins(true)
		w.server.DropConnections()
		first.Abort(false)
		w.expect(first, history.RunAborted, history.Counts{Aborted: 1})
		w.server.StallLogins(false)
		w.expect(waiting, history.Succeeded, history.Counts{Done: 1})
		simtest.Overlap(w, w.server.Events())
		w.expectClean()
	})
}
