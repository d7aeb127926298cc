package config_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maintd/maintd/config"
)

func TestAllMistakesAtOnce(t *testing.T) {
	equal(t, "errors", refusal(t, `histroy: 30d
servers:
  prod:
    dsn: sqlserver://maintd@db1
    max-readers: 4
    max_cores: many
windows:
  night: {from: "22:00", to: "05:00"}
jobs:
  stats:
    server: prd
    task: tidy
    window: nite
    options:
      sample: bad
      verfy: true
      encryption:
        algorithm: aes
      mirrors:
        - algorithm: aes
        - algorithm: rot13
  noon:
    task: kopy
    priority: 11
    after: stat
`), `f:1: histroy: unknown key; did you mean "history"?
f:5: servers.prod.max-readers: unknown key; did you mean "max_readers"?
f:6: servers.prod.max_cores: "many" is not a whole number, or is too large; write digits only
f:11: jobs.stats.server: there is no server or group "prd"; did you mean "prod"?
f:13: jobs.stats.window: there is no window "nite"; choose from night
f:15: jobs.stats.options.sample: is bad
f:16: jobs.stats.options.verfy: unknown key; did you mean "verify"?
f:17: jobs.stats.options.encryption.certificate: is needed
f:21: jobs.stats.options.mirrors.1.algorithm: is weak
f:23: jobs.noon.task: there is no task "kopy"; did you mean "copy"?
f:24: jobs.noon.priority: 11 is too large; the most is 10
f:25: jobs.noon.after: there is no job "stat"; did you mean "stats"?`)
}

func TestEachMistakeGetsOneMessage(t *testing.T) {
	const aJob = oneServer + "windows: {w: {from: 22:00, to: 5:00}}\njobs:\n  j:\n    task: tidy\n    " // continues on line 6
	for text, want := range map[string]string{
		"":                       "f:1: the config is empty",
		"# nothing\n":            "f:1: the config is empty",
		"- a":                    "f:1: takes keys with values",
		"state: a\n---\nlog:":    "f:3: this is a second YAML document",
		"state: a\n# caf\xe9":    "f:2: this is not UTF-8",
		"log:\n\tlevel: info":    "indent with spaces",
		"state: a\nstate: b":     `f:2: "state" is already given on line 1`,
		"state: 'a\nlog:\n":      "f:1: this is not valid YAML",
		"state: ~/maintd":        "not expanded",
		"history: 90":            "write it with a unit",
		"history: 1h":            "at least 1d",
		"timezone: Berlin":       "not a time zone",
		"listen: :9750":          "needs token_env or token_file",
		"listen: localhost":      "with a port",
		"log: {level: verbose}":  "choose from debug, error, info, warn",
		"heartbeat: {every: 1m}": "heartbeat.url: give one of",
		"notify: {n: {webhook: {url_env: A}, jobs: [x]}}": "notify.n.jobs.0: there is no job",

		"servers: {a: }": "servers.a.dsn: is missing",
		"servers: {a: {dsn: 'sqlserver://h', host: x}}":                        "has no effect",
		"servers: {a b: {dsn: 'sqlserver://{host}'}}":                          "the DSN needs a host",
		"servers: {a: {dsn: 'sqlserver://h', limits: san}}":                    "there is no limit",
		"servers: {a: {dsn: 'sqlserver://h', max_readers: 0}}":                 "the least is 1",
		"servers: {all: {dsn: 'sqlserver://h'}}":                               "the name of a group",
		"servers: {-a: {dsn: 'sqlserver://h'}}":                                "a name has",
		"servers: {a: {dsn: 'server=h', password_env: A, password_file: b}}":   "not both",
		"groups: {g: {servers: [a, b], dsn: 'mssql://{host}'}}":                "groups.g.dsn: the DSN must start",
		"groups: {g: {max_readers: 2}}":                                        "list the group's servers",
		"defaults: {options: {tidy: {fils: 2}}}":                               `did you mean "files"`,
		"windows: {w: {from: 22:00}}":                                          "give both from and to",
		"windows: {w: {from: 2200, to: 5:00}}":                                 "not a time of day",
		"windows: {w: {days: [mon, funday]}}":                                  `windows.w.days.1: "funday" is not a day`,
		"windows: {w: {days: []}}":                                             "lists no day",
		"windows: {w: }":                                                       "say when it is open",
		"windows: {w: {days: sun, blackout: 01/02/2027}}":                      "is not a date",
		"windows: {w: {days: sun, blackout: 01-01..12-31}}":                    "never opens",
		"windows: {w: {days: sun, spans: [{from: 1:00, to: 2:00}]}}":           "move it into each span",
		oneServer + "jobs: {j: }":                                              "jobs.j.task: is missing; choose from",
		"jobs: {j: {task: tidy}}":                                              "name the job's servers",
		oneServer + "jobs: {a: {task: tidy, after: [{job: a, always: true}]}}": "wait for each other: a after a",

		aJob + "schedule: */5 * * * *":                           "f:6: this is not valid YAML",
		aJob + "schedule: @daily":                                "in quotes",
		aJob + "schedule: 0 0 30 2 *":                            "can never fire",
		aJob + "schedule: 0 12 * * *\n    window: w":             `f:6: jobs.j.schedule: "0 12 * * *" never fires inside window "w"`,
		aJob + "schedule:":                                       "has no value",
		aJob + "server: -prod":                                   "leaves no server",
		aJob + "databases: []":                                   "lists nothing",
		aJob + "databases: [a, null]":                            "databases.1: has no value",
		aJob + "databases: [[My DB]]":                            "takes a single value",
		aJob + "databases: ['[a']":                               "is not closed",
		aJob + "databases: !Scratch":                             "starts with !",
		aJob + `options: {directory: "D:\backup\new"}`:           "f:6: " + "within double quotes a backslash",
		aJob + `options: {directory: "D:\SQL"}`:                  "put the text in single quotes",
		aJob + `options: {directory: "\\nas\\share"}`:            "put the text in single quotes",
		aJob + "options: {files: 1.5}":                           "not a whole number",
		aJob + "options: {verify: maybe}":                        "neither true nor false",
		aJob + "options: {directory: ‘E:\\Backup’}":              "typographic quotes",
		aJob + "options:\n      sample: DROP TABLE #work":        "read as a comment",
		aJob + "window:\u00a0w\n    priority: 1":                 "f:6: this is not valid YAML",
		"state:\u00a0a\nlog:":                                    "no-break space",
		"```yaml\nlog:\n```":                                     "remove the ``` lines",
		aJob + "options: full":                                   "takes keys with values",
		aJob + "sample: full":                                    "jobs.j.sample: is an option of the task; put it under options",
		aJob + "overrides: {window: w}":                          "say with server or databases",
		aJob + "overrides: {databases: a, priority: 1}":          "cannot differ by database",
		aJob + "overrides: {databases: a, window: x}":            "there is no window",
		aJob + "overrides: {server: prod, options: {x: 1}}":      "jobs.j.overrides.options.x: unknown key",
		aJob + "overrides: {databases: a, options: {type: log}}": "another kind of work",

		oneServer + "jobs: {j: {task: update-stats, options: {overrides: [{tables: a, sampel: full}]}}}": `jobs.j.options.overrides.0.sampel: unknown key; did you mean "sample"?`,
	} {
		if got := refusal(t, text); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\ngot:  %s\nwant: %s", text, got, want)
		}
	}
}

func TestChainsMustBeAbleToStart(t *testing.T) {
	got := refusal(t, `groups: {g: {servers: [x, y], dsn: 'server={host}'}}
jobs:
  a: {server: x, task: tidy, after: c}
  b: {server: x, task: tidy, after: a}
  c: {server: x, task: tidy, after: b}
  d: {server: y, task: tidy, after: a}`)
	contains(t, got, "f:3: jobs.a.after: the jobs wait for each other: a after c after b after a")
	contains(t, got, "f:6: jobs.d.after: jobs follow each other on the same server")
}

func TestSecretsAreNeverRepeated(t *testing.T) {
	for _, text := range []string{
		"servers: {a: 'sqlserver://u:hunter2@h'}",
		"servers: ['sqlserver://u:hunter2@h']",
		"servers: {'sqlserver://u:hunter2@h': }",
		"servers: {a: {dsn: 'mssql://u:hunter2@h'}}",
		"servers: {a: {dsn: 'server=h;password=a;hunter2'}}",
		"servers: {a: {dsn: server=h;password=a,hunter2}}",
		"servers: {a: {dsn: server=h,1433;password=hunter2}}",
		"servers: {a: {dsn: server=h, password: hunter2}}",
		"servers: {a: {dsn: server=h, password:hunter2}}",
		"servers: {a: {dsn: server=h, password_env: hunter2!}}",
		"servers: {a: {dsn: server=h, password: *hunter2}}",
		"servers: {a: {dsn: server=h, password: !hunter2 }}",
		"servers: {a: {dsn: server=h, password: !hunter2!x y}}",
		"servers: {a: {dsn: server=h, max_readers: 'sqlserver://u:hunter2@h'}}",
		"groups: {g: {servers: ['sqlserver://u:hunter2@h']}}",
		"groups: {g: {servers: ['sqlserver://u:hunter2@h']}, 'sqlserver://u:hunter2@h': }",
		"jobs: {j: {task: tidy, server: 'sqlserver://u:hunter2@h'}}",
		"jobs: {j: {task: tidy, server: 'server=h,1;pwd=a,hunter2'}}",
		"jobs: {j: {task: tidy, heartbeat: 'https://h/hunter2', schedule: 'https://h/hunter2'}}",
		"listen: 'http://u:hunter2@h'",
	} {
		if got := refusal(t, text); strings.Contains(got, "hunter2") {
			t.Errorf("%s\ngave %s", text, got)
		}
	}
	c := parse(t, "servers: {a: {dsn: 'sqlserver://u:hunter2@h'}}\njobs: {j: {task: tidy}}")
	if got := fmt.Sprintf("%v %+[1]v %#[1]v", c.Jobs[0]); strings.Contains(got, "hunter2") {
		t.Errorf("a job prints as %s", got)
	}
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	contains(t, refusal(t, bomb), "more than the limit of 200000 values")
	contains(t, refusal(t, "x-a: &a [*a]"), "limit of 32 levels")
	contains(t, refusal(t, "x-a: "+strings.Repeat("[", 40)+strings.Repeat("]", 40)), "limit of 32 levels")
	contains(t, refusal(t, strings.Repeat("[", 20_000)), "limit of 32 levels")

	var keys strings.Builder
	for i := range 150 {
		fmt.Fprintf(&keys, "key%d: 1\n", i)
	}
	contains(t, refusal(t, keys.String()), "\nand 50 more")

	path := filepath.Join(t.TempDir(), "maintd.yaml")
	_, err := config.Read(path)
	equal(t, "missing", errors.Is(err, fs.ErrNotExist), true)
	_ = os.WriteFile(path, make([]byte, 2<<20), 0o600)
	_, err = config.Read(path)
	contains(t, err, "larger than the limit of 1.0 MiB")
}

func FuzzParse(f *testing.F) {
	f.Add(fleet(f))
	f.Add(oneServer + "x-a: &a {task: tidy}\njobs: {j: {<<: *a, overrides: [{databases: a, window: none}], after: {job: j}}}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.Parse(config.Source{Path: "f", Text: []byte(text)}, definitions)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("no line in %q", err)
			}
			return
		}
		for _, j := range c.Jobs {
			if j.Task == nil || j.Server.DSN.Address() == "" {
				t.Errorf("job %q is incomplete", j.Name)
			}
			optionsFor(j, "BigSales")
		}
	})
}
