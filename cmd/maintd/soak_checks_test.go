//go:build !windows

package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

func (e *evidence) check() {
	e.noProcessBrokeDown()
	e.everyStepEnded()
	e.doneStepsRan()
	e.everyStatementIsOnRecord()
	e.noScriptWasRepeated()
	e.noLimitWasExceeded()
	e.noTableHadTwoStatements()
	e.noStatementOutlivedItsRun()
	e.noSuccessWasFalse()
	e.noSuccessPassedOverADatabase()
	e.logBackupsWentOn()
}

// noSessionRemains is checked as soon as the last `maintd run --abort` has returned.
func (e *evidence) noSessionRemains() {
	for _, s := range e.servers {
		(&desk{T: e.T, server: s.Server}).expectIdle()
	}
}

func (e *evidence) noProcessBrokeDown() {
	for _, p := range e.commands {
		crashed := p.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGABRT
		if code := p.ProcessState.ExitCode(); crashed || code == int(exitUsage) || code > int(exitIncomplete) || code > 0 && p.Args[1] == "daemon" || strings.Contains(p.text(), simulator.Password) {
			e.Errorf("maintd %s: %s\n%s", p.Args[1:], p.ProcessState, &p.err)
		}
	}
}

func (e *evidence) everyStepEnded() {
	counts := map[int64]map[history.Outcome]int{}
	for id := range e.runs {
		counts[id] = map[history.Outcome]int{}
	}
	for _, step := range e.steps {
		counts[step.Run][step.Outcome]++
	}
	for id, run := range e.runs {
		n := counts[id]
		rows := history.Counts{Done: n[history.Done], Skipped: n[history.Skipped], Failed: n[history.Failed], Deferred: n[history.Deferred], Aborted: n[history.Aborted]}
		if run.Outcome == history.Running || run.SessionsLeft || n[history.Waiting] > 0 || rows != run.Steps {
			e.Errorf("not ended in full: %+v has the steps %v", run, n)
		}
	}
}

func succeeded(s statement) bool { return s.outcome == "ok" }

func (e *evidence) doneStepsRan() {
	for _, step := range e.steps {
		// A table's scan reports each index that it could not measure in a row of its own.
		excused := slices.Contains([]string{"retention", "settle", "tidy"}, step.Kind) || step.Kind == "measure" && slices.ContainsFunc(e.steps, func(other history.Step) bool {
			return other.Run == step.Run && other.Object == step.Object && other.Kind == "" && other.Outcome == history.Failed
		})
		if sent := e.during(e.workOf(step), step.Sent, step.Ended); step.Outcome == history.Done && !excused && !slices.ContainsFunc(sent, succeeded) {
			e.Errorf("run %d has the %s of %s as done, but the journal has:\n%s", step.Run, step.Kind, step, lines(sent))
		}
	}
}

func started(step history.Step) bool { return step.Attempts > 0 || !step.Started.IsZero() }

// senders finds, for each statement, the steps that history shows as started and that may have sent it.
func (e *evidence) senders() map[statement][]history.Step {
	senders := map[statement][]history.Step{}
	for _, step := range e.steps {
		if started(step) {
			for _, s := range e.statementsOf(step) {
				senders[s] = append(senders[s], step)
			}
		}
	}
	return senders
}

func (e *evidence) everyStatementIsOnRecord() {
	senders := e.senders()
	for _, s := range e.statements {
		if len(senders[s]) == 0 && !e.arrivedAfterSilence(s) {
			e.Errorf("history has no step for %s", s)
		}
	}
}

// arrivedAfterSilence reports whether a statement may have lain in a silent
// proxy while the run that sent it ended. It then arrives as the silence ends.
func (e *evidence) arrivedAfterSilence(s statement) bool {
	const delivery = time.Second // from the proxy to the journal, on a busy machine
	server := e.servers[slices.IndexFunc(e.servers, func(other *soakServer) bool { return other.Name() == s.server })]
	for _, step := range e.steps {
		ended := e.runs[step.Run].Ended
		if !started(step) || e.workOf(step) != s.work || s.start.Before(ended) {
			continue
		}
		for _, silence := range server.silent {
			if silence.overlaps(ended, ended) && s.start.Before(silence.to.Add(delivery)) {
				return true
			}
		}
	}
	return false
}

func TestOnlyASilenceExcusesAStatementThatComesAfterItsRun(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	server := &soakServer{Server: simtest.Start(t, simtest.Shop(), simulator.Options{}), silent: []span{{at(10), at(20)}}}
	for _, c := range []struct {
		name            string
		kind            string
		attempts        int
		runEnds, starts int64
		excused         bool
	}{
		{"held in the proxy", "verify", 1, 15, 20, true},
		{"long after the silence", "verify", 1, 15, 25, false},
		{"the run ended before the silence", "verify", 1, 5, 20, false},
		{"the step never started", "verify", 0, 15, 20, false},
		{"other work", "backup-full", 1, 15, 20, false},
	} {
		step := history.Step{Run: 1}
		step.Kind = c.kind
		step.Attempts = c.attempts
		e := evidence{
			round: &round{servers: []*soakServer{server}},
			runs:  map[int64]history.Run{1: {Instance: server.Name(), Ended: at(c.runEnds)}},
			steps: []history.Step{step},
		}
		late := statement{work: work{server: server.Name(), kind: "verify"}, start: at(c.starts)}
		if got := e.arrivedAfterSilence(late); got != c.excused {
			t.Errorf("%s: excused is %t", c.name, got)
		}
	}
}

// noScriptWasRepeated counts a run together with those that resumed it.
func (e *evidence) noScriptWasRepeated() {
	type send struct {
		work
		firstRun int64
	}
	sent := map[send]statement{}
	for _, step := range e.steps {
		if step.Kind != "sql" {
			continue
		}
		run := e.runs[step.Run]
		first := run
		for id := run.ID - 1; id > 0 && first.Trigger == "resume"; id-- {
			if earlier := e.runs[id]; earlier.Job == run.Job && earlier.Server == run.Server && earlier.Trigger != "manual" {
				first = earlier
			}
		}
		for _, s := range e.statementsOf(step) {
			if other, again := sent[send{s.work, first.ID}]; again && other != s {
				e.Errorf("run %d sent its script twice:\n%s\n%s", first.ID, other, s)
			}
			sent[send{s.work, first.ID}] = s
		}
	}
}

var maxDOP = regexp.MustCompile(`MAXDOP = (\d+)`)

func (s statement) cores() int {
	if found := maxDOP.FindStringSubmatch(s.sql); found != nil {
		cores, _ := strconv.Atoi(found[1])
		return cores
	}
	return 1
}

func (s statement) queue() string {
	switch s.kind {
	case "backup-log":
		return "log backups"
	case "backup-full", "verify":
		return "backups"
	}
	return "readers"
}

// beside lists the statements that ran when the ith started, itself included, and that count.
func (e *evidence) beside(i int, counts func(statement) bool) (running []statement) {
	for _, s := range e.statements[:i+1] {
		// A log backup waits only briefly for one that is being killed.
		if s.end.After(e.statements[i].start) && counts(s) && (s.kind != "backup-log" || succeeded(s)) {
			running = append(running, s)
		}
	}
	return running
}

func (e *evidence) noLimitWasExceeded() {
	limits := map[string]int{"readers": soakReaders, "backups": soakBackups, "log backups": soakBackups}
	senders := e.senders()
	shares := func(s statement) bool {
		// A --dsn that the config does not have names no shared limit.
		unnamed := slices.ContainsFunc(senders[s], func(step history.Step) bool { return e.runs[step.Run].Server == e.servers[0].Address() })
		return s.queue() == "readers" && succeeded(s) && !unnamed
	}
	for i, s := range e.statements {
		running, cores := e.beside(i, func(other statement) bool { return other.server == s.server && other.queue() == s.queue() }), 0
		for _, other := range running {
			cores += other.cores()
		}
		if len(running) > limits[s.queue()] || cores > soakCores {
			e.Errorf("a limit was exceeded: %d %s on %d cores:\n%s", len(running), s.queue(), cores, lines(running))
		}
		// What a crash leaves on one server is not waited for on the others, and never succeeds.
		if running := e.beside(i, shares); len(running) > soakShared {
			e.Errorf("the shared limit was exceeded:\n%s", lines(running))
		}
	}
}

func lines(statements []statement) (text string) {
	for _, s := range statements {
		text += s.String() + "\n"
	}
	return text
}

func (e *evidence) noTableHadTwoStatements() {
	for i, s := range e.statements {
		if running := e.beside(i, func(other statement) bool {
			return other.server == s.server && other.database == s.database && other.table == s.table && other.queue() == s.queue()
		}); len(running) > 1 {
			e.Errorf("two statements at once:\n%s", lines(running))
		}
	}
}

// noStatementOutlivedItsRun holds the commands to their word that a server is free.
func (e *evidence) noStatementOutlivedItsRun() {
	free := map[int64]bool{}
	for _, p := range e.commands {
		for _, run := range p.result().Runs {
			// A run that an abort found ended has the time when it stopped, not when it was swept.
			free[run.ID] = free[run.ID] || !run.SessionsLeft && p.Args[2] != "--abort"
		}
	}
	for s, steps := range e.senders() {
		if !slices.ContainsFunc(steps, func(step history.Step) bool { return !free[step.Run] || !s.end.After(e.runs[step.Run].Ended) }) {
			e.Errorf("run %d ended before %s", steps[0].Run, s)
		}
	}
}

func (e *evidence) noSuccessWasFalse() {
	for _, p := range e.commands {
		if p.Args[1] != "run" || p.Args[2] == "--abort" || !p.ProcessState.Success() {
			continue
		}
		if runs := p.result().Runs; len(runs) == 0 || slices.ContainsFunc(runs, func(run operate.EndedRun) bool { return e.runs[run.ID].Outcome != history.Succeeded }) {
			e.Errorf("maintd %s exited 0 over %+v", p.Args[1:], runs)
		}
	}
	for _, step := range e.steps {
		if e.runs[step.Run].Outcome == history.Succeeded && step.Outcome != history.Done && (step.Outcome != history.Skipped || !e.mayBeSkipped(step)) {
			e.Errorf("run %d succeeded, though the %s of %s is %s:\n%s", step.Run, step.Kind, step, step.Outcome, lines(e.statementsOf(step)))
		}
	}
}

// mayBeSkipped is false if a statement went wrong, unless another replica or job took the backup, or retention took it away.
func (e *evidence) mayBeSkipped(step history.Step) bool {
	sent := e.statementsOf(step)
	says := func(excuse string) bool { return strings.Contains(step.Detail, excuse) }
	return len(sent) == 0 || slices.ContainsFunc(sent, succeeded) ||
		slices.ContainsFunc([]string{"has taken the backup", "was taken meanwhile", "newer full backup"}, says)
}
