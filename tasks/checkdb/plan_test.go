package checkdb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

func TestBadOptions(t *testing.T) {
	for options, want := range map[string]string{
		"checks: repair":                               `checks: "repair" is not one of`,
		"checks: []":                                   "names no check",
		"checks: [database, tables]":                   "give it alone",
		"{physical_only: true, data_purity: true}":     "physical_only: ",
		"{physical_only: true, extended_checks: true}": "physical_only: ",
		"{checks: allocation, data_purity: true}":      "need a check of",
		"tables: a":                                    "tables: needs",
		"{checks: split, filegroups: a}":               "filegroups: needs",
		"{checks: filegroups, filegroups: a.b.c}":      "filegroups: ",
		"maxdop: -1":                                   "maxdop: ",
		"replicas: some":                               "replicas: ",
	} {
		if _, err := configtest.Parse(Definition, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func sized(id int32, name string, pages int64) catalog.Table {
	return catalog.Table{ID: id, Schema: "s", Name: name, Partitions: catalog.Partitions{{Used: pages}}}
}

// decide plans for a made-up catalog.
func decide(t *testing.T, options string, in tasks.Input, tables ...catalog.Table) (plan tasks.Plan, statements []string) {
	t.Helper()
	p := planner{Task: configtest.Task(t, Definition, options).(*Task), in: in}
	var groups []fileGroup
	if p.does(oneFilegroup) {
		groups = []fileGroup{{1, "PRIMARY"}, {2, "old]"}}
	}
	plan = p.decide(&catalog.Database{Tables: tables}, groups)
	for _, work := range plan.Work {
		for _, step := range work.Steps {
			statements = append(statements, p.Statement(in, step, tasks.Grant{Cores: 2}))
		}
	}
	return plan, statements
}

func TestEachCommandGetsTheOptionsThatItTakes(t *testing.T) {
	const all = "WITH ALL_ERRORMSGS"
	for options, want := range map[string][]string{
		"": {"DBCC CHECKDB ([a]]b]) " + all + ", MAXDOP = 2;"},
		"{data_purity: true, extended_checks: true, no_index: true}": {
			"DBCC CHECKDB ([a]]b], NOINDEX) " + all + ", DATA_PURITY, EXTENDED_LOGICAL_CHECKS, MAXDOP = 2;"},
		"{checks: Split, physical_only: true, no_index: true, tablock: true}": {
			"DBCC CHECKTABLE (N'[s].[O''N]', NOINDEX) WITH ALL_ERRORMSGS, PHYSICAL_ONLY, TABLOCK, MAXDOP = 2;",
			"DBCC CHECKCATALOG ([a]]b]);",
			"DBCC CHECKALLOC ([a]]b]) " + all + ", TABLOCK;"},
		"{checks: 'tables,filegroups', data_purity: true, filegroups: -primary}": {
			"DBCC CHECKTABLE (N'[s].[O''N]') " + all + ", DATA_PURITY, MAXDOP = 2;",
			"DBCC CHECKFILEGROUP ([old]]]) " + all + ", MAXDOP = 2;"},
	} {
		if _, got := decide(t, options, tasks.Input{Database: tasks.Database{Name: "a]b"}}, sized(1, "O'N", 10)); !slices.Equal(got, want) {
			t.Errorf("%s:\n%s", options, strings.Join(got, "\n"))
		}
	}
}

func TestWhatCannotBeCheckedIsReported(t *testing.T) {
	tables := []catalog.Table{sized(1, "plain", 1), sized(2, "memory", 1), sized(3, "disabled", 1), sized(4, "offline", 1),
		{ID: 5, Name: "view", View: true}, {ID: 6, Name: "indexed view", View: true, Partitions: catalog.Partitions{{}}}}
	tables[1].MemoryOptimized = true
	tables[2].Obstacles = []catalog.Obstacle{{Index: 1, Kind: catalog.Disabled}}
	tables[3].Obstacles = []catalog.Obstacle{{Kind: catalog.Offline}}
	describe := func(plan tasks.Plan) string {
		var parts []string
		for _, work := range plan.Work {
			c, _ := tasks.Decode[check](work.Steps[0].Intent)
			parts = append(parts, fmt.Sprint(c.Scope, " ", work.Table, c.Tables, c.Partial))
		}
		for _, skip := range plan.Skips {
			parts = append(parts, "-"+skip.Table)
		}
		return strings.Join(parts, "; ")
	}
	for _, c := range []struct {
		options   string
		secondary bool
		want      string
	}{
		{"", true, "database [] true; -memory; -disabled; -offline"},
		{"checks: split", false, "tables plain[] false; tables indexed view[] false; catalog [1 4 6] false; -memory; -disabled; -offline"},
		{"{checks: split, tables: plain}", true, "tables plain[] false; allocation [] false; -"},
	} {
		plan, _ := decide(t, c.options, tasks.Input{Database: tasks.Database{Secondary: c.secondary}}, tables...)
		if got := describe(plan); got != c.want {
			t.Errorf("%s: %s", c.options, got)
		}
	}
}

func TestDatabasesThatAreLeftOut(t *testing.T) {
	for _, c := range []struct {
		options string
		db      tasks.Database
		want    string
		fails   bool
	}{
		{"", tasks.Database{State: "offline"}, "could not check: the database is offline", false},
		{"", tasks.Database{State: "suspect"}, "could not check: the database is suspect", true},
		{"checks: split", tasks.Database{State: "online", Name: "tempdb"}, "only with checks: database", true},
		{"", tasks.Database{State: "restoring"}, "the database is restoring", false},
		{"", tasks.Database{State: "recovering"}, "the database is recovering", true},
		{"", tasks.Database{State: "emergency"}, "the database is emergency", true},
		{"", tasks.Database{State: "online", SingleUser: true}, "single-user", true},
		{"updateability: read-write", tasks.Database{State: "online", SingleUser: true}, "single-user", true},
		{"updateability: read-only", tasks.Database{State: "online", SingleUser: true}, "only read-only databases", false},
		{"updateability: read_write", tasks.Database{State: "online", Standby: true}, "only read-write databases", false},
		{"updateability: read-only", tasks.Database{State: "online"}, "only read-only databases", false},
	} {
		plan, err := configtest.Task(t, Definition, c.options).Plan(t.Context(), tasks.Input{Database: c.db})
		if err != nil || len(plan.Work) > 0 || !strings.Contains(plan.Skips[0].Reason, c.want) || plan.Skips[0].Fails != c.fails {
			t.Errorf("%s, %+v: %+v, %v", c.options, c.db, plan, err)
		}
	}
}

func TestDamageIsToldFromFailure(t *testing.T) {
	raised := func(numbers ...int32) error {
		e := &sqlserver.Error{}
		for _, number := range numbers {
			e.All = append(e.All, sqlserver.Message{Number: number, Text: "about (1:2)"})
		}
		return e
	}
	const summary = "CHECKDB found %d allocation errors and %d consistency errors in database 'a'."
	for _, c := range []struct {
		message string
		err     error
		want    bool
	}{
		{"", nil, false},
		{"", raised(8928, 8939), true},
		{"", raised(2570), true},
		{"", raised(7985), true},
		{"", fmt.Errorf("%w: %w", sqlserver.ErrLost, raised(824)), true},
		{fmt.Sprintf(summary, 0, 10), raised(2508), true},
		{fmt.Sprintf(summary, 1, 0), nil, true},
		{fmt.Sprintf(summary, 0, 0), raised(1105, 8921), false},
		{"about (1:2)", raised(1823, 7928), false},
		{"The page (1:143) is invalid.", context.Canceled, true},
		{"Check Catalog Msg 3853, State 1: Attribute", sqlserver.ErrLost, true},
		{"Object ID 5 (object 't'): The operation is not supported with memory optimized tables.", context.Canceled, false},
		{"Warning: NO_INDEX option of checkdb being used.", context.Canceled, false},
	} {
		if got := damage([]string{c.message}, c.err); (got != "") != c.want {
			t.Errorf("%q, %v: %q", c.message, c.err, got)
		}
	}
}

func TestAFindingOfALaterCheckStands(t *testing.T) {
	in := tasks.Input{Memory: &tasktest.Memory{}, Now: time.Now()}
	_ = in.Memory.Record(in.Fact(tasks.Corruption, "before", tasks.Encode(finding{Began: in.Now.Add(-time.Second)})),
		in.Fact(tasks.Corruption, "meanwhile", tasks.Encode(finding{Began: in.Now.Add(time.Second)})))
	cleared, standing, err := clearFindings(in, depth{})
	if err != nil || len(cleared) != 1 || cleared[0].Key != "before" || len(standing) != 1 {
		t.Errorf("cleared %v, standing %v, %v", cleared, standing, err)
	}
}
