package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

const (
	// pixel is about one, on the page at its widest.
	pixel percent = 100.0 / 1200
	// kindColours is the number of classes k0, k1 and so on in the style sheet.
	kindColours = 4
	// highlighted is how many of the bounding tables stand out.
	highlighted = 3
)

// ending is how an attempt ended. It is also a class in the style sheet.
type ending string

const (
	done       ending = "done"
	failed     ending = "failed"
	stopped    ending = "stopped"
	triedAgain ending = "retried"
	inProgress ending = "running"
)

func endingOf(outcome history.Outcome) ending {
	switch outcome {
	case history.Failed:
		return failed
	case history.Deferred, history.Aborted:
		return stopped
	case history.Waiting:
		return triedAgain
	}
	return done
}

// attempt is a time that a reader spent on a step.
type attempt struct {
	history.Object
	kind, target, detail string
	ending               ending
	reader               int
	start, end           time.Time
}

func (a attempt) elapsed() time.Duration { return max(a.end.Sub(a.start), 0) }

// timeline is a run's chart.
type timeline struct {
	Ticks  []tick
	Lanes  []lane
	Holds  []hold
	Window *window
	Legend []key
}

// key explains a class of bars.
type key struct{ Class, Meaning string }

var boundingKey = key{"k0 bounding", "took longest"}

var otherKeys = []key{
	boundingKey, {"many", "many short steps"}, {string(inProgress), "running"}, {string(triedAgain), "earlier attempt"},
	{string(stopped), "cancelled"}, {string(failed), "failed"},
}

func newTimeline(run history.Run, axis axis, attempts []attempt, events []history.Event, bounding []*tableTime) timeline {
	t := timeline{Ticks: axis.ticks(), Holds: findHolds(run, axis, events), Window: newWindow(run, axis)}
	p := painter{axis: axis, kinds: map[string]string{}, bounding: map[history.Object]bool{}, used: map[string]bool{}}
	for _, table := range head(highlighted, bounding) {
		p.bounding[table.Object] = table.Share >= 10
	}
	for i, kind := range kindsByTime(attempts) {
		p.kinds[kind] = "k" + strconv.Itoa(min(i, kindColours-1))
		t.Legend = append(t.Legend, key{p.kinds[kind], kind})
	}
	rows := sortIntoLanes(attempts)
	// More lanes share the same number of bars, which is what a browser's time goes by.
	p.narrow = 3 * pixel * percent(max(1, len(rows)/12))
	for _, row := range rows {
		t.Lanes = append(t.Lanes, p.lane(row))
	}
	t.Legend = slices.DeleteFunc(append(t.Legend, otherKeys...), func(k key) bool { return !p.used[k.Class] })
	return t
}

func kindsByTime(attempts []attempt) []string {
	times := map[string]time.Duration{}
	for _, a := range attempts {
		times[a.kind] += a.elapsed()
	}
	return slices.SortedFunc(maps.Keys(times), func(a, b string) int { return cmp.Or(cmp.Compare(times[b], times[a]), cmp.Compare(a, b)) })
}

// sortIntoLanes gives each reader a lane. A run may use two queues, whose
// readers have the same numbers: steps that overlap get lanes of their own.
func sortIntoLanes(attempts []attempt) (lanes [][]*attempt) {
	sorted := make([]*attempt, len(attempts))
	for i := range attempts {
		sorted[i] = &attempts[i]
	}
	slices.SortFunc(sorted, func(a, b *attempt) int { return cmp.Or(cmp.Compare(a.reader, b.reader), a.start.Compare(b.start)) })
	first := 0 // of this reader's lanes
	for _, a := range sorted {
		if len(lanes) > 0 && lanes[first][0].reader != a.reader {
			first = len(lanes)
		}
		free := slices.IndexFunc(lanes[first:], func(lane []*attempt) bool { return !lane[len(lane)-1].end.After(a.start) })
		if free < 0 {
			lanes = append(lanes, []*attempt{a})
		} else {
			lanes[first+free] = append(lanes[first+free], a)
		}
	}
	return lanes
}

// lane is one reader's row.
type lane struct {
	Reader int
	Bars   []bar
	// Failures are drawn on top, with a mark that no bar is too narrow for.
	Failures []bar
}

// bar is an attempt, or several that are too short to tell apart.
type bar struct {
	extent
	Class, Label, Title string
}

// Middle is where a failure's mark goes.
func (b bar) Middle() percent { return b.X + b.Width/2 }

// painter turns attempts into bars.
type painter struct {
	axis     axis
	narrow   percent
	kinds    map[string]string // their classes
	bounding map[history.Object]bool
	used     map[string]bool // classes
}

// lane merges narrow neighbours, but only with those that ended the same way.
func (p painter) lane(attempts []*attempt) lane {
	var groups [][]*attempt
	open := map[ending]int{} // the group that a narrow attempt may join
	for _, a := range attempts {
		place := p.axis.between(a.start, a.end)
		if place.Width >= p.narrow {
			groups = append(groups, []*attempt{a})
			continue
		}
		if i, found := open[a.ending]; found && place.X-p.axis.at(groups[i][len(groups[i])-1].end) < p.narrow {
			groups[i] = append(groups[i], a)
			continue
		}
		open[a.ending], groups = len(groups), append(groups, []*attempt{a})
	}
	l := lane{Reader: attempts[0].reader}
	var troubled []bar
	for _, group := range groups {
		switch b := p.bar(group); group[0].ending {
		case done:
			l.Bars = append(l.Bars, b)
		case failed:
			l.Failures = append(l.Failures, b)
		default:
			troubled = append(troubled, b)
		}
	}
	l.Bars = append(l.Bars, troubled...)
	return l
}

func (p painter) bar(group []*attempt) bar {
	first, last := group[0], group[len(group)-1]
	b := bar{extent: p.axis.between(first.start, last.end), Title: first.describe()}
	b.Class = p.class(group, b.Width)
	p.used[b.Class] = true
	label := cmp.Or(first.Table, first.Database)
	if len(group) > 1 {
		label = number(len(group)) + " steps"
		b.Title = fmt.Sprintf("%s from %s to %s; the first:\n%s", label, clock(first.start), clock(last.end), b.Title)
	} else if first.ending == done && p.bounding[first.Object] {
		b.Class, p.used[boundingKey.Class] = b.Class+" bounding", true
	}
	const margin, letter, fewestLetters = 8 * pixel, 6.6 * pixel, 6
	if room := int((b.Width - margin) / letter); room >= fewestLetters && (len(group) == 1 || room >= len(label)) {
		b.Label = runewidth.Truncate(label, room, "…")
	}
	return b
}

// class keeps a long stretch of short steps from passing for one long step.
func (p painter) class(group []*attempt, width percent) string {
	switch {
	case group[0].ending != done:
		return string(group[0].ending)
	case len(group) > 1 && width > 4*p.narrow:
		return "many"
	}
	return p.kinds[slices.MaxFunc(group, func(a, b *attempt) int { return cmp.Compare(a.elapsed(), b.elapsed()) }).kind]
}

func (a attempt) describe() string {
	const longest = 300 // the lists have the whole text
	text := fmt.Sprintf("%s\n%s %s\n%s from %s: %s", a.Object, a.kind, a.target, value.Rough(a.elapsed()), clock(a.start), a.ending)
	if a.detail != "" {
		text += fmt.Sprintf("\n%.*s", longest, a.detail)
	}
	return text
}
