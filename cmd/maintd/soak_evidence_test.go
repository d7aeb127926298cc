//go:build !windows

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// evidence is what a round leaves: the journals, the history and the commands' results.
type evidence struct {
	*round
	statements    []statement
	runs          map[int64]history.Run
	steps         []history.Step
	longestLogGap time.Duration
}

// work is a kind of step on one table or database of a server.
type work struct{ server, database, table, kind string }

// statement is a maintenance statement in a journal.
type statement struct {
	work
	sql, outcome string
	start, end   time.Time
}

func (s statement) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s-%s %s on %s in %s: %s", s.start.Format(clock), s.end.Format(clock), s.outcome, s.server, s.database, s.sql)
}

// stepKinds names history's kind of step for the words of a statement. The first match counts.
var stepKinds = [][2]string{
	{scriptMark, "sql"}, {"UPDATE STATISTICS", "statistics-scan"},
	{"physical_stats", "measure"}, {" REORGANIZE", "reorganize"}, {"ALTER INDEX", "rebuild"},
	{"BACKUP DATABASE", "backup-full"}, {"BACKUP LOG", "backup-log"}, {"VERIFYONLY", "verify"},
	{"CHECKTABLE", "checktable"}, {"CHECKALLOC", "checkalloc"},
}

func (r *round) gather() *evidence {
	e := &evidence{round: r, runs: map[int64]history.Run{}}
	e.noSessionRemains()
	for _, s := range r.servers {
		e.statements = append(e.statements, s.statements()...)
	}
	slices.SortFunc(e.statements, func(a, b statement) int { return a.start.Compare(b.start) })
	store, err := state.OpenReadOnly(filepath.Join(r.dir, "state"))
	if err != nil {
		r.Fatal(err)
	}
	defer store.Close()
	runs, err := history.New(store).Runs(history.Filter{})
	if err == nil {
		e.steps, err = history.New(store).Steps(history.Filter{})
	}
	if err != nil {
		r.Fatal(err)
	}
	for _, run := range runs {
		run.Instance, _, _ = strings.Cut(run.Instance, "#") // a second address may not have been proved to be the same
		e.runs[run.ID] = run
	}
	return e
}

// journal returns the events so far, and their times.
func (s *soakServer) journal() ([]simulator.Event, []time.Time) {
	events := s.Events()
	s.mu.Lock()
	defer s.mu.Unlock()
	return events, s.times
}

// statements lists those that have ended.
func (s *soakServer) statements() (all []statement) {
	events, times := s.journal()
	began, whole := map[int]time.Time{}, map[string]bool{}
	fileOf := func(st statement) string { return strings.Split(st.sql, "'")[1] }
	for i, event := range events {
		if !event.Maintenance() || strings.HasSuffix(event.SQL, " ABORT") { // discarding a paused rebuild is no step
			continue
		}
		if event.Event == "start" {
			began[event.SPID] = times[i]
			continue
		}
		st := statement{work{s.Name(), event.Database, event.Object, "unknown"}, event.SQL, event.Outcome, began[event.SPID], times[i]}
		if at := slices.IndexFunc(stepKinds, func(k [2]string) bool { return strings.Contains(event.SQL, k[0]) }); at >= 0 {
			st.kind = stepKinds[at][1]
		}
		if st.kind == "verify" { // the journal cannot tell the database of a file that is gone
			st.database = strings.Split(st.sql, `\`)[5]
			// A backup's own step reads what an earlier attempt left. No job verifies logs.
			if !whole[fileOf(st)] && !succeeded(st) || strings.HasSuffix(fileOf(st), ".trn") {
				continue
			}
		}
		if st.kind == "backup-full" {
			whole[fileOf(st)] = succeeded(st)
		}
		// One that was stopped before it had found its table touched nothing, and names none.
		if st.table != "" || succeeded(st) || st.queue() != "readers" || st.kind == "checkalloc" {
			all = append(all, st)
		}
	}
	return all
}

func (e *evidence) workOf(step history.Step) work {
	w := work{server: e.runs[step.Run].Instance, database: step.Database, kind: step.Kind}
	if step.Table != "" {
		w.table = step.Schema + "." + step.Table
	}
	if strings.HasPrefix(w.kind, "rebuild") {
		w.kind = "rebuild"
	}
	return w
}

// during lists the statements of some work that started between two times.
func (e *evidence) during(w work, from, to time.Time) (found []statement) {
	for _, s := range e.statements {
		if s.work == w && !s.start.Before(from) && !s.start.After(to) {
			found = append(found, s)
		}
	}
	return found
}

// statementsOf lists those that a step may have sent.
func (e *evidence) statementsOf(step history.Step) []statement {
	return e.during(e.workOf(step), step.Sent, e.runs[step.Run].Ended)
}

// result is what a `maintd run` printed, if it got so far.
func (p *process) result() (result operate.Result) {
	if p.Args[1] == "run" {
		_ = json.Unmarshal(p.out.Bytes(), &result) // it may have been killed
	}
	return result
}

// keep saves a failed round's directory from being removed, and adds the journals and outputs.
func (r *round) keep() string {
	for _, s := range r.servers {
		var text strings.Builder
		events, times := s.journal()
		for i, event := range events {
			fmt.Fprintf(&text, "%s %+v\n", times[i].Format("15:04:05.000"), event)
		}
		r.write(s.Name()+".journal", text.String())
	}
	for _, p := range r.commands {
		p.crash()
		r.write(fmt.Sprint(p.Process.Pid, ".out"), p.text())
	}
	kept := r.dir + "-failed"
	if err := os.Rename(r.dir, kept); err != nil {
		r.Error(err)
	}
	return kept
}

// tally counts what the rounds came across, to show that they tested something.
type tally map[string]int

func (t tally) add(e *evidence) {
	t["rounds"]++
	t["longest gap between log backups, in seconds"] = max(t["longest gap between log backups, in seconds"], int(e.longestLogGap.Seconds()))
	for _, s := range e.servers {
		t["replies lost"] += s.proxy.Lost()
	}
	for _, s := range e.statements {
		t["statements "+s.outcome]++
	}
	for _, step := range e.steps {
		t["steps "+string(step.Outcome)]++
	}
	for _, run := range e.runs {
		t["runs "+string(run.Outcome)]++
		t["runs started by "+run.Trigger]++
	}
	for _, p := range e.commands {
		if p.Args[1] == "run" && p.Args[2] != "--abort" {
			t["`maintd run` "+p.ProcessState.String()]++
		}
	}
}

func (t tally) String() (text string) {
	for _, what := range slices.Sorted(maps.Keys(t)) {
		text += fmt.Sprintf("\n%7d %s", t[what], what)
	}
	return text
}
