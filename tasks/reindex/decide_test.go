package reindex

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

var enterprise2022 = sqlserver.Server{Edition: sqlserver.Enterprise, Major: 16}

func decideOne(t *testing.T, options string, window time.Duration, one target) (*Task, decision) {
	t.Helper()
	task := configtest.Task(t, Definition, "{"+options+"}").(*Task)
	sv := survey{Table: catalog.Ref{Name: "T"}, MaxCores: 8, Targets: []target{one}}
	return task, task.decide(tasks.Input{Server: enterprise2022, Window: window}, sv)
}

func TestLevels(t *testing.T) {
	const density = "measure: density"
	noOnline, neither := limits{NoOnline: "x"}, limits{NoOnline: "x", NoReorganize: "y"}
	for _, c := range []struct {
		options string
		target  target
		figures figures
		want    string
	}{
		{"", target{Type: clustered}, figures{Fragmentation: 4.99}, ""},
		{"", target{Type: clustered}, figures{Fragmentation: 5}, reorganize},
		{"", target{Type: clustered}, figures{Fragmentation: 29.99}, reorganize},
		{"", target{Type: clustered}, figures{Fragmentation: 30}, rebuildOnline},
		{"", target{Type: clustered, limits: limits{NoReorganize: "y"}}, figures{Fragmentation: 5}, rebuildOnline},
		{"", target{Type: clustered, limits: noOnline}, figures{Fragmentation: 99}, reorganize},
		{"", target{Type: clustered, limits: neither}, figures{Fragmentation: 99}, "skip"},
		{"high: [rebuild-online, rebuild-offline]", target{Type: clustered, limits: noOnline}, figures{Fragmentation: 99}, rebuildOffline},
		{"medium: none", target{Type: clustered}, figures{Fragmentation: 10}, ""},
		{"", target{Type: clustered}, figures{Fixed: true}, ""},
		{"low: rebuild-online", target{Type: clustered}, figures{Fixed: true}, rebuildOnline},
		{density, target{Type: clustered}, figures{Pages: 1, Fragmentation: 99, Density: 75}, ""},
		{density, target{Type: clustered}, figures{Pages: 1, Density: 74}, reorganize},
		{density, target{Type: clustered}, figures{Pages: 1, Density: 59}, rebuildOnline},
		{density, target{Type: clustered, FillFactor: 70}, figures{Pages: 1, Density: 59}, ""},
		{density, target{Type: clustered}, figures{Fixed: true}, ""},
		{"", target{Type: heap}, figures{Fragmentation: 99, Forwarded: 9.9}, ""},
		{"", target{Type: heap}, figures{Forwarded: 10}, rebuildOnline},
		{"", target{Type: xml, limits: noOnline}, figures{Pages: 999, Fragmentation: 99}, ""},
		{"", target{Type: xml, limits: noOnline}, figures{Pages: 1000, Fragmentation: 99}, reorganize},
		{"", target{Type: clusteredColumnstore}, figures{Deleted: 19, SmallGroups: 3}, ""},
		{"", target{Type: clusteredColumnstore}, figures{Deleted: 20}, reorganize},
		{"", target{Type: clusteredColumnstore}, figures{SmallGroups: 4}, reorganize},
		{"small_row_groups: 0", target{Type: clusteredColumnstore}, figures{SmallGroups: 400}, ""},
	} {
		c.target.Figures = &c.figures
		_, d := decideOne(t, c.options, 0, c.target)
		got := strings.Repeat("skip", len(d.skips))
		for _, step := range d.steps {
			got += step.Kind
		}
		if got != c.want {
			t.Errorf("%q, %+v, %+v: got %q, want %q", c.options, c.target, c.figures, got, c.want)
		}
	}
}

func TestStatements(t *testing.T) {
	const (
		all     = "fill_factor: 80, pad_index: true, sort_in_tempdb: true, data_compression: PAGE, low_priority_wait: 0"
		offline = "high: rebuild-offline, columnstore: rebuild-offline, "
	)
	for _, c := range []struct {
		options string
		target  target
		want    string
	}{
		{"", target{Type: clustered}, "REBUILD WITH (ONLINE = ON (WAIT_AT_LOW_PRIORITY (MAX_DURATION = 1 MINUTES, ABORT_AFTER_WAIT = SELF)), RESUMABLE = OFF, MAXDOP = 4)"},
		{all, target{Type: clustered}, "REBUILD WITH (ONLINE = ON, RESUMABLE = OFF, SORT_IN_TEMPDB = ON, FILLFACTOR = 80, PAD_INDEX = ON, DATA_COMPRESSION = PAGE, MAXDOP = 4)"},
		{all, target{Type: clustered, Partition: 3}, "REBUILD PARTITION = 3 WITH (ONLINE = ON, RESUMABLE = OFF, SORT_IN_TEMPDB = ON, DATA_COMPRESSION = PAGE, MAXDOP = 4)"},
		{all, target{Type: heap}, "ALTER TABLE T REBUILD WITH (ONLINE = ON, DATA_COMPRESSION = PAGE, MAXDOP = 4)"},
		{all, target{Type: heap, limits: limits{Sparse: true}}, "ALTER TABLE T REBUILD WITH (ONLINE = ON, MAXDOP = 4)"},
		{offline + all, target{Type: clusteredColumnstore}, "REBUILD WITH (ONLINE = OFF, MAXDOP = 4)"},
		{offline + "data_compression: COLUMNSTORE_ARCHIVE", target{Type: clusteredColumnstore}, "REBUILD WITH (ONLINE = OFF, DATA_COMPRESSION = COLUMNSTORE_ARCHIVE, MAXDOP = 4)"},
		{"high: reorganize, lob_compaction: false", target{Type: nonclustered, Partition: 2}, "REORGANIZE PARTITION = 2 WITH (LOB_COMPACTION = OFF)"},
		{"compress_all_row_groups: true, lob_compaction: false", target{Type: clusteredColumnstore}, "REORGANIZE WITH (COMPRESS_ALL_ROW_GROUPS = ON)"},
	} {
		c.target.Name, c.target.Figures = "i]x", &figures{Fragmentation: 50, Forwarded: 50, Deleted: 50}
		task, d := decideOne(t, c.options, 0, c.target)
		if got := task.Statement(tasks.Input{}, d.steps[0], tasks.Grant{Cores: 4}); strings.TrimPrefix(got, "ALTER INDEX [i]]x] ON T ") != c.want {
			t.Errorf("%q:\n got %s\nwant %s", c.options, got, c.want)
		}
	}
}

func TestWhatIsResumable(t *testing.T) {
	for _, c := range []struct {
		options string
		window  time.Duration
		pages   int64
		want    tasks.Stop
	}{
		{"", 0, 3e9, tasks.RollsBack},
		{"", 8 * time.Hour, 3e9, tasks.KeepsProgress},
		{"", 8 * time.Hour, 100_000, tasks.RollsBack},
		{"", time.Hour, 100_000, tasks.KeepsProgress},
		{"resumable: always", 0, 1000, tasks.KeepsProgress},
		{"resumable: false", time.Hour, 3e9, tasks.RollsBack},
		{"sort_in_tempdb: true", time.Hour, 3e9, tasks.RollsBack},
	} {
		_, d := decideOne(t, c.options, c.window, target{Type: clustered, Pages: c.pages, limits: limits{Resumable: true}, Figures: &figures{Fragmentation: 50}})
		if d.steps[0].Stop != c.want {
			t.Errorf("%+v: got %v", c, d.steps[0].Stop)
		}
	}
}
