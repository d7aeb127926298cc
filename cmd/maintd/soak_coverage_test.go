//go:build !windows

package main

import (
	"slices"
	"time"

	"github.com/maintd/maintd/state/history"
)

// noSuccessPassedOverADatabase goes by the estate and the journals, so it also sees work that was never planned.
func (e *evidence) noSuccessPassedOverADatabase() {
	for _, run := range e.runs {
		if run.Outcome != history.Succeeded || run.Trigger == "resume" {
			continue
		}
		server := e.servers[slices.IndexFunc(e.servers, func(s *soakServer) bool { return s.Name() == run.Instance })]
		secondary := slices.ContainsFunc(server.secondary, func(s span) bool { return s.overlaps(run.Started, run.Ended) })
		for _, w := range wholeJob(run, server) {
			if !slices.ContainsFunc(e.during(w, run.Started, run.Ended), succeeded) && !e.excuses(run, w, secondary) {
				e.Errorf("run %d succeeded without %+v", run.ID, w)
			}
		}
	}
}

// wholeJob lists what a run must do whatever the state of the tables.
func wholeJob(run history.Run, server *soakServer) (wanted []work) {
	perTable := map[string]string{"stats": "statistics-scan", "script": "sql", "check": "checktable"}
	perDatabase := map[string][]string{"full": {"backup-full", "verify"}, "logs": {"backup-log"}, "check": {"checkalloc"}}
	for _, db := range server.databases {
		for _, table := range db.Tables {
			if kind := perTable[run.Job]; kind != "" {
				wanted = append(wanted, work{run.Instance, db.Name, table.FullName(), kind})
			}
		}
		for _, kind := range perDatabase[run.Job] {
			wanted = append(wanted, work{run.Instance, db.Name, "", kind})
		}
	}
	return wanted
}

// excuses reports whether a run may succeed without a piece of work.
func (e *evidence) excuses(run history.Run, w work, secondary bool) bool {
	since := run.Started.Add(-3 * time.Second) // maintd knows the end of another replica's backup no better
	if secondary {
		since = since.Add(-soakMaxAge - time.Second)
	}
	taken := func(kind string) bool { // on any replica
		return slices.ContainsFunc(e.statements, func(s statement) bool {
			return s.kind == kind && s.database == w.database && succeeded(s) && s.end.After(since) && s.start.Before(run.Ended)
		})
	}
	switch w.kind {
	case "backup-log":
		return taken("backup-log") || taken("backup-full") && !e.hadChain(w.database, run.Started) || secondary && taken("backup-full")
	case "backup-full", "verify":
		return secondary && taken("backup-full")
	case "statistics-scan", "sql": // a secondary needs none, but work that was planned must be done
		return secondary && !slices.ContainsFunc(e.steps, func(step history.Step) bool { return step.Run == run.ID && step.Conversation != 0 })
	}
	return false
}

func (e *evidence) hadChain(database string, at time.Time) bool {
	return slices.ContainsFunc(e.statements, func(s statement) bool {
		return s.kind == "backup-full" && s.database == database && succeeded(s) && s.end.Before(at)
	})
}

// logBackupsWentOn counts the time in which a daemon ran, a server of the database answered, and no backup hung there.
func (e *evidence) logBackupsWentOn() {
	const tick = 100 * time.Millisecond
	from, to := e.unscheduled[0].to, slices.MaxFunc(e.unscheduled, func(a, b span) int { return a.from.Compare(b.from) }).from
	for database, holders := range e.holders() {
		var gap time.Duration
		for now := from; now.Before(to) && gap <= longestLogGap; now = now.Add(tick) {
			during := func(s span) bool { return s.overlaps(now, now.Add(tick)) }
			answers := false
			for s := range holders {
				answers = answers || !slices.ContainsFunc(s.absent, during) && !slices.ContainsFunc(e.hungBackups(s), during)
			}
			if answers && !slices.ContainsFunc(e.unscheduled, during) {
				gap += tick
			}
			if slices.ContainsFunc(e.statements, func(s statement) bool {
				return s.kind == "backup-log" && s.database == database && succeeded(s) && during(span{s.end, s.end})
			}) {
				gap = 0
			}
			e.longestLogGap = max(e.longestLogGap, gap)
		}
		if gap > longestLogGap {
			e.Errorf("%s went for more than %s without a log backup", database, longestLogGap)
		}
	}
}

func (e *evidence) hungBackups(server *soakServer) (spans []span) {
	name := server.Name()
	for _, s := range e.statements {
		if s.server == name && s.queue() != "readers" && !succeeded(s) {
			spans = append(spans, span{s.start, s.end})
		}
	}
	return spans
}
