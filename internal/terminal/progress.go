package terminal

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Progress shows runs as they go: on a terminal as lines that are redrawn, and
// elsewhere as a plain line for each step that ends.
type Progress struct {
	out   io.Writer
	live  *liveLines // nil unless out is a terminal
	known []tasks.Definition

	runs      map[int64]dispatcher.Progress
	mentioned map[lingeringPhase]time.Time
}

// NewProgress starts the display, which one goroutine uses and then closes.
func NewProgress(w io.Writer, known []tasks.Definition) *Progress {
	p := &Progress{out: w, known: known, runs: map[int64]dispatcher.Progress{}, mentioned: map[lingeringPhase]time.Time{}}
	if Is(w) {
		p.live = newLiveLines(w)
		p.out = p.live
	}
	return p
}

// ShowWarnings prints what of an update is no mere progress.
func ShowWarnings(w io.Writer, u dispatcher.Update) {
	for _, e := range u.Events {
		if e.Kind == history.Warning {
			Line(w, "%s", eventLine(u.Run, e))
		}
	}
}

func eventLine(run history.Run, e history.Event) string {
	return fmt.Sprintf("%s on %s: %s: %s", run.Job, run.Server, e.Kind, OneLine(e.Text))
}

// Close takes the live lines off the terminal.
func (p *Progress) Close() {
	if p.live != nil {
		p.live.set(nil)
	}
}

// Say prints a line that stays.
func (p *Progress) Say(format string, args ...any) { Line(p.out, format, args...) }

// Show takes in the latest of one run.
func (p *Progress) Show(u dispatcher.Update) {
	stopped := u.Stopping && !p.runs[u.Run.ID].Stopping && len(u.Readers) > 0
	p.runs[u.Run.ID] = u.Progress
	if !u.Run.Ended.IsZero() {
		delete(p.runs, u.Run.ID)
	}

	prefix := fmt.Sprintf("%s on %s:", u.Run.Job, u.Run.Server)
	for _, e := range u.Events {
		p.Say("%s", eventLine(u.Run, e))
	}
	var lines bytes.Buffer // there can be thousands a second
	for _, s := range u.Steps {
		if p.live == nil || s.Outcome == history.Failed {
			Line(&lines, "%s %s", prefix, StepLine(s))
		}
	}
	_, _ = lines.WriteTo(p.out)
	if p.live != nil {
		p.live.set(p.lines())
		return
	}
	if stopped {
		p.Say("%s cancelling %s", prefix, Count(len(u.Readers), "running statement"))
	}
	for _, l := range allLingering(u.Progress) {
		phase := lingeringPhase{u.Run.ID, l.Session, l.RollingBack}
		if time.Since(p.mentioned[phase]) > 2*time.Second {
			p.mentioned[phase] = time.Now()
			p.Say("%s %s", prefix, Lingering(l))
		}
	}
}

type lingeringPhase struct {
	run         int64
	session     int
	rollingBack bool
}

func allLingering(run dispatcher.Progress) []sqlserver.Lingering {
	all := slices.Clone(run.Lingering)
	for _, r := range run.Readers {
		if r.Lingering != nil {
			all = append(all, *r.Lingering)
		}
	}
	return all
}

func (p *Progress) lines() (lines []string) {
	_, height := p.live.size()
	for _, id := range slices.Sorted(maps.Keys(p.runs)) {
		run := p.runs[id]
		lines = append(lines, fmt.Sprintf("%s %s  %s on %s", gauge(run), Headline(run, p.known), run.Run.Job, run.Run.Server))
		for _, note := range Notes(run) {
			lines = append(lines, "  "+note)
		}
		for _, r := range run.Readers[:min(len(run.Readers), max(height/len(p.runs)-1, 0))] {
			lines = append(lines, fmt.Sprintf("  %2d %7s  %s  %s, %s  %s",
				r.Number, Seconds(r.Seconds), r.Object, r.Kind, Count(r.Cores, "core"), ReaderState(r)))
		}
	}
	return lines
}

// gauge goes by time, since a few tables take most of it.
func gauge(run dispatcher.Progress) string {
	const width = 12
	elapsed := run.Run.Elapsed().Seconds()
	filled := 0
	if run.Tables > 0 && elapsed > 0 {
		filled = int(width * elapsed / (elapsed + run.SecondsLeft))
	}
	return "[" + strings.Repeat("=", filled) + strings.Repeat(" ", width-filled) + "]"
}

// Headline says how far a run has come.
func Headline(run dispatcher.Progress, known []tasks.Definition) string {
	text := fmt.Sprintf("%d/%d %s, %s elapsed", run.Finished, run.Tables, units(run.Run, known), value.Rough(run.Run.Elapsed()))
	switch {
	case run.Stopping:
		return text + ", stopping"
	case run.Planning:
		return text + ", planning"
	}
	return text + ", about " + Seconds(run.SecondsLeft) + " left"
}

// Notes say what a run is waiting for.
func Notes(run dispatcher.Progress) (notes []string) {
	for _, reason := range run.Held {
		notes = append(notes, "held: "+OneLine(reason))
	}
	for _, l := range run.Lingering {
		notes = append(notes, Lingering(l))
	}
	return notes
}

// ReaderState says what there is to know of a running statement besides its text.
func ReaderState(r dispatcher.Reader) string {
	switch {
	case r.Lingering != nil:
		return Lingering(*r.Lingering)
	case r.BlockedBy != 0:
		return fmt.Sprintf("blocked by session %d", r.BlockedBy)
	case r.Blocking != 0:
		return fmt.Sprintf("blocking session %d", r.Blocking)
	case r.Percent > 0:
		return fmt.Sprintf("%.0f%% done", r.Percent)
	}
	return ""
}

// Lingering says what a session that is being ended is doing.
func Lingering(l sqlserver.Lingering) string {
	switch {
	case l.Problem != "":
		return fmt.Sprintf("session %d is still at work: %s", l.Session, l.Problem)
	case l.RollingBack:
		return fmt.Sprintf("session %d is rolling back, %.0f%% done", l.Session, l.Percent)
	}
	return fmt.Sprintf("session %d is being killed", l.Session)
}

// Pause says what a pause holds back, and until when.
func Pause(p dispatcher.Pause) string {
	until := "`maintd resume`"
	if !p.Until.IsZero() {
		until = Time(p.Until)
	}
	return cmp.Or(p.Job, "every job but log backups") + " on " + cmp.Or(p.Server, "every server") + ", until " + until
}
