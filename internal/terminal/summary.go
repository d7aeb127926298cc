package terminal

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// StepLine says how a step ended.
func StepLine(s history.Step) string {
	text := fmt.Sprintf("%s %s", s.Outcome, s.Object)
	if what := strings.TrimSpace(s.Kind + " " + s.Target); what != "" {
		text += " (" + what + ")"
	}
	if s.Outcome == history.Done {
		text += " in " + value.Rough(s.Elapsed())
	}
	if s.Detail != "" {
		text += ": " + OneLine(s.Detail)
	}
	return text
}

// Tally says what became of a run's tables.
func Tally(run history.Run) string {
	t := run.Tables
	text := fmt.Sprintf("%d done, %d skipped, %d failed", t.Done, t.Skipped, t.Failed)
	if left := t.Deferred + t.Aborted; left > 0 {
		text += fmt.Sprintf(", %d cancelled, %d never started", run.Cancelled, left-run.Cancelled)
	}
	return text
}

// units names what a run counts.
func units(run history.Run, known []tasks.Definition) string {
	at := slices.IndexFunc(known, func(d tasks.Definition) bool { return d.Name == run.Task })
	declared := at >= 0 && known[at].New().Profile().WholeDatabases
	onTable := func(t history.TableTime) bool { return t.Table != "" }
	seen := len(run.Slowest) > 0 && !slices.ContainsFunc(run.Slowest, onTable)
	if declared || seen {
		return "databases"
	}
	return "tables"
}

// Summary prints how a run ended, with some of the steps that were not done.
func Summary(w io.Writer, run history.Run, notDone []history.Step, known []tasks.Definition) {
	headline := fmt.Sprintf("Run %d, %s on %s: %s", run.ID, run.Job, run.Server, run.Outcome)
	if run.Detail != "" && run.Outcome != history.RunAborted {
		headline += ": " + OneLine(run.Detail)
	}
	Line(w, "%s", headline)
	if run.Steps == (history.Counts{}) && run.Outcome != history.Succeeded && run.Outcome != history.RunAborted {
		return
	}
	Line(w, "  %-9s  %s", units(run, known), Tally(run))
	Line(w, "  time       %s elapsed, %s of statements, on %s",
		value.Rough(run.Elapsed()), Seconds(run.StatementSeconds), Count(run.Readers, "reader"))
	for i, t := range run.Slowest {
		label := ""
		if i == 0 {
			label = "slowest"
		}
		Line(w, "  %-9s  %s  %s", label, Seconds(t.Seconds), t.Object)
	}
	for _, s := range notDone {
		Line(w, "  %s", StepLine(s))
	}
	if more := run.Steps.Failed + run.Steps.Skipped + run.Steps.Deferred - len(notDone); more > 0 {
		Line(w, "  and %d more: see `maintd history %d`", more, run.ID)
	}
}
