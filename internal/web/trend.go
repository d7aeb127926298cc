package web

import (
	"slices"
	"time"

	"github.com/maintd/maintd/state/history"
)

// trend charts a job's duration over its runs. The last column is the report's own run.
type trend struct {
	Columns []column
	Longest time.Duration
	// Median is of the earlier runs that succeeded, or 0.
	Median  time.Duration
	MedianY percent
}

type column struct {
	extent
	Y, Height percent
	Run       history.Run
	Own       bool
}

func newTrend(runs []history.Run) (t trend) {
	var succeeded []time.Duration
	for i, run := range runs {
		t.Longest = max(t.Longest, run.Elapsed())
		if run.Outcome == history.Succeeded && i < len(runs)-1 {
			succeeded = append(succeeded, run.Elapsed())
		}
	}
	if slices.Sort(succeeded); len(succeeded) > 0 {
		t.Median = (succeeded[(len(succeeded)-1)/2] + succeeded[len(succeeded)/2]) / 2
		t.MedianY = 100 - share(t.Median, t.Longest)
	}
	slot := 100 / percent(max(len(runs), 1))
	width := min(slot*0.7, 8)
	for i, run := range runs {
		height := max(share(run.Elapsed(), t.Longest), 2)
		t.Columns = append(t.Columns, column{extent{slot*percent(i) + (slot-width)/2, width}, 100 - height, height, run, i == len(runs)-1})
	}
	return t
}
