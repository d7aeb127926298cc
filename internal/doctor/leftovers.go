package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/reindex"
)

func (e *exam) checkSessions(ctx context.Context) error {
	for _, run := range e.past.orphans {
		if run.Instance != e.instance || run.Token == "" {
			continue
		}
		left, err := e.pool.Leftovers(ctx, run.Token)
		what := fmt.Sprintf("run %d of job %s was cut off", run.ID, run.Job)
		fix := "`maintd run --abort " + run.Job + "` ends them, and so does the next run"
		// Azure SQL Database shows the sessions of one database only.
		if errors.Is(err, sqlserver.ErrBlind) || e.facts.Edition == sqlserver.AzureDatabase {
			e.add(Warning, what+", and may have left sessions", fix)
			continue
		} else if err != nil {
			return err
		}
		var sessions []string
		for _, l := range left {
			sessions = append(sessions, fmt.Sprint("session ", l.Session))
		}
		e.addList(Problem, what+", and has left sessions", fix, sessions)
	}
	return nil
}

func (e *exam) checkRebuilds(ctx context.Context) error {
	var ours, others []string
	for _, db := range e.databases {
		if db.Unwritable() != "" || db.System() || db.Reserved(e.facts) {
			continue
		}
		in := tasks.Input{Server: e.facts, Instance: e.instance, Database: db, Pool: e.pool, Memory: e.past}
		paused, err := reindex.ListPaused(ctx, in)
		if err != nil && !shutOut(err) && !sqlserver.OutOfReach(err) && !sqlserver.Denied(err) {
			return err
		}
		for _, p := range paused {
			line := fmt.Sprintf("%s ON %s, at %.0f%%", p.Index, p.Table, p.Percent)
			if p.Job == "" {
				others = append(others, line)
			} else {
				ours = append(ours, line+", by job "+p.Job)
			}
		}
	}
	e.addList(Warning, "maintd has paused rebuilds, which take space and slow writes down",
		"the job's next run resumes them; to do that now, `maintd run JOB --ignore-window`", ours)
	e.addList(Warning, "someone else has paused rebuilds, and maintd leaves those tables alone",
		"ask their owner to end them with ALTER INDEX ... RESUME, or ALTER INDEX ... ABORT", others)
	return nil
}

func (e *exam) checkCorruption(context.Context) error {
	facts, err := e.past.Recall(e.instance, "", tasks.Corruption)
	var damaged []string
	for _, db := range e.databases {
		for _, fact := range facts {
			if fact.Database == db.Name {
				damaged = appendNew(damaged, sqlserver.Name(db.Name))
			}
		}
	}
	e.addList(Problem, "a check found corruption, and no backup of these databases is deleted",
		"`maintd history --outcome failed` has the server's report; restore or repair them, then run a whole check", damaged)
	return err
}
