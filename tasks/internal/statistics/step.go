package statistics

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// Kinds of step. A sample reads its pages one by one, far slower than a scan.
const (
	kindScan   = "statistics-scan"
	kindSample = "statistics-sample"

	sampleCost = 5
)

const (
	// A statistic that reads largePages gets a statement, and cores, of its own.
	largePages = 8192
	// Smaller ones share a statement up to these limits, which bound what a cancel loses.
	bundlePages = 4 * largePages
	bundleNames = 32
)

// intent is a step's own part.
type intent struct {
	Table catalog.Ref `json:"table"`
	Names []string    `json:"names"`
	method
}

// IsStep reports whether a step is one of this package's.
func IsStep(step tasks.Step) bool { return step.Kind == kindScan || step.Kind == kindSample }

// TableOf returns a step's table.
func TableOf(step tasks.Step) catalog.Ref {
	in, _ := tasks.Decode[intent](step.Intent) // Run reports an intent that cannot be read
	return in.Table
}

// Steps turns a table's updates into statements.
func Steps(table catalog.Ref, updates []Update, maxCores int) []tasks.Step {
	var bundles [][]Update
	for _, u := range updates {
		if at := slices.IndexFunc(bundles, u.fits); at >= 0 {
			bundles[at] = append(bundles[at], u)
		} else {
			bundles = append(bundles, []Update{u})
		}
	}
	steps := make([]tasks.Step, len(bundles))
	for i, bundle := range bundles {
		steps[i] = step(table, bundle, maxCores)
	}
	return steps
}

func (u Update) scans() bool { return u.Pages == u.Of }

func (u Update) fits(bundle []Update) bool {
	first := bundle[0]
	pages := u.Pages
	for _, other := range bundle {
		pages += other.Pages
	}
	return u.Method == first.Method && u.scans() == first.scans() &&
		max(u.Pages, first.Pages) < largePages && pages <= bundlePages && len(bundle) < bundleNames
}

func step(table catalog.Ref, bundle []Update, maxCores int) tasks.Step {
	first := bundle[0]
	s := tasks.Step{Kind: kindScan}
	in := intent{Table: table, method: first.Method}
	if !first.scans() {
		s.Kind = kindSample
		s.Cost = sampleCost
	}
	// The server gives a thin sample one core, whatever it is offered.
	if first.Pages >= largePages && first.Pages*10 >= first.Of {
		s.Parallel = true
		s.MaxCores = maxCores
	}
	var reasons []string
	for _, u := range bundle {
		in.Names = append(in.Names, u.Name)
		reasons = append(reasons, u.Reason)
		s.Pages += u.Pages
	}
	// One reason if all agree, else one for each name in turn.
	if !slices.ContainsFunc(reasons, func(reason string) bool { return reason != first.Reason }) {
		reasons = reasons[:1]
	}
	s.Target = strings.Join(in.Names, ", ")
	s.Reason = strings.Join(reasons, "; ")
	s.Intent = tasks.Encode(in)
	return s
}

// Warnings says what a server cannot do for these steps.
func Warnings(server sqlserver.Server) []string {
	if takesMaxDOP(server) {
		return nil
	}
	return []string{server.Name + " cannot limit the cores of a statistics update, so max_cores and maxdop do not hold for them; " +
		"that needs SQL Server 2016 SP2, 2017 CU3 or later"}
}

// Statement renders a step.
func Statement(server sqlserver.Server, step tasks.Step, cores int) string {
	in, _ := tasks.Decode[intent](step.Intent) // Run reports an intent that cannot be read
	return in.statement(server, cores)
}

func (in intent) statement(server sqlserver.Server, cores int) string {
	var with []string
	switch {
	case in.Partitions != "":
		with = append(with, "RESAMPLE ON PARTITIONS ("+in.Partitions+")")
	case in.Sample == resample:
		with = append(with, "RESAMPLE")
	case in.Sample == fullScan:
		with = append(with, "FULLSCAN")
	case in.Sample > 0:
		with = append(with, fmt.Sprintf("SAMPLE %d PERCENT", in.Sample))
	}
	if in.Persist != "" {
		with = append(with, "PERSIST_SAMPLE_PERCENT = "+in.Persist)
	}
	if in.NoRecompute { // or the update would turn automatic updates back on
		with = append(with, "NORECOMPUTE")
	}
	if takesMaxDOP(server) {
		with = append(with, fmt.Sprintf("MAXDOP = %d", cores))
	}
	names := make([]string, len(in.Names))
	for i, name := range in.Names {
		names[i] = sqlserver.Name(name)
	}
	statement := "UPDATE STATISTICS " + in.Table.Name + " (" + strings.Join(names, ", ") + ")"
	if len(with) > 0 {
		statement += " WITH " + strings.Join(with, ", ")
	}
	return statement
}

// Run carries out a step. If some of its statistics were dropped since
// planning, it updates the others.
func Run(ctx context.Context, x tasks.Execution) (result tasks.Result, err error) {
	in, err := tasks.Decode[intent](x.Step.Intent)
	if err != nil {
		return result, err
	}
	for {
		_, failure := x.Exec(ctx, in.statement(x.Server, x.Grant.Cores))
		if sqlserver.Has(failure, errNoPartition) { // the other partitions still need their update
			return result, sqlserver.Mark(sqlserver.Permanent,
				fmt.Errorf("%w; the table's partitions have changed since planning", failure))
		}
		if failure == nil || sqlserver.Classify(failure) != sqlserver.Vanished {
			return result, failure
		}
		left, gone, err := in.survivors(ctx, x)
		switch {
		case err != nil:
			return result, err
		case len(gone) == 0:
			return result, in.Table.StillThere(failure)
		case len(left) == 0:
			return result, failure
		}
		for _, name := range gone {
			result.Skips = append(result.Skips,
				tasks.Skip{Schema: x.Schema, Table: x.Table, Target: name, Reason: "the statistic no longer exists"})
		}
		in.Names = left
	}
}

const errNoPartition = 9109

// survivors sorts the step's statistics into those that still exist and those that do not.
func (in intent) survivors(ctx context.Context, x tasks.Execution) (left, gone []string, err error) {
	existing, err := sqlserver.Column[string](ctx, x.Session, "SELECT name FROM sys.stats WHERE "+catalog.SameTable, in.Table.Args()...)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range in.Names {
		if slices.Contains(existing, name) {
			left = append(left, name)
		} else {
			gone = append(gone, name)
		}
	}
	return left, gone, catalog.ConfirmAbsence(ctx, x.Session)
}
