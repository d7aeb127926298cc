package doctor

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/sqltask"
	"github.com/maintd/maintd/tasks/updatestats"
)

var definitions = []tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition, sqltask.Definition}

// healthy has nothing wrong with it. $DSN stands for the simulator's.
const healthy = `
servers:
  prod: {dsn: '$DSN'}
windows:
  night: {from: "22:00", to: "05:00", timezone: UTC}
jobs:
  stats: {task: update-stats, window: night, options: {sample: full}}
  indexes: {task: reindex}
  check: {task: checkdb}
  full: {task: backup, options: {verify: true}}
  logs: {task: backup, options: {type: log}}
`

// clinic is a server, a config and a state directory.
type clinic struct {
	*testing.T
	server      *simulator.Server
	config, dir string
}

func newClinic(t *testing.T, edit func(*estate.Estate)) *clinic {
	e := simtest.Shop(2000)
	if edit != nil {
		edit(&e)
	}
	dir, err := os.MkdirTemp("", "clinic") // t.TempDir can be too long for a socket
	c := &clinic{t, simtest.Start(t, e, simulator.Options{Speed: 20}), healthy, dir}
	c.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return c
}

func (c *clinic) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// edit replaces text in the config.
func (c *clinic) edit(old, replacement string) {
	c.Helper()
	if !strings.Contains(c.config, old) {
		c.Fatalf("the config has no %q", old)
	}
	c.config = strings.Replace(c.config, old, replacement, 1)
}

func (c *clinic) pool() *sqlserver.Pool {
	dsn, err := sqlserver.ParseDSN(c.server.DSN())
	c.must(err)
	pool := sqlserver.NewPool(dsn, c.server)
	c.Cleanup(pool.Close)
	return pool
}

func (c *clinic) session(pool *sqlserver.Pool, database string) *sqlserver.Session {
	s, err := pool.Get(c.Context(), database)
	c.must(err)
	c.Cleanup(s.Release)
	return s
}

// exec is what someone else does on the server.
func (c *clinic) exec(batch string) {
	c.Helper()
	_, err := c.session(c.pool(), "").Exec(c.Context(), batch)
	c.must(err)
}

func (c *clinic) withStore(use func(*state.Store) error) {
	c.Helper()
	store, err := state.Open(c.dir)
	c.must(err)
	c.must(use(store))
	c.must(store.Close())
}

func (c *clinic) options() Options {
	o := Options{StateDir: c.dir, Dialer: c.server}
	text := strings.ReplaceAll(c.config, "$DSN", c.server.DSN())
	if o.Config, o.ConfigError = config.Parse(config.Source{Path: "maintd.yaml", Text: []byte(text)}, definitions); o.ConfigError != nil {
		return o
	}
	o.Servers = o.Config.Servers
	o.JobsOn = func(_ context.Context, server config.Server, _ *sqlserver.Pool) ([]config.Job, error) {
		return o.Config.Select(nil, server.Name)
	}
	return o
}

// examine also checks what holds for every examination.
func (c *clinic) examine() []Finding {
	c.Helper()
	before := len(simtest.Ended(c.server))
	findings := Examine(c.Context(), c.options(), func([]Finding) {})
	if sent := simtest.Ended(c.server)[before:]; len(sent) > 0 {
		c.Errorf("doctor sent maintenance statements: %+v", sent)
	}
	for _, f := range findings {
		if (f.Fix == "") != (f.Severity == OK) || f.Text == "could not be checked" || strings.Contains(said(f), simulator.Password) {
			c.Errorf("bad finding: %s", said(f))
		}
	}
	// Only Windows has this check, and its result depends on the machine's folder for temporary files.
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Check == "access" })
}

// expect checks that the worst finding of a check has a severity, and that those findings say the texts.
func (c *clinic) expect(check string, severity Severity, texts ...string) (found []Finding) {
	c.Helper()
	worst, everything := Severity(""), ""
	for _, f := range c.examine() {
		if f.Check != check {
			continue
		}
		if worst != Problem {
			worst = f.Severity
		}
		found, everything = append(found, f), everything+said(f)+"\n"
	}
	if worst != severity {
		c.Fatalf("%s is %q, want %s:\n%s", check, worst, severity, everything)
	}
	for _, text := range texts {
		if !strings.Contains(everything, text) {
			c.Errorf("%s does not say %q:\n%s", check, text, everything)
		}
	}
	return found
}

func said(f Finding) string {
	return strings.Join([]string{f.Check, f.Text, strings.Join(f.Details, "\n"), f.Fix, strings.Join(f.SQL, "\n")}, "\n")
}
