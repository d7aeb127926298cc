package main

import (
	"bytes"
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/internal/simulator/simtest"
)

// The tests in this file run on the server in MAINTD_TEST_DSN, if that is set.
// They judge by what the server says in T-SQL, never by the simulator's journal.

// target is a fresh database of two tables, and a state directory.
type target struct {
	*testing.T
	dsn, database, state string
	db                   *sql.DB
}

func newTarget(t *testing.T) target {
	dsn, database := simtest.Target(t, "Orders", "it's [größe].x")
	return target{t, dsn, database, t.TempDir(), simtest.Open(t, dsn, nil)}
}

func (g target) command(ctx context.Context, args ...string) (code int, output string) {
	var out, errOut bytes.Buffer
	code = execute(ctx, append(args, "--state", g.state), &out, &errOut)
	return code, out.String() + errOut.String()
}

func (g target) job(task string, options ...string) []string {
	args := []string{"--dsn", g.dsn, "--databases", g.database, "--task", task}
	for _, option := range options {
		args = append(args, "--set", option)
	}
	return args
}

func (g target) run(code int, args ...string) string {
	g.Helper()
	got, output := g.command(g.Context(), append([]string{"run"}, args...)...)
	if got != code {
		g.Fatalf("exit code %d, want %d\n%s", got, code, output)
	}
	return output
}

func (g target) count(from string) (n int) {
	g.Helper()
	if err := g.db.QueryRowContext(g.Context(), "USE "+g.database+"; SELECT COUNT(*) FROM "+from).Scan(&n); err != nil {
		g.Fatal(err)
	}
	return n
}

// mends checks that a job takes the number of rows in a query from two to none.
func (g target) mends(from string, job []string) {
	g.Helper()
	before := g.count(from)
	output := g.run(0, job...)
	if after := g.count(from); before != 2 || after != 0 {
		g.Errorf("%d before, %d after\n%s", before, after, output)
	}
}

func TestIntegrationUpdateStats(t *testing.T) {
	g := newTarget(t)
	g.mends(`sys.tables AS t JOIN sys.stats AS s ON s.object_id = t.object_id
CROSS APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) AS p WHERE p.modification_counter > 0`, g.job("update-stats", "sample=full"))
}

func TestIntegrationReindex(t *testing.T) {
	g := newTarget(t)
	g.mends(`sys.dm_db_index_physical_stats(DB_ID(), NULL, NULL, NULL, 'LIMITED')
WHERE page_count > 1000 AND avg_fragmentation_in_percent > 5`, g.job("reindex"))
}

func TestIntegrationCheckDB(t *testing.T) {
	g := newTarget(t)
	g.run(0, g.job("checkdb", "checks=split,filegroups", "physical_only=true", "no_index=true")...)
	g.run(0, g.job("checkdb", "data_purity=true", "extended_checks=true")...)
	if g.count("sys.databases WHERE name = DB_NAME() AND CAST(DATABASEPROPERTYEX(name, 'LastGoodCheckDbTime') AS datetime) > create_date") != 1 {
		t.Error("the server knows of no good check")
	}
}

func TestIntegrationSQL(t *testing.T) {
	g := newTarget(t)
	if output := g.run(1, g.job("sql", "statement=RAISERROR('about {table}', 16, 1)")...); !strings.Contains(output, "about [dbo].[it's [größe]].x]") {
		t.Error(output)
	}
	if output := g.run(1, g.job("sql", "statement=BEGIN TRANSACTION")...); !strings.Contains(output, "left a transaction open") {
		t.Error(output)
	}
}

func TestIntegrationAbort(t *testing.T) {
	g := newTarget(t)
	const waiting = "sys.dm_exec_requests WHERE command = 'WAITFOR' AND database_id = DB_ID()"
	ended := make(chan int, 1)
	go func() {
		code, _ := g.command(t.Context(), append([]string{"run"}, g.job("sql", "statement=WAITFOR DELAY '23:00:00'")...)...)
		ended <- code
	}()
	for g.count(waiting) == 0 && len(ended) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	g.run(0, "--abort")
	if left, code := g.count(waiting), <-ended; left > 0 || code != 3 {
		t.Errorf("%d statements left, exit code %d", left, code)
	}
}

func TestIntegrationBackup(t *testing.T) {
	g := newTarget(t)
	for _, kind := range []string{"log", "diff", "log"} { // the first has no base, and becomes a full one
		g.run(0, g.job("backup", "type="+kind, "verify=true")...)
	}
	copied := g.database + "_copy"
	var script, errOut bytes.Buffer
	if code := execute(t.Context(), []string{"restore-script", g.database, "--as", copied, "--dsn", g.dsn, "--state", g.state}, &script, &errOut); code != 0 {
		t.Fatalf("exit code %d\n%s", code, &errOut)
	}
	_, err := g.db.ExecContext(t.Context(), script.String())
	online := g.count("sys.databases WHERE state = 0 AND name = '" + copied + "'")
	if _, dropErr := g.db.ExecContext(t.Context(), "USE master; DROP DATABASE "+copied); err != nil || dropErr != nil || online != 1 || !strings.Contains(script.String(), "RESTORE LOG") {
		t.Errorf("%v, %v, %d online after\n%s", err, dropErr, online, &script)
	}
}
