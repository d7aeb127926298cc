package config_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const dsn = "sqlserver://sa:hunter2@elsewhere:1500"

func jobsOf(t *testing.T, r config.Request) []config.Job {
	t.Helper()
	jobs, err := r.Jobs(definitions)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

// throughJSON is what another process, or a later one, gets.
func throughJSON[T any](t *testing.T, sent T) (received T, text string) {
	t.Helper()
	raw, err := json.Marshal(sent)
	if err == nil {
		err = json.Unmarshal(raw, &received)
	}
	if err != nil {
		t.Fatal(err)
	}
	return received, string(raw)
}

func TestAdHoc(t *testing.T) {
	j := jobsOf(t, config.Request{DSN: dsn, AdHoc: config.AdHoc{
		Task: "tidy", Dir: "/here", Databases: []string{"a,[b,c]"}, Readers: 9, MaxCores: 3, TimeLimit: value.Duration(time.Hour),
		Set: []string{"sample={a: b} = #c, d", `directory=E:\x, [F:\y,z]`, "encryption.certificate=null", "mirrors=[{algorithm: aes}]", "files=3"},
	}})[0]
	o := j.Task.(*fake)
	equal(t, "options", fmt.Sprintf("%s|%q|%v|%v|%d|%s", o.Sample, o.Directory, *o.Encryption, o.Mirrors, o.Files, o.Dir),
		`{a: b} = #c, d|["E:\\x" "[F:\\y,z]"]|{ null}|[{aes }]|3|/here`)
	equal(t, "server", fmt.Sprint(j.Server.Name, " ", j.Server.MaxReaders, j.Server.MaxCores, j.TimeLimit, j.Enabled), "elsewhere:1500 9 3 1h0m0s true")
	equal(t, "selects b,c", j.Databases.Includes(anyServer, tasks.Database{Name: "b,c"}), true)

	backup := jobsOf(t, config.Request{DSN: dsn, AdHoc: config.AdHoc{Task: "copy", Readers: 9}})[0]
	equal(t, "readers of a backup", [2]int{backup.Server.MaxReaders, backup.Server.MaxBackups}, [2]int{4, 9})
}

func TestAdHocName(t *testing.T) {
	name := func(a config.AdHoc) string {
		a.Task = "tidy"
		return jobsOf(t, config.Request{DSN: dsn, AdHoc: a})[0].Name
	}
	first := name(config.AdHoc{Databases: []string{"a, b"}, Set: []string{"files=2", "sample=x"}})
	equal(t, first, regexp.MustCompile(`^tidy-[0-9a-f]{6}$`).MatchString(first), true)
	equal(t, "reordered", name(config.AdHoc{Databases: []string{"b", "a"}, Set: []string{"sample=x", "files=2"}, Readers: 7}), first)
	equal(t, "other option", name(config.AdHoc{Databases: []string{"a, b"}, Set: []string{"files=3", "sample=x"}}) == first, false)
	equal(t, "other databases", name(config.AdHoc{Databases: []string{"a"}, Set: []string{"files=2", "sample=x"}}) == first, false)
}

func TestFlagsOverrideAJob(t *testing.T) {
	parts := jobsOf(t, config.Request{
		Source: write(t, fleet(t)), Names: []string{"stats"}, Server: "eu1",
		AdHoc: config.AdHoc{Set: []string{"sample=flag"}, Databases: []string{"BigSales"}, Readers: 2},
	})
	o := optionsFor(parts[1], "BigSales")
	equal(t, "options", fmt.Sprint(o.Sample, o.Files, parts[1].Server.MaxReaders), "flag4 2")
	equal(t, "selects Shop", parts[0].Databases.Includes(anyServer, tasks.Database{Name: "Shop"}), false)
	equal(t, "another job's sample", parts[0].Siblings(anyServer, tasks.Database{Name: "Shop"})[0].(*fake).Sample, "")
}

func TestDSNInPlaceOfAServer(t *testing.T) {
	t.Setenv("FLEET_PASSWORD", "configured")
	source := write(t, fleet(t))
	j := jobsOf(t, config.Request{Source: source, Names: []string{"full"}, Server: "eu1", DSN: "sqlserver://sa@elsewhere"})[0]
	connected, _ := j.Server.Connect()
	equal(t, "server", fmt.Sprint(j.Server.Name, " ", j.Server.MaxReaders, len(j.Peers), connected.HasPassword()), "elsewhere 8 0 false")

	for _, r := range []config.Request{{Names: []string{"full"}}, {AdHoc: config.AdHoc{Task: "copy"}}} {
		r.Source, r.DSN = source, "sqlserver://sa@EU1"
		jobs := jobsOf(t, r)
		equal(t, "the server at that address", serverNames(jobs), "eu1")
		equal(t, "has siblings", len(jobs[0].Siblings(anyServer, tasks.Database{Name: "Shop"})) > 1, true)
	}
}

func TestRequestCarriesTheCallersPasswords(t *testing.T) {
	t.Setenv("FLEET_PASSWORD", "callers")
	t.Setenv(config.PasswordVariable, "callers")
	requests := []config.Request{
		{Source: write(t, fleet(t)), Names: []string{"stats"}, Server: "eu1"},
		{DSN: "sqlserver://sa@h", AdHoc: config.AdHoc{Task: "tidy"}},
	}
	for i := range requests {
		if err := requests[i].ResolveSecrets(definitions); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("FLEET_PASSWORD", "owners")
	t.Setenv(config.PasswordVariable, "")
	for _, r := range requests {
		received, _ := throughJSON(t, r)
		connected, _ := jobsOf(t, received)[0].Server.Connect()
		contains(t, connected.Reveal(), "password={callers}")
	}
	peers := jobsOf(t, requests[0])[0].Peers
	connected, _ := peers[0].Connect()
	contains(t, connected.Reveal(), "password={callers}")
	_, err := peers[1].Connect()
	contains(t, err, "the password for server us1")
}

func TestSpecRebuildsTheJob(t *testing.T) {
	source := write(t, fleet(t))
	t.Setenv(config.PasswordVariable, "later")
	describe := func(j config.Job) string {
		return fmt.Sprint(j.Name, j.Part, j.Server.Name, j.Server.DSN, j.Server.MaxReaders, j.Task.(*fake).Files, j.Spec)
	}
	set := config.AdHoc{Set: []string{"files=5"}, Readers: 3}
	task := config.AdHoc{Task: "tidy", Set: set.Set}
	for _, r := range []config.Request{
		{DSN: dsn, AdHoc: task},
		{Source: source, DSN: dsn, AdHoc: task},
		{Source: source, Server: "eu", AdHoc: task},
		{Source: source, Names: []string{"stats"}, AdHoc: set},
		{Source: source, Names: []string{"stats"}, Server: "us1", DSN: dsn},
	} {
		for _, j := range jobsOf(t, r) {
			spec, text := throughJSON(t, j.Spec)
			equal(t, "secret in "+text, strings.Contains(text, "hunter2"), false)
			again, err := spec.Job("", definitions)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "job", describe(again), describe(j))
			if connected, _ := again.Server.Connect(); r.DSN != "" {
				contains(t, connected.Reveal(), "password={later}")
			}
		}
	}
}

func TestWrongRequests(t *testing.T) {
	source := write(t, fleet(t))
	set := func(pairs ...string) config.Request {
		return config.Request{DSN: dsn, AdHoc: config.AdHoc{Task: "tidy", Set: pairs}}
	}
	for want, r := range map[string]config.Request{
		"name a job":                                        {Source: source},
		"not both":                                          {Names: []string{"a"}, AdHoc: config.AdHoc{Task: "tidy"}},
		"--task needs --dsn":                                {AdHoc: config.AdHoc{Task: "tidy"}},
		"need a config":                                     {Names: []string{"a"}},
		"--readers must be":                                 {DSN: dsn, AdHoc: config.AdHoc{Task: "tidy", Readers: -1}},
		"--dsn: the DSN must start":                         {DSN: "mssql://u:hunter2@h", AdHoc: config.AdHoc{Task: "tidy"}},
		`--task: there is no task`:                          {DSN: dsn, AdHoc: config.AdHoc{Task: "tiddy"}},
		"--databases: lists nothing":                        {DSN: dsn, AdHoc: config.AdHoc{Task: "tidy", Databases: []string{" "}}},
		"say with --server":                                 {Source: source, Names: []string{"stats"}, DSN: dsn},
		"--set: write it like":                              set("sample"),
		"--set sample: is bad":                              set("sample=bad"),
		"--set files: is given twice":                       set("files=1", "files=2"),
		"--set directory: has no value":                     set("directory="),
		`--set sampel: unknown key; did you mean "sample"?`: set("sampel=x"),
		"--set encryption.certificate: is needed":           set("encryption.algorithm=x"),
	} {
		_, err := r.Jobs(definitions)
		contains(t, err, want)
	}
}
