package statistics

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

var server2022 = sqlserver.Server{Edition: sqlserver.Enterprise, Major: 16}

func table(pages, rows int64) *catalog.Table {
	return &catalog.Table{Schema: "dbo", Name: "T", Partitions: catalog.Partitions{{Index: 1, Number: 1, Pages: pages, Rows: rows}}}
}

func decide(t *testing.T, options string, server sqlserver.Server, table *catalog.Table, stats ...Statistic) ([]tasks.Step, []tasks.Skip) {
	t.Helper()
	s := Defaults()
	if err := yaml.Load([]byte("{"+options+"}"), &s, yaml.WithKnownFields()); err != nil {
		t.Fatal(err)
	}
	if err := tasks.Check(s.Check); err != nil {
		t.Fatal(err)
	}
	updates, skips := s.Decide(server, table, stats, func(string) bool { return true })
	return Steps(table.Ref(), updates, 8), skips
}

func TestDecide(t *testing.T) {
	column := func(modified int64) Statistic {
		return Statistic{id: 2, name: "c", counters: counters{rows: 1e6, sampled: 1e5, modified: modified}}
	}
	index, persisted, frozen, forgotten, incremental := column(1), column(1), column(1), column(0), column(40_002)
	index.id, index.ofIndex = 1, true
	persisted.persisted, frozen.noRecompute, forgotten.forgotten = 20, true, true
	for i, modified := range []int64{1, 0, 1, 20_000, 20_000} {
		incremental.partitions = append(incremental.partitions, partition{int32(i + 1), counters{rows: 2e5, modified: modified}})
	}
	const bySize = "sample: full, sample_by_size: [{min_rows: 1000001, sample: 1%}, {min_rows: 1000000, sample: 10%}, {min_rows: 5, sample: 50%}]"
	for _, c := range []struct {
		options string
		stat    Statistic
		with    string // empty for no update
	}{
		{"", column(0), ""},
		{"", column(1), "MAXDOP = 2"},
		{"", column(neverBuilt), "MAXDOP = 2"},
		{"", forgotten, "MAXDOP = 2"},
		{"only_modified: false", column(0), "MAXDOP = 2"},
		{"modified_percent: 10%", column(99_999), ""},
		{"modified_percent: 10", column(100_000), "MAXDOP = 2"},
		{"modified_sqrt: true", column(31_622), ""},
		{"modified_sqrt: true", column(31_623), "MAXDOP = 2"},
		{"modified_sqrt: true, modified_percent: 1", column(10_000), "MAXDOP = 2"},
		{"scope: INDEX", column(1), ""},
		{"scope: index", index, "MAXDOP = 2"},
		{"scope: columns", index, ""},
		{"sample: Full", frozen, "FULLSCAN, NORECOMPUTE, MAXDOP = 2"},
		{"sample: 100%", index, "FULLSCAN, MAXDOP = 2"},
		{"sample: 25", index, "SAMPLE 25 PERCENT, MAXDOP = 2"},
		{"sample: resample", index, "RESAMPLE, MAXDOP = 2"},
		{bySize, index, "SAMPLE 10 PERCENT, MAXDOP = 2"},
		{"sample: full", persisted, "MAXDOP = 2"},
		{"sample: full, persisted_sample: ignore", persisted, "FULLSCAN, MAXDOP = 2"},
		{"sample: 5%, persisted_sample: set", index, "SAMPLE 5 PERCENT, PERSIST_SAMPLE_PERCENT = ON, MAXDOP = 2"},
		{"sample: full, persisted_sample: clear", persisted, "FULLSCAN, PERSIST_SAMPLE_PERCENT = OFF, MAXDOP = 2"},
		{"", incremental, "RESAMPLE ON PARTITIONS (1, 3 TO 5), MAXDOP = 2"},
		{"modified_percent: 10", incremental, "RESAMPLE ON PARTITIONS (4 TO 5), MAXDOP = 2"},
		{"modified_percent: 11", incremental, ""},
		{"incremental: false, sample: full", incremental, "FULLSCAN, MAXDOP = 2"},
	} {
		steps, _ := decide(t, c.options, server2022, table(10_000, 1e6), c.stat)
		var got string
		for _, step := range steps {
			got += strings.TrimPrefix(Statement(server2022, step, 2), "UPDATE STATISTICS [dbo].[T] ([c]) WITH ")
		}
		if got != c.with {
			t.Errorf("%q on %+v:\n got %q\nwant %q", c.options, c.stat, got, c.with)
		}
	}
}

func TestEmptyTableNeedsNoHistogram(t *testing.T) {
	if steps, _ := decide(t, "", server2022, table(0, 0), Statistic{counters: counters{modified: neverBuilt}}); len(steps) != 0 {
		t.Errorf("planned %v", steps)
	}
}

func TestSmallStatisticsShareStatements(t *testing.T) {
	tab := table(10, 1000)
	tab.Partitions = append(tab.Partitions, catalog.Partition{Index: 2, Number: 1, Pages: 3_000_000_000, Rows: 1000})
	var stats []Statistic
	for id := range int32(bundleNames + 3) {
		stats = append(stats, Statistic{id: id + 2, name: fmt.Sprint("s", id), ofIndex: id == 0, noRecompute: id == 1, counters: counters{modified: 1}})
	}
	steps, _ := decide(t, "sample: full", server2022, tab, stats...)
	var got []string
	for _, s := range steps {
		got = append(got, fmt.Sprint(strings.Count(s.Target, "s"), s.Pages, s.Parallel, s.MaxCores))
	}
	if want := []string{"1 3000000000 true 8", "1 10 false 0", "32 320 false 0", "1 10 false 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestThinSampleIsSerialAndSmall(t *testing.T) {
	steps, _ := decide(t, "sample: 1%", server2022, table(5_000_000, 1e9), Statistic{counters: counters{modified: 1}})
	if s := steps[0]; s.Kind != kindSample || s.Parallel || s.Pages != 50_000 {
		t.Errorf("got %+v", s)
	}
}

func TestOldBuilds(t *testing.T) {
	for _, c := range []struct {
		major, build    int
		maxDOP, persist bool
	}{{13, 4001, false, false}, {13, 4446, false, true}, {13, 5026, true, true}, {14, 1000, false, false}, {14, 3015, true, true}, {15, 2000, true, true}} {
		server, stat := sqlserver.Server{Edition: sqlserver.Standard, Major: c.major, Build: c.build}, Statistic{counters: counters{modified: 1}}
		steps, _ := decide(t, "", server, table(1, 1), stat)
		if got := Statement(server, steps[0], 1); strings.Contains(got, "WITH") != c.maxDOP || (Warnings(server) == nil) != c.maxDOP {
			t.Errorf("%+v: %s, warnings %q", c, got, Warnings(server))
		}
		_, skips := decide(t, "sample: full, persisted_sample: set", server, table(1, 1), stat)
		if fails := len(skips) == 1 && skips[0].Fails; fails == c.persist {
			t.Errorf("%+v: skips %v", c, skips)
		}
	}
}
