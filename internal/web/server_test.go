package web

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

func TestGuard(t *testing.T) {
	if _, err := newGuard(net.IPv4zero, ""); err == nil {
		t.Error("an address that others can reach was accepted without a token")
	}
	local, public := guard{loopback: true}, guard{token: "sesame"}
	for _, c := range []struct {
		guard                      guard
		method, url, authorization string
		want                       int
	}{
		{local, "GET", "http://localhost:9750/", "", 200},
		{local, "GET", "http://127.0.0.1/", "", 200},
		{local, "HEAD", "http://[::1]:9750/metrics", "", 200},
		{local, "GET", "http://site.example:9750/", "", 403},
		{local, "GET", "http://localhost.site.example/", "", 403},
		{local, "GET", "http://127.0.0.1.site.example/healthz", "", 403},
		{local, "POST", "http://localhost/", "", 405},
		{guard{true, "sesame"}, "GET", "http://localhost/", "", 401},
		{public, "GET", "http://host.example/", "Bearer sesame", 200},
		{public, "GET", "http://host.example/", "Basic YW55OnNlc2FtZQ==", 200}, // any:sesame
		{public, "GET", "http://host.example/", "Basic c2VzYW1lOg==", 401},     // sesame:
		{public, "GET", "http://host.example/metrics", "Bearer sesam", 401},
		{public, "GET", "http://localhost/metrics", "", 401},
		{public, "GET", "http://host.example/?token=sesame", "Bearer ", 401},
		{public, "GET", "http://host.example/healthz/../metrics", "", 401},
		{public, "GET", "http://host.example/healthz", "", 200},
		{public, "DELETE", "http://host.example/runs/1", "Bearer sesame", 405},
	} {
		request, response := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", c.authorization)
		c.guard.protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(response, request)
		if response.Code != c.want || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v: got %d with %v", c, response.Code, response.Header())
		}
	}
}

func TestPages(t *testing.T) {
	s := newSite(t, 30, "")
	s.addPast(101)
	failure := s.add(night{Run: endedRun("stats", "db027", history.RunFailed, 0, 1)})
	s.must(s.owner.Dispatcher.Pause(dispatcher.Pause{Job: "stats"}))

	front := s.get("/", 200, "30 servers", "10 of 30", "Paused: stats on every server", fmt.Sprintf(`class="chip bad" href="/runs/%d"`, failure.ID), "not run yet")
	if strings.Index(front, "db027") > strings.Index(front, "db001") {
		t.Error("the server with a failure is not first")
	}
	s.get("/?all=servers", 200, "server=db030")
	if page := s.get("/?server=db001", 200, `href="/runs/101"`); strings.Contains(page, "db027") {
		t.Error("one server's page shows another")
	}
	s.get("/runs?job=indexes", 200, `href="/runs/2"`, "before=2")
	if page := s.get("/runs?job=indexes&before=2", 200, `href="/runs/1"`); strings.Contains(page, `href="/runs/2"`) || strings.Contains(page, "Older") {
		t.Error("the last page goes on")
	}
	s.get("/runs/101", 200, `href="/runs/100"`)
	for _, path := range []string{"/runs/999", "/runs/0", "/runs/x", "/other"} {
		s.get(path, 404)
	}
	s.get("/healthz", 200, "ok")
}

// troubledFleet has one of everything that the dashboard shows.
func troubledFleet() (o overview.Overview) {
	now := time.Now()
	for i := range 12 {
		for j, name := range []string{"full", "logs", "stats", "indexes", "check"} {
			job := overview.Job{Last: history.Run{ID: 1, Outcome: history.Succeeded, Instance: serverName(i), Ended: now.Add(-time.Duration(1+j*j) * 50 * time.Minute)}}
			job.Job, job.Server, job.Enabled = name, serverName(i), true
			o.Jobs = append(o.Jobs, job)
		}
		o.Backups = append(o.Backups, overview.Backup{ServerName: serverName(i), Age: health.Age{
			Database: hostileNames[i%len(hostileNames)], Full: now.Add(-time.Duration(i+9) * time.Hour), Log: now.Add(-7 * time.Minute),
		}})
	}
	o.Jobs[56].Last.Outcome, o.Jobs[33].Last.Outcome = history.RunFailed, history.Incomplete
	o.Backups[2].Log, o.Backups[2].Overdue = now.Add(-5*time.Hour), []string{"the last log backup is 5h old, above 2h"}
	o.Queues = []broker.QueueStatus{
		{Name: "db001/maintenance", Enabled: true, Readers: 1, MaxReaders: 4, Depth: 340, Conversations: 80, Held: []broker.HeldCount{{Reason: "the log is 86% full", Messages: 12}}},
		{Name: "db002/backup", Enabled: true},
		{Name: "db012/maintenance", DisabledReason: "a poison message", Conversations: 1, Quarantined: 1},
	}
	o.Running = []dispatcher.Progress{{
		Run: history.Run{ID: 2, Job: "indexes", Server: "db001", Started: now.Add(-time.Hour)}, Tables: 120, Finished: 40, SecondsLeft: 5000, Held: []string{"Shop: the log is 86% full"},
		Readers: []dispatcher.Reader{{Number: 1, Session: 61, Object: history.Object{Database: "Shop", Schema: "dbo", Table: hostileNames[0]}, Seconds: 95, BlockedBy: 77, Statement: "ALTER INDEX ALL ON [dbo].[" + hostileNames[0] + "] REBUILD"}},
	}}
	return o
}

func TestTroubleComesFirst(t *testing.T) {
	d := newDashboard(troubledFleet(), "", "")
	got := fmt.Sprint(d.Failed, d.Unfinished, d.Overdue, d.Quarantined, d.Disabled, d.Readers, d.Queues.Count,
		[]string{d.Servers.Rows[0].Name, d.Servers.Rows[1].Name, d.Servers.Rows[2].Name, d.Backups.Rows[0].ServerName, d.Backups.Rows[1].ServerName, d.Queues.Rows[0].Name})
	if want := "1 1 1 1 1 1 2 [db012 db003 db007 db003 db012 db012/maintenance]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var page strings.Builder
	if err := render(&page, "dashboard", d); err != nil || !strings.Contains(page.String(), "blocked by session 77") || strings.Contains(page.String(), "<script>alert") {
		t.Errorf("%v in %s", err, &page)
	}
	if d := newDashboard(troubledFleet(), "db012", ""); d.Failed != 1 || d.Overdue != 0 || d.Queues.Count != 1 || d.Running.Count != 0 {
		t.Errorf("one server's page is %+v", d)
	}
}

// BenchmarkLargeFleet has 200 servers, 10,000 databases, 500,000 runs and 5,000,000 steps.
// The pages reuse what has been gathered, as they do in a daemon.
func BenchmarkLargeFleet(b *testing.B) {
	s := newSite(b, 200, "")
	const count = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
	for statement, rows := range map[string]int{
		`INSERT INTO runs (job, part, task, server, instance, cause, spec, outcome, started, ended)
 SELECT iif(i / 200 % 9, 'stats', 'indexes'), '', 'reindex', format('db%03d', i % 200 + 1), format('DB%03d', i % 200 + 1), 'schedule', '', iif(i % 97, 'succeeded', 'failed'), i, i + 9 FROM n`: 500_000,
		`INSERT INTO steps (id, run, conversation, db, schema_name, table_name, kind, target, reason, pages, carried, sent, outcome, detail)
 SELECT (i / 10 + 1) << 32 | i % 10 + 1, i / 10 + 1, i, 'Shop', 'dbo', 'T', 'rebuild', '', '', 1, 0, i, 'done', '' FROM n`: 5_000_000,
	} {
		s.must(s.owner.Store.Write(func(tx *state.Tx) error {
			_, err := tx.Exec(count+statement, rows)
			return err
		}))
	}
	var backups recovery.Changes
	for i := range 10_000 {
		full := recovery.Record{Tag: "full", Recorded: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
		full.Type = chain.Full
		of := recovery.Key{Instance: fmt.Sprintf("DB%03d", i%200+1), Database: fmt.Sprint("D", i/200)}
		backups = append(backups, of.PutLatest(full))
	}
	s.must(s.owner.Store.Write(backups.Save))
	b.Run("gather", func(b *testing.B) {
		for b.Loop() {
			_, err := overview.NewReader(s.owner, s.config).Read()
			s.must(err)
		}
	})
	for _, path := range []string{"/", "/?server=db100", "/metrics", "/runs", "/runs?server=db100", "/runs?job=stats", "/runs?outcome=aborted", "/runs/499999"} {
		b.Run(path[1:], func(b *testing.B) {
			s.get(path, 200)
			for b.Loop() {
				s.get(path, 200)
			}
		})
	}
}
