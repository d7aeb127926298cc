package dispatcher_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// errand plans on its own server, and has the statistics of T1 to T3 updated on another.
type errand struct {
	Target string `yaml:"target"`
	// Later has a step on the run's own server ask for that work.
	Later bool `yaml:"later"`
	// Back has each of those steps ask for one more on the run's own server.
	Back bool `yaml:"back"`
}

func (*errand) Validate(string) error { return nil }
func (*errand) Profile() tasks.Profile {
	return tasks.Profile{Queue: tasks.Maintenance, Databases: "user"}
}

func (e *errand) Plan(context.Context, tasks.Input) (tasks.Plan, error) {
	if e.Later {
		return tasks.Plan{Work: []tasks.Work{{Steps: []tasks.Step{{Kind: "ask"}}}}}, nil
	}
	return tasks.Plan{Work: e.work()}, nil
}

func (e *errand) work() (work []tasks.Work) {
	for _, table := range []string{"T1", "T2", "T3"} {
		work = append(work, tasks.Work{Schema: "dbo", Table: table, Server: e.Target, Steps: []tasks.Step{{Kind: "scan", Target: table}}})
	}
	return work
}

func (*errand) Statement(_ tasks.Input, step tasks.Step, _ tasks.Grant) string {
	return "UPDATE STATISTICS " + sqlserver.Name("dbo", step.Target) + " WITH FULLSCAN"
}

func (e *errand) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	if x.Step.Kind == "ask" {
		return tasks.Result{More: e.work()}, nil
	}
	if x.Step.Kind == "report" {
		return tasks.Result{}, nil
	}
	var result tasks.Result
	if e.Back {
		result.More = []tasks.Work{{Table: "report on " + x.Table, Steps: []tasks.Step{{Kind: "report"}}}}
	}
	_, err := x.Exec(ctx, e.Statement(x.Input, x.Step, x.Grant))
	return result, err
}

// withSpare has a second server, which allows one reader and where each table takes a minute.
func withSpare(t *testing.T, faults []estate.Fault, test func(w *world, spare *simulator.Server)) {
	other := shop(faults, 60*second, 60*second, 60*second)
	other.Server.Name = "SPARE"
	inWorldAt(t, 1, []estate.Estate{shop(nil, second), other}, func(w *world) { test(w, w.servers[1]) })
}

// errandAndScan returns an errand from db1, and an ordinary job on the spare.
func (w *world) errandAndScan(options string) (errandJob, scan config.Job) {
	w.Helper()
	text := fmt.Sprintf(`
servers:
  db1: {dsn: '%s', max_readers: 4}
  spare: {dsn: '%s', max_readers: 1}
jobs:
  errand: {server: db1, task: errand, options: {%s}}
  scan: {server: spare, %s}
`, w.dsn(w.server), w.dsn(w.servers[1]), options, fullScan)
	definition := tasks.Definition{Name: "errand", New: func() tasks.Task { return &errand{} }}
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: []byte(text)}, append(slices.Clone(allTasks), definition))
	w.must(err)
	return c.Jobs[0], c.Jobs[1]
}

func (w *world) startJob(job config.Job) *dispatcher.Run {
	w.Helper()
	return w.startAs(dispatcher.Request{Job: job, Trigger: dispatcher.Manual})
}

func (w *world) expectNothingLeftOn(server *simulator.Server) {
	w.Helper()
	w.pass(time.Second)
	if i := slices.IndexFunc(server.Sessions(), func(s simulator.Session) bool { return s.Program == "maintd" }); i >= 0 {
		w.Errorf("session left: %+v", server.Sessions()[i])
	}
	marks, err := w.log.MarksLeft()
	if w.must(err); len(marks) > 0 {
		w.Errorf("marks left: %+v", marks)
	}
}

func TestWorkOnAnotherServerKeepsToThatServersLimits(t *testing.T) {
	for options, tables := range map[string]int{"target: spare": 3, "target: spare, later: true": 4, "target: spare, back: true": 6} {
		withSpare(t, nil, func(w *world, spare *simulator.Server) {
			job, scan := w.errandAndScan(options)
			run := w.startJob(job)
			w.pass(time.Second)
			beside := w.startJob(scan)
			w.pass(time.Second)
			if readers := len(run.Progress().Readers) + len(beside.Progress().Readers); readers != 1 {
				w.Errorf("%d readers are at work on the spare", readers)
			}
			w.expect(run, history.Succeeded, history.Counts{Done: tables})
			w.expect(beside, history.Succeeded, history.Counts{Done: 3})
			if there, here := len(finished(spare, "FULLSCAN")), len(finished(w.server, "FULLSCAN")); there != 6 || here != 0 {
				w.Errorf("%d scans on the spare, and %d on the run's own server", there, here)
			}
			w.expectNothingLeftOn(spare)
		})
	}
}

func TestWorkOnAnotherServerHoldsTheJobsLockThere(t *testing.T) {
	withSpare(t, nil, func(w *world, _ *simulator.Server) {
		job, scan := w.errandAndScan("target: spare")
		w.startJob(job)
		w.pass(time.Second)
		w.open() // another machine
		scan.Name = job.Name
		if record := w.startJob(scan).Wait(); !strings.Contains(record.Detail, "already running") {
			w.Errorf("the second run %s: %s", record.Outcome, record.Detail)
		}
	})
}

func TestWorkForAServerThatCannotBeHadFails(t *testing.T) {
	for options, reason := range map[string]string{"target: spar": "the config has no server spar", "target: spare": "it must run on spare"} {
		withSpare(t, nil, func(w *world, spare *simulator.Server) {
			spare.GoAway()
			job, _ := w.errandAndScan(options)
			run := w.startJob(job)
			w.expect(run, history.RunFailed, history.Counts{Failed: 3})
			if detail := w.steps(run, history.Failed)[0].Detail; !strings.Contains(detail, reason) {
				w.Errorf("the step says %q", detail)
			}
		})
	}
}

func TestASessionLostOnAnotherServerIsEndedLater(t *testing.T) {
	endings := map[string]func(w *world, job, scan config.Job, record history.Run){
		"by an abort": func(w *world, job, _ config.Job, record history.Run) {
			w.expect(w.start("other", fullScan), history.Succeeded, history.Counts{Done: 1}) // which sweeps only db1
			orphans, err := dispatcher.Orphans(w.log, dispatcher.Selector{})
			if w.must(err); len(orphans) != 1 || !orphans[0].SessionsLeft {
				w.Fatalf("orphans: %+v", orphans)
			}
			_, err = w.AbortOrphan(w.Context(), job, record, false, func([]sqlserver.Lingering) {})
			w.must(err)
		},
		"by the next runs": func(w *world, job, scan config.Job, _ history.Run) {
			w.expect(w.startJob(scan), history.Succeeded, history.Counts{Done: 3})
			w.expect(w.startJob(job), history.Succeeded, history.Counts{Done: 3})
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			withSpare(t, []estate.Fault{{Match: "FULLSCAN", Times: 1, Deaf: true}}, func(w *world, spare *simulator.Server) {
				proxy := w.proxy(spare)
				job, scan := w.errandAndScan("target: spare")
				run := w.startJob(job)
				w.pass(time.Second)
				proxy.Silence(true)
				run.Abort(false)
				record := run.Wait()
				if !record.SessionsLeft {
					w.Fatalf("no session is said to be left: %+v", record)
				}
				proxy.Silence(false)
				w.restart()
				end(w, job, scan, record)
				w.expectNothingLeftOn(spare)
			})
		})
	}
}

func TestADatabaseThatAnotherServerLacksHasNotVanished(t *testing.T) {
	other := shop(nil, second)
	other.Server.Name = "SPARE"
	other.Databases[0].Name = "Else"
	inWorldAt(t, 1, []estate.Estate{shop(nil, second), other}, func(w *world) {
		job, _ := w.errandAndScan("target: spare")
		w.expect(w.startJob(job), history.RunFailed, history.Counts{Failed: 3})
	})
}

func TestASilentServerHoldsOnlyItsOwnWorkAndAStopDefersThat(t *testing.T) {
	withSpare(t, nil, func(w *world, spare *simulator.Server) {
		w.proxy(spare).Silence(true)
		job, _ := w.errandAndScan("target: spare, later: true")
		job.TimeLimit = 5 * time.Second
		run := w.startJob(job)
		w.pass(time.Second)
		if done, readers := w.steps(run, history.Done), run.Progress().Readers; len(done) != 1 || len(readers) > 0 {
			w.Errorf("done: %+v; readers: %+v", done, readers)
		}
		w.expect(run, history.Incomplete, history.Counts{Done: 1, Deferred: 3})
	})
}

func TestAPlanNamesTheOtherServer(t *testing.T) {
	withSpare(t, nil, func(w *world, _ *simulator.Server) {
		preview := func(options string) planner.Preview {
			job, _ := w.errandAndScan(options)
			plan, err := planner.PreviewJob(w.Context(), job, planner.PreviewOptions{Dialer: w})
			w.must(err)
			return plan
		}
		if plan := preview("target: spare"); len(plan.Tables) != 3 || plan.Tables[0].Server != "spare" {
			w.Errorf("%+v", plan.Tables)
		}
		if plan := preview("target: spar"); len(plan.Tables) > 0 || len(plan.Skips) != 3 || !plan.Skips[0].Fails {
			w.Errorf("%+v", plan)
		}
	})
}
