package web

import (
	"fmt"
	"html"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

func (s *site) report(n night, readers ...dispatcher.Reader) (*report, string) {
	s.Helper()
	r, err := readReport(s.history, s.add(n), readers)
	s.must(err)
	var page strings.Builder
	s.must(render(&page, "report", r))
	return r, page.String()
}

func TestReportTellsTheStoryOfARun(t *testing.T) {
	s := newSite(t, 1, "")
	s.addPast(3)
	s.add(night{Run: endedRun("indexes", "db002", history.Succeeded, 0, 900)})
	r, page := s.report(troubledNight())

	var lanes []string
	for _, lane := range r.Timeline.Lanes {
		var classes []string
		for _, bar := range slices.Concat(lane.Bars, lane.Failures) {
			classes = append(classes, bar.Class)
		}
		lanes = append(lanes, fmt.Sprintf("%d: %s", lane.Reader, strings.Join(classes, ", ")))
	}
	want := []string{"1: k0 bounding", "2: k0 bounding, k0, retried", "3: k0, k1, stopped", "4: k1, k2, failed"}
	if !slices.Equal(lanes, want) {
		t.Errorf("lanes are %q, want %q", lanes, want)
	}
	// The axis runs from the window's opening to the run's end, 121 minutes later.
	for what, c := range map[string]struct {
		at     percent
		minute float64
	}{
		"the first bar": {r.Timeline.Lanes[0].Bars[0].X, 5},
		"the hold":      {r.Timeline.Holds[0].X, 48},
		"its end":       {r.Timeline.Holds[0].X + r.Timeline.Holds[0].Width, 70},
		"the opening":   {r.Timeline.Window.Before.Width, 0},
		"the close":     {r.Timeline.Window.After.X, 120},
	} {
		if want := 100 * c.minute / 121; math.Abs(float64(c.at)-want) > 0.6 {
			t.Errorf("%s is at %v, want %.2f%%", what, c.at, want)
		}
	}
	if len(r.Trend.Columns) != 4 || r.Trend.Median != 63*time.Minute {
		t.Errorf("the trend has %d runs and a median of %v", len(r.Trend.Columns), r.Trend.Median)
	}
	for _, text := range []string{
		"work left. The readers were busy 67% of the time, and Shop.dbo.Orders took 83%", `Shop.dbo.Payments <span class="pill idle">ended last`, "window closes 00:00<", "1m <small>over",
		"the filegroup is full", "the window closed", "the database is read-only", "deadlock victim", "log is 86% full",
	} {
		if !strings.Contains(page, text) {
			t.Errorf("the page lacks %q", text)
		}
	}
	if link := regexp.MustCompile(`(href|src)="[^#d][^"]*`).FindString(page); link != "" {
		t.Errorf("the page is not self-contained: %s", link)
	}
}

func TestNamesStayText(t *testing.T) {
	s := newSite(t, 1, "")
	n := troubledNight()
	n.Job, n.Server, n.Detail = hostileNames[3], hostileNames[4], hostileNames[2]
	_, file := s.report(n)
	for _, name := range hostileNames {
		if !strings.Contains(html.UnescapeString(file), value.Plain(name)) {
			t.Errorf("%q is not shown", name)
		}
	}
	const query = "?server=%3Cscript%3Ealert(1)%3C/script%3E%1B&job=%22%3E%3Cimg"
	for _, page := range []string{file, s.get("/", 200), s.get("/runs", 200), s.get("/runs/1", 200), s.get("/"+query, 200), s.get("/runs"+query, 200)} {
		for _, raw := range []string{"<script>alert", "<img", "<b id", "\x1b", "\u202e", `\r`} {
			if strings.Contains(page, raw) {
				t.Errorf("a page has %q", raw)
			}
		}
	}
}

func TestNarrowStepsMergeButAFailureShows(t *testing.T) {
	r, page := newSite(t, 1, "").report(busyNight(4000, 2))
	bars, failures := 0, []bar{}
	for _, lane := range r.Timeline.Lanes {
		bars, failures = bars+len(lane.Bars), append(failures, lane.Failures...)
	}
	if bars > 100 {
		t.Errorf("4,000 steps make %d bars", bars)
	}
	if len(failures) != 1 || failures[0].Width < pixel || !strings.Contains(failures[0].Title, "Table2000") || strings.Count(page, "<circle") != 1 {
		t.Errorf("the failure is drawn as %+v", failures)
	}
	if w := r.Timeline.Window; w.After != nil || !strings.Contains(page, "window closes Sat 2 Jan 06:00 →") {
		t.Error("a close that is far off must be named, and not squeeze the run")
	}
}

func TestARareReasonIsNotCrowdedOut(t *testing.T) {
	all := reasons{}
	for i := range 1000 {
		all.add(step(fmt.Sprint(i), 1, 0, 1, history.Failed, "no permission"))
	}
	all.add(step("Orders", 1, 0, 1, history.Failed, "corrupt"))
	list := all.list(1, "bad", 10)
	if common, rare := list.Reasons[0], list.Reasons[1]; !list.Cut || list.Count != 1001 || len(common.Steps)+common.Unnamed != 1000 || rare.Steps[0].Table != "Orders" {
		t.Errorf("the list is %+v", list)
	}
	if list := all.list(1, "bad", 1); list.Unlisted != 1 {
		t.Errorf("with room for one reason, %d steps are counted as unlisted", list.Unlisted)
	}
}

func TestReadersOfTwoQueuesDoNotCoverEachOther(t *testing.T) {
	r, _ := newSite(t, 1, "").report(night{Run: endedRun("logs", "db001", history.Succeeded, 0, 10), steps: []history.Step{
		step("A", 1, 0, 10, history.Done, ""), step("B", 1, 1, 2, history.Done, ""), step("C", 1, 2, 3, history.Done, ""),
	}})
	if lanes := r.Timeline.Lanes; len(lanes) != 2 || len(lanes[1].Bars) != 2 {
		t.Errorf("the lanes are %+v", lanes)
	}
	if !strings.HasPrefix(r.Verdict, "Shop.dbo.A alone took 100%") {
		t.Errorf("the verdict is %q", r.Verdict)
	}
}

func TestReportOfUnusualRuns(t *testing.T) {
	s := newSite(t, 1, "")
	live := night{Run: history.Run{Job: "stats", Outcome: history.Running, Started: time.Now().Add(-time.Minute)}}
	live.events = []history.Event{{Kind: history.Held, At: time.Now(), Text: "paused"}}
	backwards := night{Run: endedRun("stats", "db001", history.Succeeded, 10, 0), steps: []history.Step{step("A", 1, 10, 0, history.Done, "")}}
	for want, n := range map[string]night{
		"No step has run": {Run: endedRun("stats", "db001", history.RunFailed, 0, 0)},
		"paused":          live,
		"Shop.dbo.A":      backwards,
		"Jan 1":           {Run: endedRun("stats", "db001", history.Succeeded, 0, 14*24*60), steps: []history.Step{step("A", 1, 0, 9, history.Done, "")}},
	} {
		if _, page := s.report(n); !strings.Contains(page, want) || regexp.MustCompile(`NaN|Inf|="-\d+\.|ZgotmplZ`).MatchString(page) {
			t.Errorf("the page lacks %q, or has a broken number", want)
		}
	}
	r, _ := s.report(live, dispatcher.Reader{Number: 2, Object: history.Object{Database: "Shop"}, Started: live.Started})
	if lanes := r.Timeline.Lanes; len(lanes) != 1 || lanes[0].Bars[0].Class != "running" {
		t.Errorf("a reader at work is drawn as %+v", lanes)
	}
}

func BenchmarkReportOf100000Steps(b *testing.B) {
	s := newSite(b, 1, "")
	run := s.add(busyNight(100_000, 16))
	for b.Loop() {
		s.must(WriteReport(io.Discard, s.history, run))
	}
}
