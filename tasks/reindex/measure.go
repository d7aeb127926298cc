package reindex

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/statistics"
)

func (sv survey) unmeasured() []target {
	return slices.DeleteFunc(slices.Clone(sv.Targets), func(t target) bool { return t.Figures != nil })
}

// samples reports whether a scan must read leaf pages, for density or forwarded rows.
func (sv survey) samples(t target) bool { return sv.Sampled || t.Type == heap }

func (sv survey) step() tasks.Step {
	step := tasks.Step{Kind: "measure", Cost: 0.25, Measures: true, Intent: tasks.Encode(sv)}
	targets := sv.unmeasured()
	for _, t := range targets {
		step.Pages += t.Pages
		if sv.samples(t) {
			step.Kind = "measure-sampled"
			step.Cost = 0.5
		}
	}
	step.Target = targets[0].label()
	if len(targets) > 1 {
		step.Target += fmt.Sprintf(" and %d more", len(targets)-1)
	}
	step.Reason = fmt.Sprintf("%d pages that may have changed", step.Pages)
	return step
}

// scanStatement is the scan with its arguments in place, for people to read and run.
func (sv survey) scanStatement(t target) string {
	partition := "NULL"
	if t.Partition > 0 {
		partition = fmt.Sprint(t.Partition)
	}
	return sv.scanQuery(t, fmt.Sprintf("%d, %d, %s", sv.Table.ID, t.Index, partition))
}

// scanQuery is given ids, never names: a name that fails to resolve gives NULL,
// and NULL scans everything.
func (sv survey) scanQuery(t target, ids string) string {
	mode := "LIMITED"
	if sv.samples(t) {
		mode = "SAMPLED"
	}
	return fmt.Sprintf("SELECT page_count, ISNULL(avg_fragmentation_in_percent, 0), ISNULL(avg_page_space_used_in_percent, 0), "+
		"ISNULL(record_count, 0), ISNULL(forwarded_record_count, 0) FROM sys.dm_db_index_physical_stats(DB_ID(), %s, N'%s') "+
		"WHERE index_level = 0 AND alloc_unit_type_desc = N'IN_ROW_DATA'", ids, mode)
}

// measure scans a table's targets, and returns the steps that their figures call for.
func measure(ctx context.Context, x tasks.Execution, settings *Settings) (result tasks.Result, err error) {
	sv, err := tasks.Decode[survey](x.Step.Intent)
	if err != nil {
		return result, err
	}
	var measured []target
	var lines []string
	var reads int64
	for _, t := range sv.Targets {
		reads += t.Reads
		if t.Figures == nil {
			f, absent, err := sv.scan(ctx, x, t)
			if err != nil && (ctx.Err() != nil || sqlserver.Classify(err) != sqlserver.Permanent) {
				result.Skips = nil // the next attempt finds them again
				return result, err
			}
			if err != nil {
				absent = "could not be measured: " + err.Error()
			}
			if absent != "" {
				result.Skips = append(result.Skips, tasks.Skip{Target: t.label(), Reason: absent, Fails: err != nil})
				continue
			}
			t.remember(f)
			result.Facts = append(result.Facts, t.fact(x.Input, sv.Table.ID, t.Stamp, f))
			lines = append(lines, t.label()+": "+settings.judge(t).reason)
		}
		measured = append(measured, t)
	}
	sv.Targets = measured
	d := settings.decide(x.Input, sv)
	result.Output = strings.Join(lines, "\n")
	result.Next = d.steps
	result.Skips = onTable(x.Schema, x.Table, append(result.Skips, d.skips...))
	// Even a table in good shape must lose the rank it had while unmeasured.
	result.Urgency = max(d.urgency, statistics.Urgency(sv.Statistics, reads), math.SmallestNonzeroFloat64)
	return result, nil
}

var errNoFigures = errors.New("the server returned no figures; GRANT VIEW DATABASE STATE to the login's user")

// scan measures one target, or says why there is nothing to measure any more.
func (sv survey) scan(ctx context.Context, x tasks.Execution, t target) (f figures, absent string, err error) {
	type row struct {
		pages, records, forwarded int64
		fragmentation, density    float64
	}
	x.Sent(sv.scanStatement(t))
	rows, failure := sqlserver.Scan(ctx, x.Session, sv.scanQuery(t, "@p1, @p2, NULLIF(@p3, 0)"), func(r *row) []any {
		return []any{&r.pages, &r.fragmentation, &r.density, &r.records, &r.forwarded}
	}, sv.Table.ID, t.Index, t.Partition)
	if failure != nil && sqlserver.Classify(failure) != sqlserver.Vanished {
		return f, "", failure
	}
	if len(rows) == 0 {
		_, absent, err = lookUp(ctx, x.Session, sv.Table, t)
		if absent != "" || err != nil {
			return f, absent, err
		}
		if failure == nil {
			return f, "", errNoFigures
		}
		return f, "", sv.Table.StillThere(failure)
	}
	var sum row // of the partitions, with percentages weighted by pages
	for _, r := range rows {
		sum.pages += r.pages
		sum.records += r.records
		sum.forwarded += r.forwarded
		sum.fragmentation += r.fragmentation * float64(r.pages)
		sum.density += r.density * float64(r.pages)
	}
	pages := float64(max(sum.pages, 1))
	// A forwarded row has two records: itself, and the stub that points to it.
	forwarded := min(100, 100*float64(sum.forwarded)/float64(max(sum.records-sum.forwarded, 1)))
	return figures{Pages: sum.pages, Fragmentation: sum.fragmentation / pages, Density: sum.density / pages, Forwarded: forwarded}, "", nil
}
