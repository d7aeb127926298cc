package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/simtest"
)

func (d *desk) contentOf(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.dir, name)) // empty until it exists
	return string(text)
}

func TestReport(t *testing.T) {
	e := simtest.Shop(2000, 3000)
	e.Databases[0].Tables[0].Name = "<script>alert(1)</script>"
	d := newDesk(t, e, fast)
	d.start("report").expect(1, "no run to report on", "maintd run")
	d.start(updateStats()...).expect(0)

	d.start("report").expect(0, "Wrote maintd-run-1.html")
	if page := d.contentOf("maintd-run-1.html"); !strings.Contains(page, "Shop.dbo.&lt;script&gt;alert(1)") || !strings.Contains(page, "reader 1") || strings.Contains(page, "<script") {
		t.Errorf("the report is\n%s", page)
	}
	if info, err := os.Stat(filepath.Join(d.dir, "maintd-run-1.html")); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if result := ask[reportResult](d, 0, "report", "1", "-o", "mine.html"); result.Run.ID != 1 || !strings.Contains(d.contentOf(result.File), "Shop.dbo.T2") {
		t.Errorf("--json gives %+v", result)
	}
	if page := d.start("report", "-o", "-").expect(0).text(); !strings.HasPrefix(page, "<!doctype html>") || !strings.HasSuffix(page, "</html>\n") {
		t.Errorf("standard output is not just the page:\n%s", page)
	}
	d.start("report", "2").expect(1, "there is no run 2")
	d.start("report", "stats").expect(2, "not the number of a run")
	d.start("report", "-o", "-", "--json").expect(2, "standard output")
	d.start("report", "-o", "missing/x.html").expect(1, "cannot write the report")
}

func TestDaemonServesItsDashboard(t *testing.T) {
	const token = "open-sesame"
	d := newDesk(t, simtest.Shop(2000, 3000), fast)
	d.env = append(d.env, "DASHBOARD_TOKEN="+token)
	configure := func(listen string) {
		d.write("maintd.yaml", "listen: "+listen+`
token_env: DASHBOARD_TOKEN
log: {file: daemon.log}
servers: {prod: {dsn: "$DSN"}}
jobs:
  stats: {task: update-stats, schedule: "0 0 29 2 *"}
  full: {task: backup, databases: [Shop], options: {type: full}}`)
	}
	configure(d.server.Address())
	d.start("daemon").expect(1, "cannot serve the dashboard on "+d.server.Address(), "change `listen`")

	configure("127.0.0.1:0")
	daemon := d.start("daemon")
	defer daemon.crash()
	d.until("the daemon has started", func() bool { return strings.Contains(d.contentOf("daemon.log"), "config in force") })
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(d.contentOf("daemon.log"))
	get := func(path, token string) string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url+path, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body) // a short one fails the checks
		return response.Status + "\n" + string(body)
	}
	d.start("run", "stats").expect(0)
	d.start("run", "full").expect(0)
	d.expectIdle()
	events := len(d.server.Events())

	for _, c := range [][3]string{
		{"/healthz", "", "200 OK\nok"},
		{"/metrics", "wrong", "401"},
		{"/", token, `class="chip good" href="/runs/1"`},
		{"/?server=prod", token, ">Shop\n"},
		{"/runs/1", token, "Shop.dbo.T2"},
		{"/metrics", token, `maintd_steps_total{job_name="stats",outcome="done",server="prod"}`},
		{"/metrics", token, `maintd_job_last_outcome{job_name="full",outcome="succeeded",part="",server="prod"} 1`},
		{"/metrics", token, `maintd_backup_age_seconds{database="Shop",server="prod"`},
	} {
		d.until(c[0]+" says "+c[2], func() bool { return strings.Contains(get(c[0], c[1]), c[2]) })
	}
	if later := d.server.Events()[events:]; len(later) > 0 {
		t.Errorf("looking reached the server: %+v", later)
	}
	if strings.Contains(d.contentOf("daemon.log"), token) {
		t.Error("the token is in the log")
	}
}
