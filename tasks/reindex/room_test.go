package reindex

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const mb = 128 // pages

// smallLog is simtest.Shop with a log that cannot grow past 100 MB.
func smallLog(pages ...int64) estate.Estate {
	e := simtest.Shop(pages...)
	e.Databases[0].LogMB, e.Databases[0].LogMaxMB = 100, 100
	return e
}

// backUp takes a backup of the DATABASE, after which only one of the LOG truncates the log.
func (r rig) backUp(what string) {
	s, err := r.Base.Pool.Get(r.Context(), "")
	if err == nil {
		_, err = s.Exec(r.Context(), "BACKUP "+what+" Shop TO DISK = 'NUL'")
		s.Release()
	}
	if err != nil {
		r.Error(err)
	}
}

func (r rig) fillLog(percent float64) {
	r.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogUsedPercent = percent })
}

// begin starts a work's first step, and returns what waits for its end.
func (r rig) begin(task tasks.Task, database string, work tasks.Work) (wait func() tasktest.Attempt) {
	in, ended := r.Input(database), make(chan tasktest.Attempt, 1)
	go func() { ended <- r.Step(r.Context(), task, in, work, work.Steps[0]) }()
	synctest.Wait()
	return func() tasktest.Attempt { return <-ended }
}

// held reports whether an attempt stopped for the log, and must still wait.
func (r rig) held(a tasktest.Attempt) bool {
	r.Helper()
	held, ok := errors.AsType[*tasks.Held](a.Err)
	if !ok {
		r.Fatalf("%s is not held: %v", a.Table, a.Err)
	}
	s, err := r.Base.Pool.Catalog(r.Context(), "Shop")
	if err != nil {
		r.Fatal(err)
	}
	defer s.Release()
	reason, err := held.Look(r.Context(), s)
	if err != nil {
		r.Fatal(err)
	}
	return reason != ""
}

func TestARebuildLargerThanTheLog(t *testing.T) {
	const tooLarge = "it needs 450 MB and the transaction log can spare 80 MB"
	base := func(e *estate.Estate) *estate.Index { return &e.Databases[0].Tables[0].Indexes[0] }
	for name, c := range map[string]struct {
		prepare            func(*estate.Estate)
		options            string
		statement, failure string
	}{
		"goes resumable":       {statement: "RESUMABLE = ON"},
		"without server state": {func(e *estate.Estate) { e.Server.Denied = []string{"VIEW SERVER STATE"} }, "", "RESUMABLE = ON", ""},
		"on Azure":             {func(e *estate.Estate) { e.Server.Edition = estate.AzureDatabase }, "", "RESUMABLE = ON", ""},
		"never resumable":      {options: "resumable: never", statement: "REORGANIZE"},
		"before 2017":          {func(e *estate.Estate) { e.Server.Version = 2016 }, "", "REORGANIZE", ""},
		"offline":              {options: "high: rebuild-offline", failure: tooLarge},
		"offline and minimally logged": {func(e *estate.Estate) { e.Databases[0].Recovery = estate.Simple },
			"resumable: never, high: [rebuild-online, rebuild-offline]", "ONLINE = OFF", ""},
		"a heap": {func(e *estate.Estate) {
			*base(e) = estate.Index{Kind: estate.Heap, Storage: estate.Storage{Pages: 300 * mb, Forwarded: 1_000_000}}
		}, "heaps: true", "", tooLarge},
		"a columnstore": {func(e *estate.Estate) {
			base(e).Kind, base(e).RowGroups = estate.ClusteredColumnstore, []estate.RowGroup{{Rows: 1000, Deleted: 500}}
		}, "columnstore: [rebuild-online, reorganize]", "REORGANIZE", ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := smallLog(300 * mb)
			if c.prepare != nil {
				c.prepare(&e)
			}
			simulate(t, e, func(r rig) {
				task := r.task(c.options)
				report := r.Driver.Run(task)
				if c.failure != "" {
					r.expect(append(changes(report), fmt.Sprint(report.Err)), c.failure)
					return
				}
				last := report.Attempts[len(report.Attempts)-1]
				r.expect(changes(report), c.statement)
				if report.Err != nil || len(report.Skipped()) > 0 || last.Statements[0] != task.Statement(last.Input, last.Step, last.Grant) {
					r.Errorf("not as planned: %v, %q", report.Err, report.Skipped())
				}
			})
		})
	}
}

func TestALogThatHasFilledSincePlanning(t *testing.T) {
	for options, want := range map[string][]string{
		"statistics: true, statistics_options: {sample: full}": {"RESUMABLE = ON", "UPDATE STATISTICS"},
		"resumable: never":      {"REORGANIZE"},
		"high: rebuild-offline": nil,
	} {
		simulate(t, smallLog(40*mb), func(r rig) {
			task := r.task(options)
			work := r.measured(task)
			r.fillLog(70)
			report := r.CarryOut(task, r.Input("Shop"), tasks.Plan{Work: []tasks.Work{work}})
			r.expect(changes(report), want...)
			if (sqlserver.Classify(report.Err) == sqlserver.Busy) != (want == nil) {
				r.Errorf("%s: %v", options, report.Err)
			}
			r.noneRefused()
		})
	}
}

func TestWorkStopsForTheLogAndGoesOnOnceItIsBackedUp(t *testing.T) {
	for options, want := range map[string][]string{
		"":                 {"REBUILD", "RESUME", "RESUME"},
		"high: reorganize": {"REORGANIZE", "REORGANIZE", "REORGANIZE"},
	} {
		simulate(t, smallLog(250*mb), func(r rig) {
			r.backUp("DATABASE")
			task := r.task(options)
			work := r.measured(task)
			a := r.begin(task, "Shop", work)()
			statements := a.Statements
			for range 2 {
				before := r.held(a)
				r.backUp("LOG")
				if !before || r.held(a) {
					r.Fatalf("the backup made no difference to %v", a.Err)
				}
				a = r.begin(task, "Shop", work)()
				statements = append(statements, a.Statements...)
			}
			r.noneRefused()
			r.expect(statements, want...)
			if a.Err != nil || r.paused() {
				r.Errorf("%v", a.Err)
			}
		})
	}
}

func TestWithoutLogBackupsARebuildStaysPausedAndSaysSo(t *testing.T) {
	simulate(t, smallLog(4600*mb), func(r rig) {
		r.backUp("DATABASE")
		report := r.Driver.Run(r.task(""))
		r.expect([]string{fmt.Sprint(report.Err)}, "of at most 100 MB, over the guard's 90%; the rebuild stays paused at 2%")
		r.noneRefused()
	})
}

func TestARebuildIsRolledBackBeforeTheApplicationFillsTheLog(t *testing.T) {
	simulate(t, smallLog(50*mb), func(r rig) {
		task := r.task("")
		wait := r.begin(task, "Shop", r.measured(task))
		r.fillLog(60)
		if a := wait(); sqlserver.Classify(a.Err) != sqlserver.Busy || r.paused() {
			r.Errorf("%v", a.Err)
		}
		r.noneRefused()
	})
}

func TestARebuildIsRolledBackBeforeItFillsAVolumeThatOthersUse(t *testing.T) {
	e := simtest.Shop(500 * mb)
	e.Server.FreeMB = 1000
	simulate(t, e, func(r rig) {
		task := r.task("")
		work := r.measured(task)
		wait := r.begin(task, "Shop", work)
		r.server.Change(func(s *estate.Server) { s.FreeMB = 400 })
		if a := wait(); sqlserver.Classify(a.Err) != sqlserver.Busy {
			r.Errorf("%v", a.Err)
		}
		r.expect(r.carryOut(task, work).Statements(), "REORGANIZE")
		r.noneRefused()
	})
}

func TestRebuildsInOneDatabaseShareItsLog(t *testing.T) {
	simulate(t, smallLog(50*mb, 50*mb), func(r rig) {
		first, second := r.task("tables: T1"), r.task("tables: T2, resumable: never")
		firstWork, secondWork := r.measured(first), r.measured(second)
		wait := r.begin(first, "Shop", firstWork)
		if a := r.begin(second, "Shop", secondWork)(); sqlserver.Classify(a.Err) != sqlserver.Busy || len(a.Statements) > 0 {
			r.Errorf("the second sent %q: %v", a.Statements, a.Err)
		}
		if err := wait().Err; err != nil {
			r.Error(err)
		}
		r.expect(r.carryOut(second, secondWork).Statements(), "REBUILD")
	})
}

func TestAResumableRebuildLeavesTheLogThatAnotherWasPromised(t *testing.T) {
	simulate(t, smallLog(50*mb, 80*mb), func(r rig) {
		first, second := r.task("tables: T1"), r.task("tables: T2")
		firstWork, secondWork := r.measured(first), r.measured(second)
		waitFirst, waitSecond := r.begin(first, "Shop", firstWork), r.begin(second, "Shop", secondWork)
		if err := waitFirst().Err; err != nil {
			r.Error(err)
		}
		if a := waitSecond(); r.held(a) {
			r.Errorf("it still waits: %v", a.Err)
		}
		r.noneRefused()
	})
}

func TestWhatARebuildHasLoggedCountsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		options string
		pages   int64
	}{"a reorganize": {"high: reorganize", 200 * mb}, "a second rebuild": {"resumable: never", 100 * mb}} {
		e := simtest.Shop(500*mb, c.pages)
		e.Databases[0].LogMB, e.Databases[0].LogMaxMB = 1000, 1000
		simulate(t, e, func(r rig) {
			first, second := r.task("tables: T1"), r.task("tables: T2, "+c.options)
			firstWork, secondWork := r.measured(first), r.measured(second)
			wait := r.begin(first, "Shop", firstWork)
			time.Sleep(5 * time.Second) // it has written 460 MB of the 750 that it was promised
			if a := r.begin(second, "Shop", secondWork)(); a.Err != nil || len(a.Statements) != 1 {
				r.Errorf("%s sent %q: %v", name, a.Statements, a.Err)
			}
			if err := wait().Err; err != nil {
				r.Error(err)
			}
		})
	}
}

func TestASizeLimitIsKeptWithoutServerStateAndOnAzure(t *testing.T) {
	for _, server := range []estate.Server{{Denied: []string{"VIEW SERVER STATE"}}, {Edition: estate.AzureDatabase}} {
		for limitMB, want := range map[int64]string{150: "REORGANIZE", 250: "REBUILD", 0: "REBUILD"} {
			e := simtest.Shop(100 * mb)
			e.Server, e.Databases[0].MaxSizeMB = server, limitMB
			simulate(t, e, func(r rig) { r.expect(changes(r.succeed("")), want) })
		}
	}
}

func TestRunsOnOneServerShareItsRoom(t *testing.T) {
	for _, database := range []string{"Shop", "Other"} { // the same filegroup, and only the same volume
		e := simtest.Shop(60*mb, 60*mb)
		e.Databases = append(e.Databases, e.Databases[0].Clone())
		e.Server.FreeMB, e.Databases[1].Name = 100, "Other"
		simulate(t, e, func(r rig) {
			other := rig{r.T, tasktest.Connect(r, r.server.DSN(), r.server), r.server}
			first, second := r.task("tables: T1"), r.task("tables: T2")
			firstWork, secondWork := r.measured(first), other.measured(second)
			wait := r.begin(first, "Shop", firstWork)
			if a := other.begin(second, database, secondWork)(); sqlserver.Classify(a.Err) != sqlserver.Busy || len(a.Statements) > 0 {
				r.Errorf("in %s the second sent %q: %v", database, a.Statements, a.Err)
			}
			if err := wait().Err; err != nil {
				r.Error(err)
			}
		})
	}
}

func TestACopyNeedsAMargin(t *testing.T) {
	for _, c := range []struct {
		pages         int64
		options, want string
	}{{75 * mb, "", "REBUILD"}, {90 * mb, "", "REORGANIZE"}, {75 * mb, "fill_factor: 70", "REORGANIZE"}} {
		e := simtest.Shop(c.pages)
		e.Server.FreeMB = 100
		simulate(t, e, func(r rig) { r.expect(changes(r.succeed(c.options)), c.want) })
	}
}

func TestOurCopyIsDiscardedWhenTheSpaceRunsOut(t *testing.T) {
	shrinkVolume := func(r rig) { r.server.Change(func(s *estate.Server) { s.FreeMB = 40_000 }) }
	discarded := func(r rig, statements []string, err error, want ...string) {
		r.Helper()
		r.expect(append(statements, fmt.Sprint(err)), append(want, "its paused copy was discarded")...)
		if r.paused() || r.facts(tasks.Residue) > 0 {
			r.Error("something is left")
		}
	}
	e := long()
	e.Server.FreeMB = 100_000
	simulate(t, e, func(r rig) { // while it runs
		task := r.task("resumable: always")
		wait := r.begin(task, "Shop", r.measured(task))
		shrinkVolume(r)
		a := wait()
		discarded(r, a.Statements, errors.New(a.Skipped), "REBUILD", "ABORT")
		r.noneRefused()
	})
	simulate(t, e, func(r rig) { // between two looks
		r.server.AddFault(estate.Fault{Match: "REBUILD", Error: 1105})
		task := r.task("resumable: always")
		a := r.begin(task, "Shop", r.measured(task))()
		discarded(r, a.Statements, a.Err, "REBUILD", "ABORT")
	})
	simulate(t, e, func(r rig) { // while it is paused
		task := r.task("indexes: PK_T1")
		r.closeWindowOn(task)
		shrinkVolume(r)
		report := r.Driver.Run(task)
		discarded(r, report.Statements(), report.Err, "ABORT")
		r.noneRefused()
	})
}
