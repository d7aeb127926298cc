package web

import (
	"cmp"
	"time"

	"github.com/maintd/maintd/state/history"
)

// window is the time that a run was allowed.
type window struct {
	// Open is zero for a time limit.
	Open, Close time.Time
	// Before and After are the parts of the timeline outside it, if it shows them.
	Before, After *extent
	// Used is the run's place on a gauge of the whole window.
	Used extent
	// Spare is the time that was left; it is negative for a run that went over.
	Spare time.Duration
}

func newWindow(run history.Run, timeline axis) *window {
	if run.WindowClose.IsZero() {
		return nil
	}
	end := run.Started.Add(run.Elapsed())
	w := &window{Open: run.WindowOpen, Close: run.WindowClose, Spare: run.WindowClose.Sub(end)}
	w.Used = axis{cmp.Or(w.Open, run.Started), w.Close}.between(run.Started, end)
	if timeline.has(w.Open) {
		w.Before = new(timeline.between(timeline.start, w.Open))
	}
	if timeline.has(w.Close) {
		w.After = new(timeline.between(w.Close, timeline.end))
	}
	return w
}

// hold is a time in which work was held back.
type hold struct {
	extent
	Reason  string
	Start   time.Time
	Elapsed time.Duration
}

// findHolds lets a hold that was never released last until the run's end.
func findHolds(run history.Run, axis axis, events []history.Event) (holds []hold) {
	open := map[string]int{}
	end := func(i int, at time.Time) {
		holds[i].extent, holds[i].Elapsed = axis.between(holds[i].Start, at), at.Sub(holds[i].Start)
	}
	for _, e := range events {
		if e.Kind == history.Held {
			open[e.Text], holds = len(holds), append(holds, hold{Reason: e.Text, Start: e.At})
			end(open[e.Text], run.Started.Add(run.Elapsed()))
		} else if i, found := open[e.Text]; found && e.Kind == history.Released {
			end(i, e.At)
		}
	}
	return holds
}
