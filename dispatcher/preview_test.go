package dispatcher_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/simulator/estate"
)

func TestAPlansTotalIsNoShorterThanItsLongestTable(t *testing.T) {
	// A columnstore needs no scan, and is estimated ahead of a table whose scan is timed.
	e := shop(nil, 100*second, second)
	facts := &e.Databases[0].Tables[0].Indexes[0]
	facts.Kind, facts.RowGroups = estate.ClusteredColumnstore, []estate.RowGroup{{Rows: 1000, Deleted: 500}}
	inWorld(t, e, func(w *world) {
		job := w.jobs("indexes", "task: reindex")[0]
		plan, err := planner.PreviewJob(w.Context(), job, planner.PreviewOptions{Dialer: w, Measure: true})
		w.must(err)
		if total, longest := plan.Forecasts[0], plan.Tables[0]; total.Seconds < longest.Seconds || total.Seconds > 1.1*longest.Seconds {
			w.Errorf("%.0f s in all, and %.0f s for %s", total.Seconds, longest.Seconds, longest.Object)
		}
	})
}

func TestAPlanDoesNotWaitForAServerThatGoesAwayWhileItMeasures(t *testing.T) {
	inWorld(t, longRebuild(), func(w *world) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		time.AfterFunc(2*time.Second, w.server.GoAway)
		job := w.jobs("indexes", "task: reindex")[0]
		plan, err := planner.PreviewJob(ctx, job, planner.PreviewOptions{Dialer: w, Measure: true})
		if w.must(err); len(plan.Skips) != 1 || !strings.Contains(plan.Skips[0].Reason, "could not be measured") {
			w.Errorf("%+v", plan.Skips)
		}
	})
}
