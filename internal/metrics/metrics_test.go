package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/state/history"
)

func scrape(handler http.Handler) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response
}

// sample has one of every metric.
func sample(t *testing.T) (text string) {
	synctest.Test(t, func(*testing.T) { // on a clock that stands still
		now := time.Now()
		m := New()
		step := history.Step{Job: "stats", Server: "db1", Kind: "scan", Outcome: history.Done, Object: history.Object{Table: "Orders"}}
		step.Started, step.Ended = now, now.Add(30*time.Second)
		m.StepEnded(step)
		step.Outcome = history.Failed
		m.StepEnded(step)
		text = scrape(m.Handler(func() (overview.Overview, error) {
			return overview.Overview{
				Queues:  []broker.QueueStatus{{Name: "DB1/backup", Depth: 9, Readers: 2, MaxReaders: 4, Quarantined: 1, Held: []broker.HeldCount{{Messages: 3}, {Messages: 4}}}},
				Running: []dispatcher.Progress{{Run: history.Run{Job: "stats", Server: "db1"}, Held: []string{"paused"}}},
				Jobs: []overview.Job{
					{
						Outlook:     daemon.Outlook{Job: "stats", Server: "db1", Enabled: true, Starts: []daemon.Start{{At: time.Unix(900, 0)}}},
						Last:        history.Run{ID: 2, Outcome: history.RunFailed, Started: now, Ended: now.Add(time.Minute)},
						LastSuccess: history.Run{ID: 1, Ended: time.Unix(500, 0)},
					},
					{Outlook: daemon.Outlook{Job: "stats", Server: "db2"}},
				},
				Backups: []overview.Backup{{ServerName: "db1", Age: health.Age{
					Server: "DB1", Database: "a\"\nb", Full: now.Add(-time.Hour), Check: now.Add(-time.Minute), Overdue: []string{"no log backup"},
				}}},
			}, nil
		})).Body.String()
	})
	return text
}

func TestScrape(t *testing.T) {
	text := sample(t)
	for line := range strings.Lines(`queue_depth{queue="DB1/backup"} 9
queue_readers{queue="DB1/backup"} 2
queue_max_readers{queue="DB1/backup"} 4
queue_held_messages{queue="DB1/backup"} 7
queue_poisoned_messages{queue="DB1/backup"} 1
queue_enabled{queue="DB1/backup"} 0
job_running{job_name="stats",part="",server="db1"} 1
job_held{job_name="stats",part="",server="db1"} 1
job_held{job_name="stats",part="",server="db2"} 0
job_last_success_timestamp_seconds{job_name="stats",part="",server="db1"} 500
job_last_success_timestamp_seconds{job_name="stats",part="",server="db2"} 0
job_last_outcome{job_name="stats",outcome="failed",part="",server="db1"} 1
job_last_duration_seconds{job_name="stats",part="",server="db1"} 60
job_next_start_timestamp_seconds{job_name="stats",part="",server="db1"} 900
steps_total{job_name="stats",outcome="failed",server="db1"} 1
step_duration_seconds_sum{job_name="stats",kind="scan",server="db1"} 30
backup_age_seconds{database="a\"\nb",server="db1",sql_instance="DB1",type="full"} 3600
integrity_check_age_seconds{database="a\"\nb",server="db1",sql_instance="DB1"} 60
backup_overdue{database="a\"\nb",server="db1",sql_instance="DB1"} 1
`) {
		if !strings.Contains(text, "\nmaintd_"+line) {
			t.Errorf("missing: maintd_%s", line)
		}
	}
	if strings.Contains(text, "Orders") || strings.Contains(text, `type="log"`) {
		t.Error("a table is named, or a backup that was never taken has an age")
	}
}

func TestReadsOnlyWhenScrapedAndFailsOpenly(t *testing.T) {
	reads := 0
	handler := New().Handler(func() (overview.Overview, error) {
		reads++
		return overview.Overview{}, errors.New("the disk is gone")
	})
	if response := scrape(handler); reads != 1 || response.Code != http.StatusInternalServerError {
		t.Errorf("%d reads, and status %d", reads, response.Code)
	}
}

func TestDocsAndAlertsNameRealMetrics(t *testing.T) {
	names, served := regexp.MustCompile(`maintd_\w+`), sample(t)
	read := func(path string) string {
		text, err := os.ReadFile("../../" + path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	docs := read("docs/monitoring.md")
	for _, name := range names.FindAllString(docs+read("deploy/prometheus-alerts.yaml"), -1) {
		if !strings.Contains(served, "# TYPE "+name+" ") {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (maintd_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("%s is not documented", match[1])
		}
	}
}
