//go:build browser

package web

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

var screenshots = flag.String("screenshots", "", "keep the screenshots in this `directory`")

// watchForTrouble runs before each page's own content.
const watchForTrouble = `window.trouble = [];
window.alert = text => trouble.push("alert " + text);
addEventListener("securitypolicyviolation", e => trouble.push("refused: " + e.violatedDirective));
addEventListener("error", e => trouble.push(e.message));`

// browser is a tab of headless Chromium.
type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("there is no chromium on the PATH")
	} else if err != nil {
		t.Fatal(err)
	}
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.Headless, chromedp.WindowSize(1360, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, name := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync", "disable-lcd-text"} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchForTrouble})
	b.must(err)
	return b
}

func (b browser) must(err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, actions...))
}

// click waits for an element, and for the page that it leads to.
func (b browser) click(selector string) {
	b.Helper()
	there := fmt.Sprintf("document.querySelector(%q)", selector)
	b.await(there)
	_, err := chromedp.RunResponse(b.ctx, chromedp.Evaluate[chromedp.Void](there+".click()"))
	b.must(err)
}

func (b browser) await(expression string) {
	b.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("!!"+expression, chromedp.WithPollingTimeout(90*time.Second)))
	b.must(err)
}

// keep writes a picture to the directory for screenshots, if there is one.
func (b browser) keep(name string, take chromedp.Action[[]byte]) {
	b.Helper()
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, take)
		b.must(err)
		b.must(os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

// expect checks what a JavaScript expression comes to, as text.
func (b browser) expect(expression, want string) {
	b.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if b.must(err); got != want {
		b.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (b browser) shows(text string) {
	b.Helper()
	b.expect(fmt.Sprintf("document.body.textContent.includes(%q)", text), "true")
}

// open returns how long the browser took to draw a page once it had it.
func (b browser) open(address string) time.Duration {
	b.Helper()
	const drawn = `new Promise(done => requestAnimationFrame(() => setTimeout(() =>
done(performance.now() - performance.getEntriesByType("navigation")[0].responseStart))))`
	b.do(chromedp.Navigate(address))
	milliseconds, err := chromedp.Run(b.ctx, chromedp.Evaluate[float64](drawn, chromedp.EvalAwaitPromise))
	b.must(err)
	return time.Duration(milliseconds) * time.Millisecond
}

// look opens a page and checks it in both colour schemes.
func (b browser) look(name, address string) time.Duration {
	b.Helper()
	took := b.open(address)
	for scheme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(14, 18, 24)"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		b.must(err)
		b.expect("getComputedStyle(document.body).backgroundColor", background)
		b.keep(name+"-"+scheme, chromedp.FullScreenshot(100))
	}
	b.expect("trouble", "")
	b.expect(`document.querySelector("img, #injected")`, "null")
	b.expect(`performance.getEntriesByType("resource").filter(r => r.initiatorType != "fetch").length`, "0")
	b.expect("document.documentElement.scrollWidth <= innerWidth", "true")
	return took
}

// save returns the address of a file that holds a page.
func (b browser) save(write func(*strings.Builder) error) string {
	b.Helper()
	var text strings.Builder
	path := filepath.Join(b.TempDir(), "page.html")
	b.must(write(&text))
	b.must(os.WriteFile(path, []byte(text.String()), 0o600))
	return (&url.URL{Scheme: "file", Path: path}).String()
}

func (b browser) saveReport(log history.Log, run history.Run) string {
	return b.save(func(w *strings.Builder) error { return WriteReport(w, log, run) })
}

// failureInView asks what a pointer would touch at the first failure's mark.
const failureInView = `(mark => { mark.scrollIntoView({block: "center"}); const at = mark.getBoundingClientRect();
return at.width >= 6 && document.elementFromPoint(at.x + at.width / 2, at.y + at.height / 2) == mark })(document.querySelector(".lane circle"))`

func TestBrowserShowsTenSteps(t *testing.T) {
	b, s := newBrowser(t), newSite(t, 1, "")
	s.addPast(13)
	address := b.saveReport(s.history, s.add(troubledNight()))
	b.look("report-10", address)
	for _, name := range hostileNames {
		b.shows(value.Plain(name))
	}
	b.expect(`document.querySelectorAll(".lane").length`, "5") // four readers and the holds
	b.expect(failureInView, "true")
	b.do(chromedp.EmulateViewport(420, 800))
	b.look("report-10-phone", address)
}

// The time to make the page is BenchmarkReportOf100000Steps.
func TestBrowserOpens100000StepsWithinTwoSeconds(t *testing.T) {
	b, s := newBrowser(t), newSite(t, 1, "")
	for _, readers := range []int{8, 64} {
		run := s.add(busyNight(100_000, readers))
		for how, address := range map[string]string{"report": b.saveReport(s.history, run), "served": fmt.Sprintf("%s/runs/%d", s.URL(), run.ID)} {
			name := fmt.Sprintf("%s-100000-%d", how, readers)
			took := b.look(name, address)
			for try := 0; try < 3 && took > 2*time.Second; try++ { // other work may share the machine
				took = b.open(address)
			}
			if t.Log(name, took); took > 2*time.Second {
				t.Errorf("%s took %v to open", name, took)
			}
			b.shows("a page is damaged")
			b.expect(failureInView, "true")
		}
	}
}

func TestBrowserShowsATroubledFleet(t *testing.T) {
	b := newBrowser(t)
	b.look("dashboard-troubled", b.save(func(w *strings.Builder) error {
		d := newDashboard(troubledFleet(), "", "")
		d.Live = false // a file has no daemon to ask
		return render(w, "dashboard", d)
	}))
	b.shows("Shop.dbo." + hostileNames[0])
}

func TestBrowserFollowsTheDaemon(t *testing.T) {
	b, s := newBrowser(t), newSite(t, 200, "sesame")
	s.addPast(3)
	b.look("dashboard", strings.Replace(s.URL(), "//", "//anyone:sesame@", 1))
	b.shows("200 servers")

	run := s.add(troubledNight())
	b.click(".chip.bad") // once the page has renewed itself
	b.shows(fmt.Sprint("Run ", run.ID))
	b.click(`nav a[href="/runs"]`)
	b.expect(`document.querySelector("select").value = "failed"`, "failed")
	b.click("form button")
	b.expect(`document.querySelectorAll("tr").length`, "2")
	b.look("runs", s.URL()+"/runs")

	b.do(chromedp.Navigate(s.URL()))
	b.expect(`document.getElementById("stale").hidden`, "true")
	s.Close()
	b.await(`document.querySelector("#stale:not([hidden])")`)
}
