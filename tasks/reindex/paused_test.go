package reindex

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// long is an estate whose first index takes many minutes to rebuild.
func long() estate.Estate {
	e := simtest.Shop(10_000_000)
	table := &e.Databases[0].Tables[0]
	table.Indexes = append(table.Indexes, estate.Index{Name: "IX", Kind: estate.Nonclustered, Storage: estate.Storage{Pages: 2000, Fragmentation: 50}})
	return e
}

// closeWindowOn starts the first rebuild, and cancels it after a while.
func (r rig) closeWindowOn(task tasks.Task) (tasks.Work, tasktest.Attempt) {
	r.Base.Window = time.Hour
	work := r.measured(task)
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Minute)
	defer cancel()
	a := r.Step(ctx, task, r.Input("Shop"), work, work.Steps[0])
	if a.Err == nil || !r.paused() {
		r.Fatalf("not paused: %v", a.Err)
	}
	return work, a
}

func (r rig) paused() bool { return r.server.Table("Shop", "dbo.T1").Indexes[0].Resumable != nil }

func TestPausedAtTheCloseAndResumedFirst(t *testing.T) {
	simulate(t, long(), func(r rig) {
		task := r.task("")
		work, _ := r.closeWindowOn(task)
		if next := r.Step(r.Context(), task, r.Input("Shop"), work, work.Steps[1]); sqlserver.Classify(next.Err) != sqlserver.Busy {
			r.Errorf("the table's next rebuild: %v", next.Err)
		}
		if work = r.plan(task).Work[0]; !work.First || work.Steps[0].Pages >= 7_000_000 || work.Steps[0].Stop != tasks.KeepsProgress {
			r.Errorf("%+v", work)
		}
		r.expect(r.succeed("statistics: true").Statements(), "[PK_T1] ON [dbo].[T1] RESUME WITH (MAXDOP = 4, WAIT_AT_LOW_PRIORITY (", "[IX] ON [dbo].[T1] REBUILD")
		if r.paused() || r.facts(tasks.Residue) > 0 {
			r.Error("something is left")
		}
		r.expect(r.succeed("").Statements())
		r.noneRefused()
	})
}

func TestWarnsWhenTheServerWouldDiscardIt(t *testing.T) {
	for _, c := range []struct {
		version  int
		nextRun  time.Duration
		warnings []string
	}{{2022, 7 * 24 * time.Hour, []string{"paused for 1d, and the job next runs at"}}, {2022, 20 * time.Hour, nil}, {2019, 7 * 24 * time.Hour, nil}} {
		e := long()
		e.Server.Version = c.version
		simulate(t, e, func(r rig) {
			task := r.task("")
			r.Base.NextRun = time.Now().Add(c.nextRun)
			_, cancelled := r.closeWindowOn(task)
			settled, done := r.Inspect(task, cancelled)
			if done || settled.Err != nil {
				r.Errorf("%v, %v", done, settled.Err)
			}
			r.expect(append(settled.Warnings, settled.Output), slices.Concat([]string{"was paused"}, c.warnings, []string{"paused at"})...)
		})
	}
}

func TestADeadlockLeavesItPausedAndTheRetryResumes(t *testing.T) {
	e := long()
	e.Faults = []estate.Fault{{Match: "REBUILD", Times: 1, Error: 1205}}
	simulate(t, e, func(r rig) {
		task := r.task("resumable: always")
		work := r.measured(task)
		if a := r.Step(r.Context(), task, r.Input("Shop"), work, work.Steps[0]); sqlserver.Classify(a.Err) != sqlserver.Transient || !r.paused() {
			r.Fatalf("%v", a.Err)
		}
		r.expect(r.carryOut(task, work).Statements(), "[PK_T1] ON [dbo].[T1] RESUME", "[IX] ON [dbo].[T1] REBUILD")
	})
}

func TestAbandonDiscardsOnlyTheJobsOwn(t *testing.T) {
	simulate(t, long(), func(r rig) {
		task := r.task("")
		r.closeWindowOn(task)
		for _, c := range []struct {
			job       string
			discarded []string
		}{{"another", nil}, {r.Base.Job, []string{"PK_T1 on [Shop].[dbo].[T1]"}}} {
			r.Base.Job = c.job
			discarded, err := task.(tasks.Abandoner).Abandon(r.Context(), r.Input("Shop"))
			r.expect(discarded, c.discarded...)
			if left := c.discarded == nil; err != nil || r.paused() != left || r.facts(tasks.Residue) > 0 != left {
				r.Errorf("job %s: %v, paused %v", c.job, err, r.paused())
			}
		}
	})
}

func TestSomeoneElsesPausedRebuildIsLeftAlone(t *testing.T) {
	simulate(t, long(), func(r rig) {
		task := r.task("")
		work, _ := r.closeWindowOn(task)
		// A DBA aborts ours and starts their own, so our record of the index is stale.
		r.changeIndex("dbo.T1", 0, func(i *estate.Index) {
			i.Resumable = &estate.Resumable{Percent: 40, Statement: "ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON)"}
		})
		const found = "someone else has a resumable operation on [PK_T1], paused at 40%"
		if err := r.Step(r.Context(), task, r.Input("Shop"), work, work.Steps[0]).Err; sqlserver.Classify(err) != sqlserver.Busy {
			r.Errorf("a step that was planned before: %v", err)
		}
		r.expect(r.succeed("max_pages: 1500").Warnings, found) // the table needs nothing
		report := r.Driver.Run(r.task(""))
		r.expect([]string{fmt.Sprint(report.Err)}, found)
		r.expect(report.Statements())
		r.expect(report.Warnings, found)
		if discarded, err := task.(tasks.Abandoner).Abandon(r.Context(), r.Input("Shop")); err != nil || discarded != nil || !r.paused() {
			r.Errorf("%v, %v", discarded, err)
		}
	})
}

func TestADiscardedRebuildStartsAfresh(t *testing.T) {
	simulate(t, long(), func(r rig) {
		r.closeWindowOn(r.task(""))
		time.Sleep(25 * time.Hour)
		r.expect(changes(r.succeed("resumable: never")), "[PK_T1] ON [dbo].[T1] REBUILD", "[IX]")
		if n := r.facts(tasks.Residue); n != 0 {
			r.Errorf("%d records of paused rebuilds", n)
		}
	})
}

func TestARebuildThatFinishedUnseenIsNotRepeated(t *testing.T) {
	simulate(t, simtest.Shop(2000), func(r rig) {
		task := r.task("")
		work := r.measured(task)
		if _, done := r.Inspect(task, tasktest.Attempt{Execution: tasks.Execution{Input: r.Input("Shop"), Step: work.Steps[0]}}); done {
			r.Error("done before it ran")
		}
		if _, done := r.Inspect(task, r.carryOut(task, work).Attempts[0]); !done {
			r.Error("not done after it ran")
		}
		r.expect(r.carryOut(task, work).Skipped(), "it has been rebuilt or switched")
	})
}

func TestAPauseIsReportedAfterAnyFailure(t *testing.T) {
	for want, fail := range map[string]func(rig){
		"(error 1222); the rebuild stays paused at 100%": func(r rig) {
			<-r.server.Connect("app", "Shop").Lock("dbo.T1", simulator.IntentShared)
		},
		"(error 9002); the rebuild stays paused at 0%": func(r rig) { r.server.AddFault(estate.Fault{Match: "REBUILD", Error: 9002}) },
	} {
		simulate(t, simtest.Shop(2000), func(r rig) {
			fail(r)
			report := r.Driver.Run(r.task("resumable: always"))
			r.expect([]string{fmt.Sprint(report.Err)}, want)
			r.expect(report.Warnings, "was paused", "the server discards")
		})
	}
}

func TestARebuildDiscardedAfterPlanningIsNotSkipped(t *testing.T) {
	simulate(t, long(), func(r rig) {
		task := r.task("indexes: PK_T1")
		r.closeWindowOn(task)
		work := r.plan(task).Work[0]
		r.changeIndex("dbo.T1", 0, func(i *estate.Index) { i.Resumable = nil })
		r.expect(r.carryOut(task, work).Statements(), "[PK_T1] ON [dbo].[T1] REBUILD")
	})
}
