package checkdb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/value"
)

// Plan reads the database's tables and says what to check.
func (t *Task) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	db, err := catalog.WithRole(ctx, in)
	if err != nil {
		return tasks.Plan{}, fmt.Errorf("could not check: %w", err)
	}
	in.Database = db
	skip, err := t.leftOut(ctx, in)
	if skip.Reason != "" || err != nil {
		return tasks.Plan{Skips: []tasks.Skip{skip}}, err
	}
	p := planner{Task: t, in: in, maxCores: t.MaxDOP}
	p.passed, err = tasks.Recall[time.Time](in, check{Scope: t.scopes[0]}.kind())
	if err != nil {
		return tasks.Plan{}, err
	}
	plan, err := catalog.Read(ctx, in, func(s *sqlserver.Session, db *catalog.Database) (_ tasks.Plan, err error) {
		var groups []fileGroup
		if t.does(oneFilegroup) {
			groups, err = sqlserver.Query(ctx, s, filegroupsQuery, func(g *fileGroup) []any { return []any{&g.id, &g.name} })
		}
		return p.decide(db, groups), err
	})
	class := sqlserver.Classify(err)
	unreadable := class == sqlserver.Corrupt || class == sqlserver.Unavailable || class == sqlserver.Permanent
	switch {
	case err == nil:
		return plan, nil
	case t.does(wholeDatabase) && unreadable && ctx.Err() == nil:
		// CHECKDB needs no list of tables, and says itself what is wrong.
		return p.decide(&catalog.Database{}, nil), nil
	case class == sqlserver.Corrupt:
		return p.unreadableCatalog(err), nil
	}
	return tasks.Plan{}, fmt.Errorf("could not check: %w", err)
}

// leftOut says why the database gets no check here. Otherwise the skip has no reason.
func (t *Task) leftOut(ctx context.Context, in tasks.Input) (tasks.Skip, error) {
	db := in.Database
	asPrimary := db
	asPrimary.Secondary = db.Secondary && !db.Replicated
	switch {
	case !t.takes(db) && !t.takes(asPrimary) && !db.Damaged():
		return tasks.Skip{Reason: t.onlyUpdateability()}, nil
	case db.Reserved(in.Server) && in.Server.AmazonRDS:
		return tasks.Skip{Reason: "could not check: Amazon RDS keeps this database to itself; take it out of the job", Fails: true}, nil
	case db.Closed() != "":
		return tasks.Skip{Reason: "could not check: " + db.Closed(), Fails: catalog.Neglected(db)}, nil
	case db.Name == "tempdb" && !t.does(wholeDatabase):
		return tasks.Skip{Reason: "could not check: tempdb can be checked only with checks: database", Fails: true}, nil
	case db.Replicated:
		return t.onReplica(ctx, in)
	}
	return tasks.Skip{}, nil
}

type fileGroup struct {
	id   int32
	name string
}

// DBCC refuses FILESTREAM and memory-optimized filegroups.
const filegroupsQuery = "SELECT data_space_id, name FROM sys.filegroups WHERE type = 'FG' ORDER BY name"

// planner turns one database's catalog into steps.
type planner struct {
	*Task
	in       tasks.Input
	passed   map[string]time.Time
	maxCores int
	plan     tasks.Plan
}

// part is a check and the pages that it covers.
type part struct {
	check
	pages int64
}

func (p *planner) decide(db *catalog.Database, groups []fileGroup) tasks.Plan {
	p.maxCores = p.limits().MaxCores(db.MaxDOP)
	var pages int64
	var checkable []int32
	var partial bool
	for _, t := range db.Tables {
		if t.View && len(t.Partitions) == 0 {
			continue
		}
		pages += t.Partitions.Total().Used
		if !t.MemoryOptimized && !t.Disabled(1) {
			checkable = append(checkable, t.ID)
		}
		partial = partial || slices.ContainsFunc(t.Obstacles, func(o catalog.Obstacle) bool { return o.Kind == catalog.Offline })
		p.table(&t)
	}
	var wide []part
	checks := []check{{Scope: wholeDatabase, Partial: partial}, {Scope: systemCatalog, Tables: checkable}, {Scope: allocationMaps}}
	for _, c := range checks {
		switch {
		case !p.does(c.Scope):
		case c.Scope == systemCatalog && p.in.Database.Secondary:
			const reason = "could not check the catalog: a secondary refuses CHECKCATALOG; " +
				"use checks: database, or leave catalog out of the checks"
			p.plan.Skips = append(p.plan.Skips, tasks.Skip{Reason: reason, Fails: true})
		default:
			wide = append(wide, part{c, pages})
		}
	}
	for _, g := range groups {
		if p.filegroups.Includes(&p.plan, p.in.Database, g.name) {
			object := catalog.Ref{ID: g.id, Name: sqlserver.Name(g.name)}
			wide = append(wide, part{check{Scope: oneFilegroup, Object: object}, pages / int64(len(groups))})
		}
	}
	p.add("", "", wide...)
	return p.plan
}

// table plans a table's own check, or reports that no check covers it.
func (p *planner) table(t *catalog.Table) {
	reason := t.Unreadable()
	if t.MemoryOptimized {
		reason = "DBCC cannot check a memory-optimized table; a backup verifies its files' checksums"
	}
	switch selected := p.does(oneTable) && p.tables.Includes(&p.plan, p.in.Database, t.Schema, t.Name); {
	case reason != "" && (selected || p.does(wholeDatabase)):
		p.plan.Skips = append(p.plan.Skips, tasks.Skip{Schema: t.Schema, Table: t.Name, Reason: "could not check: " + reason})
	case selected:
		p.add(t.Schema, t.Name, part{check{Scope: oneTable, Object: t.Ref()}, t.Partitions.Total().Used})
	}
}

// unreadableCatalog plans the checks that can say what is wrong with it.
func (p *planner) unreadableCatalog(cause error) tasks.Plan {
	p.plan.Skips = []tasks.Skip{{Reason: "could not check in parts, so the whole database is checked: " + cause.Error(), Fails: true}}
	p.add("", "", part{check: check{Scope: wholeDatabase}})
	return p.plan
}

// add plans the checks of one table or of the database, the longest overdue first.
func (p *planner) add(schema, name string, parts ...part) {
	if len(parts) == 0 {
		return
	}
	for i := range parts {
		parts[i].Depth = p.depth()
	}
	slices.SortStableFunc(parts, func(a, b part) int { return p.passed[a.key()].Compare(p.passed[b.key()]) })
	// The oldest time scores highest. Among equals, as on the first night, the largest goes first.
	urgency := -float64(max(p.passed[parts[0].key()].Unix(), 0)) - 1/float64(parts[0].pages+1)
	work := tasks.Work{Schema: schema, Table: name, Urgency: urgency}
	for _, each := range parts {
		work.Steps = append(work.Steps, p.step(each))
	}
	p.plan.Work = append(p.plan.Work, work)
}

func (p *planner) step(c part) tasks.Step {
	command := commands[c.Scope]
	step := tasks.Step{Kind: strings.ToLower(command.name), Reason: "no good check on record", Pages: c.pages, Cost: 2,
		Parallel: command.reads && p.in.Server.Enterprise(), MaxCores: p.maxCores, Intent: tasks.Encode(c.check)}
	if at := p.passed[c.key()]; !at.IsZero() {
		step.Reason = "last good check " + value.Rough(p.in.Now.Sub(at)) + " ago"
	}
	switch {
	case !command.reads: // only allocation maps or system tables
		step.Cost = 0.02
	case c.Depth.PhysicalOnly:
		step.Kind += "-physical"
		step.Cost = 1
	}
	if c.Scope == oneFilegroup {
		step.Target = c.Object.Name
	}
	return step
}
