package dispatcher_test

import (
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

func TestAScriptIsNotRepeatedThoughItsResumedRunWasStoppedToo(t *testing.T) {
	inWorld(t, shop([]estate.Fault{{Match: "[T2]", Hang: true, Times: 1}}, 3*second, 2*second, second), func(w *world) {
		w.limits = "max_readers: 1"
		job := w.jobs("script", "task: sql, options: {statement: 'UPDATE STATISTICS {table}'}")[0]
		run := w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Scheduled})
		simtest.AwaitStarts(w, w.server, 2)
		resume := func() {
			w.restart()
			run = w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Resumed, Resumes: run.Wait()})
		}
		w.server.StallLogins(true)
		resume()
		w.pass(time.Second)
		w.server.StallLogins(false)
		resume()
		w.expect(run, history.RunFailed, history.Counts{Done: 1, Skipped: 1, Failed: 1})
		if sent := w.started(""); len(sent) != 3 {
			w.Errorf("sent %+v", sent)
		}
	})
}

func TestAResumedRunBacksUpWhatHadToBeSkippedBefore(t *testing.T) {
	e := shop([]estate.Fault{{Match: "[Shop]", Hang: true, Times: 1}}, second)
	e.Databases = append(e.Databases, estate.Database{Name: "Other", State: estate.Offline})
	inWorld(t, e, func(w *world) {
		job := w.jobs("full", "task: backup, databases: [user]")[0]
		run := w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Scheduled})
		w.pass(time.Minute)
		w.restart()
		w.server.ChangeDatabase("Other", func(db *estate.Database) { db.State = estate.Online })
		w.expect(w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Resumed, Resumes: run.Wait()}), history.Succeeded, history.Counts{Done: 2})
	})
}
