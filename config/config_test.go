package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

func fleet(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/fleet.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDefaults(t *testing.T) {
	c := parse(t, oneServer+"jobs: {stats: {task: tidy}, full: {task: copy}}")
	stats, full, s := c.Jobs[0], c.Jobs[1], c.Servers[0]
	equal(t, "limits", [4]int{s.MaxReaders, s.MaxCores, s.MaxBackups, s.MaxLogBackups}, [4]int{4, 0, 2, 4})
	equal(t, "guards", stats.Guards, config.Guards{Blocking: 30 * time.Second, LogPercent: 80, SendQueueMB: 1024, RedoQueueMB: 1024})
	equal(t, "priority", stats.Priority, 5)
	equal(t, "history", c.History, 90*24*time.Hour)
	equal(t, "unscheduled", stats.Enabled && stats.Schedule == nil && stats.Window == nil, true)
	equal(t, "finishes", [2]bool{stats.FinishOnClose, full.FinishOnClose}, [2]bool{false, true})
	master := tasks.Database{Name: "master"}
	equal(t, "master", [2]bool{stats.Databases.Includes(anyServer, master), full.Databases.Includes(anyServer, master)}, [2]bool{false, true})
	equal(t, "warnings", len(c.Warnings), 0)
}

func TestServersInherit(t *testing.T) {
	c := parse(t, fleet(t))
	var got []string
	for _, s := range c.Servers {
		got = append(got, fmt.Sprint(s.Name, " ", s.DSN.Address(), " ", s.MaxReaders, s.MaxCores, s.Limits, s.MaxAge, s.Enabled))
	}
	equal(t, "servers", strings.Join(got, "\n"), `eu2 10.0.0.2:1444 8 12 [{san 6 3}] {8d 2d 30m 0s} true
us2 us2 4 0 [] {8d 2d 2h 0s} false
eu1 eu1 8 0 [{san 6 3}] {8d 2d 2h 0s} true
eu3\SALES eu3\SALES 8 0 [{san 6 3}] {8d 2d 2h 0s} true
us1 us1 4 0 [] {8d 2d 2h 0s} true`)
	equal(t, "state", c.State, filepath.Join(filepath.Dir(c.Source.Path), "state"))
}

func TestPasswordsAreReadWhenConnecting(t *testing.T) {
	c := parse(t, fleet(t))
	eu, us := job(t, c, "stats", "eu1").Server, job(t, c, "stats", "us1").Server
	_, err := eu.Connect()
	contains(t, err, "server eu1: the environment variable FLEET_PASSWORD is not set")
	t.Setenv("FLEET_PASSWORD", "from;env")
	dsn, _ := eu.Connect()
	contains(t, dsn.Reveal(), "password={from;env}")

	dir := filepath.Join(filepath.Dir(c.Source.Path), "secrets")
	_, err = us.Connect()
	contains(t, err, filepath.Join(dir, "us1"))
	_ = os.Mkdir(dir, 0o700)
	_ = os.WriteFile(filepath.Join(dir, "us1"), []byte("\ufefffrom file \r\n"), 0o600)
	dsn, _ = us.Connect()
	contains(t, dsn.Reveal(), "password={from file }")

	c = parse(t, "defaults: {server: {password_env: FLEET_PASSWORD}}\nservers: {own: {dsn: 'sqlserver://u:own@a'}, integrated: {dsn: 'sqlserver://b'}}")
	dsn, _ = c.Servers[0].Connect()
	contains(t, dsn.Reveal(), "password={own}")
	dsn, _ = c.Servers[1].Connect()
	equal(t, "integrated login has a password", dsn.HasPassword(), false)
}

func TestServerOverrides(t *testing.T) {
	c := parse(t, fleet(t))
	eu, us := job(t, c, "stats", "eu1"), job(t, c, "stats", "us1")
	describe := func(j config.Job) string {
		return fmt.Sprint(j.Window.Name, " ", j.Schedule.Zone, j.Priority, j.Task.(*fake).Verify, j.Guards, len(j.Peers))
	}
	equal(t, "eu", describe(eu), "night Europe/Berlin 5 false {30s 70 1024 1024} 3")
	equal(t, "us", describe(us), "us-night America/New_York 7 true {30s 70 1024 1024} 3")

	full, logs := job(t, c, "full", "eu1"), job(t, c, "logs", "eu1")
	equal(t, "guards", full.Guards, config.Guards{})
	equal(t, "after", full.After[0], config.After{Job: "stats"})
	equal(t, "full", fmt.Sprint(optionsFor(full, "a").Directory, optionsFor(full, "a").Keep), `[E:\Backup] 14d`)
	equal(t, "logs", fmt.Sprint(optionsFor(logs, "a").Keep, logs.Enabled, logs.FinishOnClose), "7d false false")
}

func TestDatabaseOverridesSplitAJob(t *testing.T) {
	parts, _ := parse(t, fleet(t)).Select([]string{"stats"}, "eu1")
	var got []string
	for _, part := range parts {
		for _, database := range []string{"Shop", "BigLog", "BigSales", "Archive"} {
			if o := optionsFor(part, database); o != nil {
				got = append(got, fmt.Sprintf("%q %s %s %s %d", part.Part, part.Window.Name, database, o.Sample, o.Files))
			}
		}
	}
	equal(t, "work", strings.Join(got, "\n"), `"" night Shop full 1
"weekend" weekend BigLog 10% 1
"weekend" weekend BigSales 10% 4`)
}

func TestLaterOverridesWin(t *testing.T) {
	c := parse(t, oneServer+`windows: {w: {days: sun}}
jobs:
  j:
    task: tidy
    window: w
    overrides:
      - {databases: a%, window: none, enabled: no, options: {files: 2}}
      - {databases: 'ab, abc', enabled: yes}
      - {databases: abc, window: w}
      - {databases: '%d', enabled: yes, options: {sample: odd}}`)
	own, free := c.Jobs[0], c.Jobs[1]
	equal(t, "part", free.Part == "none" && free.Window == nil, true)
	for database, want := range map[string][2]bool{"a": {}, "ab": {false, true}, "abc": {true, false}} {
		equal(t, database, [2]bool{optionsFor(own, database) != nil, optionsFor(free, database) != nil}, want)
	}
	_, err := free.TaskFor(anyServer, tasks.Database{Name: "ad"}).Plan(t.Context(), tasks.Input{})
	contains(t, err, ":8: jobs.j.overrides.0.options.files: is not odd")
}

func TestSiblings(t *testing.T) {
	full := job(t, parse(t, fleet(t)), "full", "eu1")
	for database, want := range map[string]string{"Shop": "full log", "BigSales": "10% log", "Archive": "log", "Scratch1": "log", "master": ""} {
		var got []string
		for _, task := range full.Siblings(anyServer, tasks.Database{Name: database}) {
			got = append(got, task.(*fake).Sample+task.(*fake).Type)
		}
		equal(t, database, strings.Join(got, " "), want)
	}
}

func TestSelect(t *testing.T) {
	c := parse(t, fleet(t))
	for _, test := range []struct{ job, server, want string }{
		{"full", "", `eu1 eu3\SALES`},
		{"full", "eu2", "eu2"},
		{"logs", "", `eu2 eu1 eu3\SALES`},
		{"stats", "us", "us1 us1"},
		{"stats", "us2", "us2 us2"},
		{"full", "us", "job full does not run on us"},
		{"stat", "", `there is no job "stat"; did you mean "stats"?`},
		{"stats", "EU1", `there is no server "EU1"; did you mean "eu1"?`},
	} {
		if jobs, err := c.Select([]string{test.job}, test.server); err != nil {
			contains(t, err, test.want)
		} else {
			equal(t, test.job+" on "+test.server, serverNames(jobs), test.want)
		}
	}
}

// summary shows all that the fleet's config resolves to, but for its paths.
func summary(c *config.Config) string {
	var text strings.Builder
	for _, j := range c.Jobs {
		o := *j.Task.(*fake)
		o.Dir = ""
		span, _ := c.Windows[0].NextSpan(time.Date(2027, 12, 24, 0, 0, 0, 0, time.UTC))
		fmt.Fprintln(&text, j.Name, j.Part, j.Server.DSN, j.Server.Limits, j.Databases, o, j.Schedule, j.TimeLimit, j.Guards, j.After, j.Enabled, c.Windows[0].Hours, span)
	}
	return text.String()
}

func TestAsPeopleSaveIt(t *testing.T) {
	clean := fleet(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	replace := func(old, text string) string { return strings.Replace(clean, old, text, 1) }
	want := summary(parse(t, clean))
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + clean,
		"UTF-16 and CRLF": utf16,
		"document marks":  "---\n" + clean + "...\n",
		"day names":       replace("[mon, tue, wed, thu, fri]", "[Mon, tuesday, WED, Thurs, Fridays]"),
		"day range":       replace("[mon, tue, wed, thu, fri]", "Mon - Fri"),
		"day word":        replace("[mon, tue, wed, thu, fri]", "weekdays"),
		"bare times":      strings.NewReplacer(`"22:00"`, "22:00", `"05:00"`, "5:00").Replace(clean),
		"am and pm":       strings.NewReplacer(`"22:00"`, "10 PM", `"05:00"`, "5am").Replace(clean),
		"durations":       strings.NewReplacer("90m", "1h 30m", "14d", "2 weeks").Replace(clean),
		"single values":   strings.NewReplacer("[san]", "san", "[stats]", "stats", `["0 22 * * 1-5"]`, "0 22 * * 1-5").Replace(clean),
		"commas":          replace("[user, -Scratch%]", "user, -Scratch%"),
		"bare path":       replace(`'E:\Backup'`, `E:\Backup`),
		"escaped path":    replace(`'E:\Backup'`, `"E:\\Backup"`),
		"truths":          strings.NewReplacer("false", "No", "true", "ON").Replace(clean),
		"numbers":         strings.NewReplacer("readers: 6", `readers: "06"`, "70", "70%").Replace(clean),
		"letter case":     strings.NewReplacer("type: log", "type: LOG", "task: tidy", "task: Tidy").Replace(clean),
		"anchors":         "x-shared: &shared {sample: full, files: 9}\n" + replace("{sample: full}", "{<<: *shared, files: 1}"),
		"empty sections":  clean + "    overrides:\nnotify:\nlog:\n",
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "changed", text != clean, true)
			equal(t, "config", summary(parse(t, text)), want)
		})
	}
}

func TestOptionsKeepTheirText(t *testing.T) {
	c := parse(t, oneServer+`defaults: {options: {tidy: {labels: {a: 1}, encryption: {certificate: c}}}}
jobs:
  j:
    task: tidy
    options: {sample: 007, files: 010, directory: ['a,b', 'null', 1e3], labels: {b: 2}, encryption: {algorithm: aes}, mirrors: {algorithm: x}}`)
	want := &fake{
		Sample: "007", Files: 10, Directory: value.List{"a,b", "null", "1e3"}, Labels: map[string]int{"a": 1, "b": 2},
		Encryption: &encryption{"aes", "c"}, Mirrors: []encryption{{Algorithm: "x"}}, Dir: filepath.Dir(c.Source.Path),
	}
	if got := c.Jobs[0].Task; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTableOverridesStartFromTheJobsOptions(t *testing.T) {
	c := parse(t, oneServer+"jobs: {j: {task: update-stats, options: {overrides: {tables: t, maxdop: 010}, scope: index}}}")
	contains(t, string(tasks.Encode(c.Jobs[0].Task)), `"Settings":{"Scope":"index"`)
	contains(t, string(tasks.Encode(c.Jobs[0].Task)), `"MaxDOP":10`)
}

func TestDaemonSettings(t *testing.T) {
	for listen, want := range map[string]string{"9750": "127.0.0.1:9750", "'[::1]:80'": "[::1]:80", "localhost:0": "localhost:0", "off": "", ":80\ntoken_env: T": ":80"} {
		equal(t, listen, parse(t, "listen: "+listen).Listen, want)
	}
	c := parse(t, oneServer+`jobs: {j: {task: tidy, heartbeat: {url_file: beat}}}
notify: {ops: {webhook: {url_env: HOOK}, jobs: j}}
log: {file: maintd.log, level: Debug}`)
	dir := filepath.Dir(c.Source.Path)
	equal(t, "log", c.Log, config.Log{Level: "debug", File: filepath.Join(dir, "maintd.log"), MaxSizeMB: 50, MaxFiles: 10})
	equal(t, "format", c.Notify["ops"].Webhook.Format, "json")
	equal(t, "heartbeat", c.Jobs[0].Heartbeat.URLFile, filepath.Join(dir, "beat"))
}

func TestWarnings(t *testing.T) {
	c := parse(t, `servers: {a: {dsn: 'sqlserver://x'}, b: {dsn: 'sqlserver://x'}}
windows: {w: {from: 22:00, to: 22:00}}
defaults: {job: {window: w}}
jobs:
  first: {server: a, task: tidy, schedule: 0 0 1-7 * 0}
  logs: {server: all, task: copy, after: first, options: {type: log}}`)
	for _, want := range []string{":1: servers.b: has the same DSN", ":2: windows.w.to:", ":5: jobs.first.schedule:", "first does not run on b", ":6: jobs.logs: log backups stop"} {
		if !slices.ContainsFunc(c.Warnings, func(w string) bool { return strings.Contains(w, want) }) {
			t.Errorf("no %q in %q", want, c.Warnings)
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	hosts := make([]string, 200)
	for i := range hosts {
		hosts[i] = fmt.Sprint("host", i)
	}
	source := config.Source{Path: "f", Text: []byte(strings.Replace(fleet(b), "[eu1, ", "["+strings.Join(hosts, ", ")+", eu1, ", 1))}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := config.Parse(source, definitions); err != nil {
			b.Fatal(err)
		}
	}
}
