package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maintd/maintd/simulator"
)

// prompt are the commands that must answer within 200 ms.
var prompt = []string{
	"status", "queue", "history", "history 2", "history --steps",
	"history --job stats", "history --job oldest", "history --server server1", "history --server oldest",
	"history --outcome succeeded", "history --outcome failed", "history --steps --outcome failed", "history --outcome skipped",
	"history --since 1h", "history --since 80d", "history --until 80d",
	"history --database Tenant0000", "history --database oldest", "history --schema dbo", "history --schema oldest",
	"history --table dbo.Table000001", "history --table oldest", "history --job stats --since 1h", "history --table oldest --since 7d",
}

// others are timed without a target. The jobs have next to nothing to do, which leaves their start-up.
var others = []string{
	"run stats", "plan stats", "run full", "run --abort", "report 2", "pause", "resume", "queue disable log-backup", "queue enable",
	"conversations", "conversations show 1", "conversations retry", "conversations cleanup",
	"status --backups", "restore-script Tenant0000", "schedule", "doctor", "init --dsn DSN -c new.yaml", "import ola jobs.sql", "config check", "config schema", "version",
}

const configText = `max_age: {log: 0, check: 0}
servers:
  prod: {dsn: '%s', password_env: MAINTD_PASSWORD}
jobs:
  stats: {server: prod, task: update-stats, schedule: '0 22 * * *'}
  full: {server: prod, task: backup}
`

func commands(ctx context.Context, m maintd, size float64) error {
	rows := int(5_000_000 * size)
	pasts := []past{{"Small", 1, 10, 1}, {"50 large runs", 50, rows / 50, 2}, {count(rows/5) + " small runs", rows / 5, 5, 100}}
	desks := make([]desk, len(pasts))
	var filling errgroup.Group
	for i, p := range pasts {
		server, err := serve(shape{1, 10}.estate(), simulator.Options{Speed: speed})
		if err != nil {
			return err
		}
		defer server.Close()
		if desks[i], err = m.setUp(ctx, server); err != nil {
			return err
		}
		defer os.RemoveAll(desks[i].state)
		filling.Go(func() error { return p.addTo(desks[i].state) })
	}
	log.Printf("commands: writing %s history rows, twice", count(rows))
	if err := filling.Wait(); err != nil {
		return err
	}

	timings := table{{"Command", pasts[0].name, pasts[1].name, pasts[2].name}}
	var slowest time.Duration
	for _, command := range slices.Concat(prompt, others) {
		row := []string{"`" + command + "`"}
		for _, d := range desks {
			elapsed, err := d.median(ctx, command)
			if err != nil {
				return err
			}
			if row = append(row, milliseconds(elapsed)); slices.Contains(prompt, command) {
				slowest = max(slowest, elapsed)
			}
		}
		timings.add(row...)
	}
	heading(fmt.Sprintf("Commands on a small state, and with %s steps in history (real time)", count(rows)))
	timings.print()
	verdicts := newVerdicts()
	verdicts.judge("`status`, `queue` and `history` within 200 ms", milliseconds(slowest), slowest <= 200*time.Millisecond)
	verdicts.print()
	return nil
}

// desk is the binary in a directory with a config for one server.
type desk struct {
	maintd
	dsn string // without its password
}

// setUp returns a desk whose first job has run once.
func (m maintd) setUp(ctx context.Context, server *simulator.Server) (d desk, err error) {
	d.dsn = strings.Replace(server.DSN(), ":"+simulator.Password, "", 1)
	if d.maintd, err = m.fresh(); err != nil {
		return d, err
	}
	if d.dir, err = os.MkdirTemp(m.dir, "config"); err != nil {
		return d, err
	}
	text := fmt.Sprintf(configText, d.dsn)
	for name, text := range map[string]string{"maintd.yaml": text, "jobs.sql": "EXECUTE dbo.IndexOptimize @Databases = 'USER_DATABASES'"} {
		if err := os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600); err != nil {
			return d, err
		}
	}
	return d, d.run(ctx, "run", "stats").err
}

// median times a command three times.
func (d desk) median(ctx context.Context, command string) (time.Duration, error) {
	var elapsed []time.Duration
	for range 3 {
		e := d.run(ctx, strings.Fields(strings.Replace(command, "DSN", d.dsn, 1))...)
		os.Remove(filepath.Join(d.dir, "new.yaml")) // init never overwrites
		if e.err != nil {
			return 0, e.err
		}
		elapsed = append(elapsed, e.elapsed)
	}
	slices.Sort(elapsed)
	return elapsed[1], nil
}
