package sqltask

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

func simulate(t *testing.T, e estate.Estate, test func(*testing.T, *simulator.Server, *tasktest.Driver)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := simtest.Start(t, e, simulator.Options{})
		test(t, server, tasktest.Connect(t, server.DSN(), server))
	})
}

// statementOption writes a script as a config has one of several lines.
func statementOption(script string) string {
	return "statement: |-\n  " + strings.ReplaceAll(script, "\n", "\n  ")
}

func sent(server *simulator.Server, statement string) bool {
	return slices.ContainsFunc(server.Events(), func(e simulator.Event) bool { return e.SQL == statement })
}

func TestBatchesShareOneSessionThatIsThenClosed(t *testing.T) {
	simulate(t, simtest.Shop(), func(t *testing.T, server *simulator.Server, d *tasktest.Driver) {
		report := d.Run(configtest.Task(t, Definition, statementOption("BEGIN TRAN\nGO 2\nPRINT @@TRANCOUNT PRINT DB_NAME()\nGO\nCOMMIT\nGO 2")))
		synctest.Wait()
		if a := report.Attempts[0]; report.Err != nil || a.Output != "2\nShop" || !a.Step.Once || len(server.Sessions()) > 0 {
			t.Errorf("%v; output %q; sessions %v", report.Err, a.Output, server.Sessions())
		}
	})
}

func TestFailuresAreNeverSkipsOrSuccesses(t *testing.T) {
	for _, c := range []struct {
		script, want     string
		fault            estate.Fault
		once, repeatable sqlserver.Class
		rolledBack       bool
	}{
		{script: `PRINT 1 RAISERROR('later', 16, 1) PRINT 2`, want: "later"},
		{script: "PRINT 1\nGO\nUSE Missing\nGO\nPRINT 'never'", want: "the batch at line 3"},
		{script: `PRINT 1 UPDATE STATISTICS Missing`, want: "2706"},
		{script: `PRINT 1 BEGIN TRAN`, want: "left a transaction open", rolledBack: true},
		{script: `PRINT 1 BEGIN TRAN RAISERROR('the cause', 16, 1)`, want: "the cause", rolledBack: true},
		{`PRINT 1 UPDATE STATISTICS T1`, "1205", estate.Fault{Error: 1205}, sqlserver.Permanent, sqlserver.Transient, false},
		{`PRINT 1 UPDATE STATISTICS T1`, "1222", estate.Fault{Error: 1222}, sqlserver.Permanent, sqlserver.Busy, false},
		{`PRINT 1 UPDATE STATISTICS T1`, "922", estate.Fault{Error: 922}, sqlserver.Permanent, sqlserver.Transient, false},
		{`PRINT 1 UPDATE STATISTICS T1`, "lost", estate.Fault{DropConnection: true}, sqlserver.Permanent, sqlserver.Transient, false},
		{`PRINT 1 UPDATE STATISTICS T1`, "824", estate.Fault{Error: 824}, sqlserver.Corrupt, sqlserver.Corrupt, false},
	} {
		simulate(t, simtest.Shop(1), func(t *testing.T, server *simulator.Server, d *tasktest.Driver) {
			server.AddFault(c.fault)
			for repeatable, class := range map[string]sqlserver.Class{"false": c.once, "true": c.repeatable} {
				a := d.Run(configtest.Task(t, Definition, "repeatable: "+repeatable+"\n"+statementOption(c.script))).Attempts[0]
				if a.Err == nil || !strings.Contains(a.Err.Error(), c.want) || sqlserver.Classify(a.Err) != class || a.Step.Once != (repeatable == "false") ||
					!strings.HasPrefix(a.Output, "1") || sent(server, "PRINT 'never'") || sent(server, "ROLLBACK TRANSACTION") != c.rolledBack {
					t.Errorf("%s, repeatable %s: class %d: %v; output %q", c.script, repeatable, sqlserver.Classify(a.Err), a.Err, a.Output)
				}
			}
		})
	}
}

func plan(t *testing.T, d *tasktest.Driver, options string) (tasks.Task, tasks.Plan) {
	t.Helper()
	task := configtest.Task(t, Definition, options)
	plan, err := task.Plan(t.Context(), d.Input("Shop"))
	if err != nil {
		t.Fatal(err)
	}
	return task, plan
}

func TestACancelledScriptIsRolledBackBeforeItReturns(t *testing.T) {
	simulate(t, simtest.Shop(), func(t *testing.T, server *simulator.Server, d *tasktest.Driver) {
		task, p := plan(t, d, `statement: BEGIN TRAN PRINT 'begun' WAITFOR DELAY '01:00:00' COMMIT`)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		a := d.Step(ctx, task, d.Input("Shop"), p.Work[0], p.Work[0].Steps[0])
		if !errors.Is(a.Err, context.Canceled) || a.Output != "begun" || !sent(server, "ROLLBACK TRANSACTION") {
			t.Errorf("%v; output %q", a.Err, a.Output)
		}
	})
}

func TestEachTableOfAnAwkwardEstate(t *testing.T) {
	simulate(t, simtest.Sample(t, "awkward"), func(t *testing.T, server *simulator.Server, d *tasktest.Driver) {
		report := d.Run(configtest.Task(t, Definition, `{writes: false, statement: "PRINT '{table}' DBCC CHECKTABLE ('{table}') WITH NO_INFOMSGS"}`))
		var want int
		for _, db := range server.Databases() {
			for _, table := range db.Tables {
				if db.State == estate.Online && !table.View {
					want++
				}
			}
		}
		for _, a := range report.Attempts {
			if a.Output != sqlserver.Name(a.Schema, a.Table) {
				t.Errorf("%s.%s printed %q: %v", a.Schema, a.Table, a.Output, a.Err)
			}
		}
		if len(report.Attempts) != want {
			t.Errorf("%d tables, not %d", len(report.Attempts), want)
		}
	})
}

func TestWhatIsLeftOut(t *testing.T) {
	e := simtest.Shop(1, 1, 1, 1)
	e.Databases[0].Tables[3].Name = "it's"
	simulate(t, e, func(t *testing.T, server *simulator.Server, d *tasktest.Driver) {
		const options = `{tables: "dbo.%, -T3", statement: "PRINT 'PRINT ''{table}'''"}`
		task, p := plan(t, d, options)
		if len(p.Work) != 2 || len(p.Skips) != 1 || !p.Skips[0].Fails || !slices.Equal(p.Matched, task.Profile().MustMatch) {
			t.Fatalf("%+v", p)
		}
		server.DropTable("Shop", "dbo.T1")
		if a := d.CarryOut(task, d.Input("Shop"), p).Attempts; a[0].Skipped == "" || len(a[0].Statements) > 0 || a[1].Output == "" {
			t.Errorf("after a drop: %+v", a)
		}
		other := configtest.Task(t, Definition, `statement: PRINT '{table}'`)
		if report := d.CarryOut(other, d.Input("Shop"), tasks.Plan{Work: p.Work}); report.Err == nil || len(report.Statements()) > 0 {
			t.Errorf("another script ran on this one's plan: %v", report.Statements())
		}

		server.ChangeTable("Shop", "dbo.T2", func(t *estate.Table) { t.Access = estate.NoAccess })
		if err := d.Run(other).Err; err == nil || !strings.Contains(err.Error(), "VIEW DEFINITION") {
			t.Errorf("with a hidden table: %v", err)
		}
		server.ChangeDatabase("Shop", func(d *estate.Database) { d.ReadOnly = true })
		if _, p := plan(t, d, options); len(p.Work) > 0 || !strings.Contains(p.Skips[0].Reason, "writes: false") {
			t.Errorf("read-only: %+v", p)
		}
	})
}
