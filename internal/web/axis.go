package web

import (
	"slices"
	"strconv"
	"time"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

// percent is a position or a length in a chart, which then fits any screen.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// Whole prints it for people.
func (p percent) Whole() string { return strconv.FormatFloat(float64(p), 'f', 0, 64) + "%" }

// share is at least 0 and at most 100, whatever the clock did meanwhile.
func share[N ~int | ~int64](part, whole N) percent {
	if whole <= 0 {
		return 0
	}
	return min(max(percent(100*float64(part)/float64(whole)), 0), 100)
}

// extent is a stretch of an axis.
type extent struct{ X, Width percent }

// axis maps times to positions.
type axis struct{ start, end time.Time }

// newAxis spans a run, and the edges of its window that are near enough to leave the run most of the room.
func newAxis(run history.Run) axis {
	length := max(run.Elapsed(), 10*time.Millisecond)
	near := axis{run.Started.Add(-length / 4), run.Started.Add(length + length/4)}
	a := axis{run.Started, run.Started.Add(length)}
	for _, edge := range []time.Time{run.WindowOpen, run.WindowClose} {
		if near.has(edge) {
			a = axis{value.Earliest(a.start, edge), value.Latest(a.end, edge)}
		}
	}
	return axis{a.start.Add(-length / 200), a.end.Add(length / 200)}
}

func (a axis) has(t time.Time) bool { return !t.Before(a.start) && !t.After(a.end) }

func (a axis) at(t time.Time) percent { return share(t.Sub(a.start), a.end.Sub(a.start)) }

// between is never too narrow to see.
func (a axis) between(start, end time.Time) extent {
	return extent{a.at(start), max(a.at(end)-a.at(start), pixel)}
}

type tick struct {
	X     percent
	Label string
}

var tickSteps = []time.Duration{
	2 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// ticks fall on round times of the local clock.
func (a axis) ticks() (ticks []tick) {
	const day = 24 * time.Hour
	least := a.end.Sub(a.start) / 11
	step := least.Truncate(day) + day
	if i, _ := slices.BinarySearch(tickSteps, least); i < len(tickSteps) {
		step = tickSteps[i]
	}
	layout := "15:04"
	switch {
	case step < time.Second:
		layout = "15:04:05.000"
	case step < time.Minute:
		layout = time.TimeOnly
	case step >= 3*time.Hour:
		layout = "Jan 2 15:04"
	}
	_, seconds := a.start.Local().Zone()
	offset := time.Duration(seconds) * time.Second
	for t := a.start.Add(offset).Truncate(step).Add(step - offset); t.Before(a.end); t = t.Add(step) {
		ticks = append(ticks, tick{a.at(t), t.Local().Format(layout)})
	}
	return ticks
}
