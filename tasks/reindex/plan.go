package reindex

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/space"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/tasks/internal/statistics"
)

// planner holds what is known of one database, and the plan that is made from it.
type planner struct {
	task *Task
	in   tasks.Input

	db           *catalog.Database
	selection    *catalog.Selection
	indexes      indexes
	statistics   statistics.Catalog
	usage        catalog.Usage
	autoClose    bool
	operations   []operation
	measurements map[string]measurement
	log          space.Room

	plan tasks.Plan
}

// Plan finds the tables with something to measure, fix or resume.
func (t *Task) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	return catalog.Plan(ctx, in, func(s *sqlserver.Session, db *catalog.Database) (tasks.Plan, error) {
		p := planner{task: t, in: in, db: db}
		p.selection = db.Select(p.selectsTable)
		if err := p.read(ctx, s); err != nil {
			return tasks.Plan{}, err
		}
		for _, table := range p.selection.Tables {
			p.table(table)
		}
		p.forgetDropped()
		p.plan.Skips = withoutRepeats(p.plan.Skips)
		return p.plan, nil
	})
}

func (p *planner) read(ctx context.Context, s *sqlserver.Session) (err error) {
	minPages := p.task.MinPages
	for _, o := range p.task.Overrides {
		minPages = min(minPages, o.Settings.MinPages)
	}
	if p.task.NamesIndexes() {
		minPages = 0
	}
	p.indexes, err = readIndexes(ctx, s, p.in.Server, minPages)
	if err != nil {
		return err
	}
	if p.task.anySettings(func(s *Settings) bool { return s.DataCompression != keep }) {
		if err := p.indexes.readAlignment(ctx, s); err != nil {
			return fmt.Errorf("read the partition schemes: %w", err)
		}
	}
	if p.indexes.hasColumnstore() && p.task.anySettings(func(s *Settings) bool { return len(s.Columnstore) > 0 }) {
		if err := p.indexes.readRowGroups(ctx, s, p.selection); err != nil {
			return fmt.Errorf("read the row groups: %w", err)
		}
	}
	if p.task.anySettings(func(s *Settings) bool { return s.Statistics }) {
		unmodifiedToo := p.task.NamesIndexes() || p.task.anySettings(func(s *Settings) bool { return !s.StatisticsOptions.OnlyModified })
		p.statistics, err = statistics.Read(ctx, s, p.in.Server, p.selection, unmodifiedToo)
		if err != nil {
			return err
		}
		p.plan.Warnings = statistics.Warnings(p.in.Server)
	} else if !reflect.DeepEqual(p.task.StatisticsOptions, statistics.Defaults()) {
		p.plan.Warnings = []string{"statistics_options has no effect without statistics: true"}
	}
	p.measurements, err = tasks.Recall[measurement](p.in, measuredFact)
	if err != nil {
		return err
	}
	p.operations, p.plan.Facts, err = readAllOperations(ctx, s, p.in)
	if err != nil || len(p.indexes)+len(p.statistics) == 0 {
		return err
	}
	p.usage, err = catalog.ReadUsage(ctx, s)
	if err != nil {
		return err
	}
	if !p.usage.Known() {
		p.plan.Warnings = append(p.plan.Warnings, "without VIEW SERVER STATE on "+p.in.Server.Name+
			", maintd cannot tell which indexes are unchanged or much read, and scans them all on each run")
	}
	p.log, err = space.Log(ctx, s, p.in.Server)
	if err != nil {
		return err
	}
	if err := p.forgetChanged(ctx, s, minPages); err != nil {
		return err
	}
	return s.Row(ctx, "SELECT is_auto_close_on FROM sys.databases WHERE name = DB_NAME()", &p.autoClose)
}

func (p *planner) skip(table *catalog.Table, skips ...tasks.Skip) {
	p.plan.Skips = append(p.plan.Skips, onTable(table.Schema, table.Name, skips)...)
}

// withoutRepeats reports once what rules out both an index and its statistic.
func withoutRepeats(skips []tasks.Skip) []tasks.Skip {
	seen := map[tasks.Skip]bool{}
	return slices.DeleteFunc(skips, func(skip tasks.Skip) bool {
		repeat := seen[skip]
		seen[skip] = true
		return repeat
	})
}

func onTable(schema, table string, skips []tasks.Skip) []tasks.Skip {
	for i := range skips {
		skips[i].Schema = schema
		skips[i].Table = table
	}
	return skips
}

func (p *planner) selects(table *catalog.Table, name string) bool {
	return p.task.SelectsIndex(&p.plan, p.in.Database, table.Schema, table.Name, name)
}

func (p *planner) selectsTable(table *catalog.Table) bool {
	shippedToo := p.task.settingsFor(p.in.Database, table.Schema, table.Name).MSShipped
	return (shippedToo || !table.MSShipped) && p.task.SelectsTable(&p.plan, p.in.Database, table.Schema, table.Name)
}

func (p *planner) table(table *catalog.Table) {
	settings := p.task.settingsFor(p.in.Database, table.Schema, table.Name)
	sv := survey{MaxCores: settings.MaxCores(p.db.MaxDOP), Sampled: settings.Measure == byDensity, Targets: p.targets(table, settings)}
	if settings.Statistics {
		var skips []tasks.Skip
		selected := func(name string) bool { return p.selects(table, name) }
		sv.Statistics, skips = settings.StatisticsOptions.Decide(p.in.Server, table, p.statistics.Of(table.ID), selected)
		p.skip(table, skips...)
	}
	work := tasks.Work{Schema: table.Schema, Table: table.Name, Urgency: statistics.Urgency(sv.Statistics, p.usage.Reads(table.ID))}
	obstacle := p.resumeFirst(table, &sv, &work)
	if obstacle == "" && len(sv.Targets)+len(sv.Statistics)+len(work.Steps) == 0 {
		return
	}
	sv.Table = table.Ref()
	sv.Pages = table.Partitions.Total().Used
	sv.LogPages = usable(p.log.Limit())
	if len(sv.unmeasured()) > 0 {
		// Until it is measured it may be at its worst.
		work.Steps = append(work.Steps, sv.step())
		work.Urgency = option.Urgency(100, p.usage.Reads(table.ID))
	} else {
		d := settings.decide(p.in, sv)
		work.Steps = append(work.Steps, d.steps...)
		work.Urgency = max(work.Urgency, d.urgency)
		p.skip(table, d.skips...)
	}
	switch {
	case obstacle != "":
		p.skip(table, tasks.Skip{Reason: obstacle, Defers: len(work.Steps) > 0})
		p.plan.Warnings = append(p.plan.Warnings, sqlserver.Name(p.in.Database.Name, table.Schema, table.Name)+": "+obstacle)
	case len(work.Steps) > 0:
		p.plan.Work = append(p.plan.Work, work)
	}
}

// resumeFirst deals with resumable rebuilds on a table, which are in the way
// of any other. It says why work on the table cannot go ahead, or is empty.
func (p *planner) resumeFirst(table *catalog.Table, sv *survey, work *tasks.Work) (obstacle string) {
	for _, op := range p.operations {
		switch {
		case op.table != table.ID || op.ours != nil && !op.paused: // another job's: the table's lock orders us
		case op.ours == nil || !p.selects(table, op.name):
			return op.inTheWay()
		default:
			f := op.resumption(table.Ref())
			f.MaxCores = min(f.MaxCores, sv.MaxCores)
			sv.Targets = slices.DeleteFunc(sv.Targets, f.covers)
			sv.takeRefreshed(f)
			work.First = true
			work.Steps = append(work.Steps, f.step(fmt.Sprintf("paused at %.0f%%", op.percent)))
		}
	}
	return ""
}

// targets lists what is to be measured or fixed on a table, and skips what cannot be.
func (p *planner) targets(table *catalog.Table, settings *Settings) (targets []target) {
	siblings := p.indexes.of(table.ID)
	for _, i := range siblings {
		wanted := i.kind.btree() || i.kind.internal() ||
			i.kind == heap && settings.Heaps || i.kind.columnstore() && len(settings.Columnstore) > 0
		if !p.selects(table, i.name) || !wanted {
			continue
		}
		if reason := whyNotIndex(table, i); reason != "" {
			p.skip(table, tasks.Skip{Target: i.name, Reason: reason})
			continue
		}
		limits := limitsOf(p.in.Server, table, siblings, i)
		readOnly := table.ReadOnly(i.id)
		for _, t := range p.split(table, i, settings) {
			t.limits = limits
			if reason := readOnly[t.Partition]; reason != "" {
				p.skip(table, tasks.Skip{Target: t.label(), Reason: reason})
			} else if p.recall(table, i, &t, settings) {
				targets = append(targets, t)
			}
		}
	}
	return targets
}

func whyNotIndex(table *catalog.Table, i index) string {
	switch {
	case table.MemoryOptimized:
		return "the table is memory-optimized"
	case table.Unreadable() == "" && table.Disabled(i.id):
		return catalog.IndexDisabled
	}
	return table.Unreadable()
}

// split makes an index's targets, and keeps those within the page limits.
func (p *planner) split(table *catalog.Table, i index, settings *Settings) (targets []target) {
	partitions := table.Partitions.Of(i.id)
	t := target{Index: i.id, Name: i.name, Type: i.kind, FillFactor: i.fillFactor, Partitioned: i.onScheme}
	t.Reads = p.usage.Of(table.ID, i.id).Reads
	t.Stamp.Writes = p.writes(table, i)
	if len(partitions) < 2 || !settings.PartitionLevel || i.kind.internal() {
		partitions = catalog.Partitions{{Number: 0}}
	}
	for _, partition := range partitions {
		t.Partition = partition.Number
		size := t.size(table.Partitions)
		t.Pages = size.Scanned()
		t.Stamp = t.stampAt(table.Partitions)
		if i.kind.columnstore() {
			t.Pages = size.Used // its leaf pages are only the delta store
		}
		if i.kind.internal() || settings.sizeFits(t.Pages) {
			targets = append(targets, t)
		}
	}
	return targets
}

// writes is the part of a stamp that the usage counters give.
func (p *planner) writes(table *catalog.Table, i index) string {
	if !p.usage.Known() || p.autoClose { // closing a database erases its counters
		return ""
	}
	u := p.usage.Of(table.ID, i.id)
	if base := table.Partitions.Base(); i.kind.internal() && len(base) > 0 {
		u = p.usage.Of(table.ID, base[0].Index)
	}
	return fmt.Sprint(p.usage.Started.UnixMilli(), u.Writes, u.LastWrite.UnixMilli())
}

// recall fills in the figures that need no scan. It reports false, and skips
// the target, if they cannot be had.
func (p *planner) recall(table *catalog.Table, i index, t *target, settings *Settings) bool {
	m, measured := p.measurements[t.key(table.ID)]
	switch {
	case measured && m.holds(*t, settings, p.in.Now):
		t.remember(m.Figures)
	case i.kind.columnstore() && p.selection.IsLocked(table.ID):
		p.skip(table, tasks.Skip{Target: i.name, Reason: catalog.TableLocked, Defers: true})
		return false
	case i.kind.columnstore():
		t.Figures = i.columnstoreFigures(t.Partition)
	case p.in.Server.Edition == sqlserver.AzureInstance && (p.in.Database.Name == "master" || p.in.Database.Name == "model"):
		p.skip(table, tasks.Skip{Reason: "a Managed Instance cannot measure the indexes of " + p.in.Database.Name})
		return false
	}
	return true
}

// forgetDropped drops the measurements of what no longer exists.
func (p *planner) forgetDropped() {
	for key, m := range p.measurements {
		table := p.db.Find(m.Table)
		_, listed := p.indexes.search(m.Table, m.Index)
		if table == nil || len(table.Partitions.Of(m.Index)) < int(max(m.Partition, 1)) && (!listed || m.Partition > 0) {
			p.plan.Facts = append(p.plan.Facts, p.in.Fact(measuredFact, key, nil))
		}
	}
}
