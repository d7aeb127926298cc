package web

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

const (
	boundingTables = 8
	pastRuns       = 30
	listedFailures = 2000
	listedOthers   = 300
)

// report is the page of one run.
type report struct {
	frame
	Run history.Run
	// Verdict says what set the run's length.
	Verdict  string
	Busy     percent // of the readers' time
	Timeline timeline
	Bounding []*tableTime
	// Failed, Left and Skipped are the steps that were not done.
	Failed, Left, Skipped reasonList
	Events                []history.Event
	Trend                 trend
}

// tableTime is a table's part in a run.
type tableTime struct {
	history.Object
	Steps   int
	Elapsed time.Duration
	Share   percent // of the run's length
	// Place is from its first step's start to its last one's end.
	Place      extent
	EndedLast  bool
	start, end time.Time
}

// WriteReport writes a run's report as one HTML page that needs nothing else.
func WriteReport(w io.Writer, log history.Log, run history.Run) error {
	r, err := readReport(log, run, nil)
	if err != nil {
		return err
	}
	return render(w, "report", r)
}

// readReport takes the readers that are at work, which history does not know yet.
func readReport(log history.Log, run history.Run, readers []dispatcher.Reader) (*report, error) {
	r := &report{frame: frame{Title: fmt.Sprintf("Run %d, %s on %s", run.ID, run.Job, run.Server)}, Run: run}
	events, err := log.Events(run.ID)
	if err != nil {
		return nil, err
	}
	attempts, err := r.readSteps(log, events)
	if err != nil {
		return nil, err
	}
	if run.Outcome == history.Running {
		if r.Run.Totals, _, err = log.Sum(run.ID, history.Waiting); err != nil {
			return nil, err
		}
	}
	series, err := log.Series(run, pastRuns)
	if err != nil {
		return nil, err
	}
	for _, rd := range readers {
		attempts = append(attempts, attempt{Object: rd.Object, kind: rd.Kind, target: rd.Target, ending: inProgress, reader: rd.Number, start: rd.Started, end: time.Now()})
	}
	axis := newAxis(run)
	r.findBounds(attempts, axis)
	r.Timeline = newTimeline(run, axis, attempts, events, r.Bounding)
	r.Events = slices.DeleteFunc(events, func(e history.Event) bool { return e.Kind == history.Released })
	r.Trend = newTrend(series)
	return r, nil
}

// readSteps sorts the steps that were not done by reason, and returns every attempt that ran.
func (r *report) readSteps(log history.Log, events []history.Event) (attempts []attempt, _ error) {
	retried := map[int][]history.Event{}
	for _, e := range events {
		if e.Kind == history.Retried && !e.Started.IsZero() {
			retried[e.Step] = append(retried[e.Step], e)
		}
	}
	failures, left, skips := reasons{}, reasons{}, reasons{}
	notDone := map[history.Outcome]reasons{history.Failed: failures, history.Deferred: left, history.Aborted: left, history.Skipped: skips}
	err := log.EachStep(history.Filter{Run: r.Run.ID}, func(s history.Step) {
		if list := notDone[s.Outcome]; list != nil {
			list.add(s)
		}
		last := attempt{Object: s.Object, kind: s.Kind, target: s.Target, detail: s.Detail, ending: endingOf(s.Outcome), reader: s.Reader, start: s.Started, end: s.Ended}
		for _, e := range retried[s.Number] {
			earlier := last
			earlier.detail, earlier.ending, earlier.reader, earlier.start, earlier.end = e.Text, triedAgain, e.Reader, e.Started, e.At
			if !e.Started.Equal(s.Started) || s.Ended.IsZero() { // else the step's row is this very attempt
				attempts = append(attempts, earlier)
			}
		}
		if !s.Started.IsZero() && !s.Ended.IsZero() {
			attempts = append(attempts, last)
		}
	})
	r.Failed = failures.list(r.Run.ID, "bad", listedFailures)
	r.Left = left.list(r.Run.ID, "warn", listedOthers)
	r.Skipped = skips.list(r.Run.ID, "idle", listedOthers)
	return attempts, err
}

// findBounds finds the tables that took longest, and the one that ended last.
func (r *report) findBounds(attempts []attempt, axis axis) {
	tables := map[history.Object]*tableTime{}
	readers := map[int]bool{}
	var busy time.Duration
	for _, a := range attempts {
		t := tables[a.Object]
		if t == nil {
			t = &tableTime{Object: a.Object, start: a.start}
			tables[a.Object] = t
		}
		if t.Elapsed += a.elapsed(); a.ending != triedAgain {
			t.Steps++
		}
		t.start, t.end = value.Earliest(t.start, a.start), value.Latest(t.end, a.end)
		busy, readers[a.reader] = busy+a.elapsed(), true
	}
	if len(tables) == 0 {
		return
	}
	all := slices.SortedFunc(maps.Values(tables), func(a, b *tableTime) int {
		return cmp.Or(cmp.Compare(b.Elapsed, a.Elapsed), a.start.Compare(b.start))
	})
	last := slices.MaxFunc(all, func(a, b *tableTime) int { return a.end.Compare(b.end) })
	last.EndedLast = true
	if r.Bounding = slices.Clone(head(boundingTables, all)); !slices.Contains(r.Bounding, last) {
		r.Bounding = append(r.Bounding, last)
	}
	for _, t := range r.Bounding {
		t.Share, t.Place = share(t.Elapsed, r.Run.Elapsed()), axis.between(t.start, t.end)
	}
	r.Busy = share(busy, r.Run.Elapsed()*time.Duration(cmp.Or(r.Run.Readers, len(readers))))
	r.Verdict = r.verdict()
}

func (r *report) verdict() string {
	const most = 80
	longest := r.Bounding[0]
	switch {
	case r.Run.Outcome == history.Running:
		return ""
	case r.Run.Outcome != history.Succeeded && r.Left.Count > 0:
		return fmt.Sprintf("It ended with work left. The readers were busy %.0f%% of the time, and %s took %.0f%% of the run.", r.Busy, longest.Object, longest.Share)
	case longest.Share >= most:
		return fmt.Sprintf("%s alone took %.0f%% of the run, so more readers would gain little.", longest.Object, longest.Share)
	case r.Busy >= most:
		return fmt.Sprintf("The amount of work set the length: the readers were busy %.0f%% of the time.", r.Busy)
	}
	return fmt.Sprintf("The longest was %s, at %s.", longest.Object, value.Rough(longest.Elapsed))
}
