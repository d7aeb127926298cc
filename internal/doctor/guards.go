package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// stateReader is the server role without which Azure SQL Database refuses some
// views in elastic pools and in the tiers up to S1, whatever a database grants.
const stateReader = "##MS_ServerStateReader##"

// guardQuery is what a guard asks the server.
type guardQuery struct {
	guard string
	ask   func(context.Context, *sqlserver.Session) error
}

// guardTrial collects the databases in which the guards' queries fail, by guard and error.
type guardTrial struct {
	denied, broken map[string][]string
	login          string
}

// checkGuards sends the guards' own queries, since no list of permissions says what each platform allows.
func (e *exam) checkGuards(ctx context.Context) error {
	trial := guardTrial{denied: map[string][]string{}, broken: map[string][]string{}}
	for _, db := range e.databases {
		if err := e.tryGuards(ctx, db, &trial); err != nil && !shutOut(err) && !sqlserver.OutOfReach(err) {
			return err
		}
	}
	if len(trial.denied) > 0 {
		f := e.add(Warning, "the login may not read what these guards need, so they protect nothing",
			"have an administrator run this; elastic pools and the tiers up to S1 accept no other grant", byDatabases(trial.denied)...)
		f.SQL = []string{e.enter("master"), grant(tasks.Permission{Name: stateReader, Role: true}, sqlserver.Name(trial.login))}
	}
	e.addList(Warning, "the server refuses the queries of these guards, so they protect nothing",
		"remove the cause that the error names, or turn the guard off", byDatabases(trial.broken))
	return nil
}

func (e *exam) tryGuards(ctx context.Context, db tasks.Database, trial *guardTrial) error {
	queries := e.guardQueries(db)
	if len(queries) == 0 {
		return nil
	}
	s, err := e.pool.Catalog(ctx, db.Name)
	if err != nil {
		return err
	}
	defer s.Release()
	for _, q := range queries {
		switch err := q.ask(ctx, s); {
		case err == nil:
		case len(sqlserver.Numbers(err)) == 0:
			return err
		case sqlserver.Denied(err) && e.facts.Edition == sqlserver.AzureDatabase:
			guard := fmt.Sprintf("the %s guard", q.guard)
			trial.denied[guard] = appendNew(trial.denied[guard], sqlserver.Name(db.Name))
			if err := s.Row(ctx, "SELECT SUSER_SNAME()", &trial.login); err != nil {
				return err
			}
		default:
			guard := fmt.Sprintf("the %s guard (%s)", q.guard, terminal.OneLine(err.Error()))
			trial.broken[guard] = appendNew(trial.broken[guard], sqlserver.Name(db.Name))
		}
	}
	return nil
}

// guardQueries lists what the runs of the jobs would ask in a database. Without
// VIEW SERVER STATE they ask less, and the check of permissions reports that.
func (e *exam) guardQueries(db tasks.Database) (queries []guardQuery) {
	var blocking, log, replicas, geo bool
	for _, d := range e.tasksIn[db.Name] {
		profile := d.task.Profile()
		writes := profile.Writes && db.Unwritable() == ""
		blocking = blocking || profile.Queue.Policy().YieldsToUsers && d.guards.Blocking > 0
		log = log || writes && d.guards.LogPercent > 0
		replicas = replicas || writes && db.Replicated && d.guards.SendQueueMB+d.guards.RedoQueueMB > 0
		geo = geo || writes && e.facts.Azure() && d.guards.SendQueueMB > 0
	}
	add := func(wanted bool, guard string, ask func(context.Context, *sqlserver.Session) error) {
		if wanted && db.Closed() == "" {
			queries = append(queries, guardQuery{guard, ask})
		}
	}
	add(blocking && e.facts.SeesSessions, "blocking", func(ctx context.Context, s *sqlserver.Session) error {
		_, err := guards.Look(ctx, s)
		return err
	})
	add(log, "log", func(ctx context.Context, s *sqlserver.Session) error {
		_, err := guards.Log(ctx, s, e.facts, 100)
		return err
	})
	add(replicas && e.facts.SeesSessions, "replica", func(ctx context.Context, s *sqlserver.Session) error {
		_, err := guards.Replicas(ctx, s, 0, 0)
		return err
	})
	add(geo && e.facts.SeesSessions, "replica", func(ctx context.Context, s *sqlserver.Session) error {
		_, err := guards.GeoReplicas(ctx, s)
		return err
	})
	return queries
}

func byDatabases(failures map[string][]string) (lines []string) {
	for _, failure := range slices.Sorted(maps.Keys(failures)) {
		lines = append(lines, failure+", in "+some(failures[failure]))
	}
	return lines
}
