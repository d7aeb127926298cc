package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

func TestConfig(t *testing.T) {
	c := newClinic(t, nil)
	c.edit("task: reindex", "task: reindex, schedule: '0 2 1-7 * sun'")
	c.expect("config", Warning, "maintd.yaml:8")
	c.expect("state", Warning, "no daemon runs")
	c.expect("notifications", Warning, "nobody hears")
	c.edit("task: reindex", "task: reindx")
	c.expect("config", Problem, "reindx")
}

func TestSecrets(t *testing.T) {
	c := newClinic(t, nil)
	c.edit("task: reindex", "task: reindex, heartbeat: {url_env: DOCTOR_TEST_URL}")
	c.config += "notify: {chat: {webhook: {url_env: DOCTOR_TEST_URL}}}\nheartbeat: {url_env: DOCTOR_TEST_URL}\nlisten: 9000\ntoken_env: DOCTOR_TEST_URL"
	c.expect("notifications", Problem, "notify.chat: ", "\nheartbeat: ", "heartbeat of job indexes", "token")
	t.Setenv("DOCTOR_TEST_URL", "http://127.0.0.1/never-called")
	c.expect("notifications", OK)
}

func TestStateDirectory(t *testing.T) {
	c := newClinic(t, nil)
	root := c.dir
	c.dir = filepath.Join(root, "not", "yet")
	c.expect("state", OK)
	if entries, _ := os.ReadDir(root); len(entries) > 0 {
		t.Errorf("doctor left %v", entries)
	}
	c.dir = filepath.Join(root, strings.Repeat("x", 100))
	c.expect("state", Problem, "too long")

	c.dir = root
	c.withStore(func(*state.Store) error { return nil })
	c.expect("state", OK)
	file := filepath.Join(root, "maintd.db")
	pages, err := os.ReadFile(file)
	c.must(err)
	clear(pages[len(pages)-4096:])
	c.must(os.WriteFile(file, pages, 0o600))
	c.expect("state", Problem, "is damaged")
}

func TestQueues(t *testing.T) {
	c := newClinic(t, nil)
	c.withStore(func(store *state.Store) error {
		b, err := broker.Open(store)
		c.must(err)
		defer b.Close()
		poisoned := make(chan struct{})
		c.must(b.Serve(broker.Service{Queue: "q", MaxReaders: 1, Contract: broker.Contract{Requests: []broker.MessageType{{Name: "step"}}},
			Handle: func(context.Context, broker.Delivery) broker.Answer { return broker.Poison(nil, errors.New("bad")) },
			Consume: func(tx *broker.Tx, _ broker.Notice) error {
				tx.AfterCommit(func() { close(poisoned) })
				return nil
			}}))
		send := func(tx *broker.Tx) error {
			id, err := tx.Begin(broker.Conversation{Queue: "q"})
			return errors.Join(err, tx.Send(id, broker.Message{Type: "step"}))
		}
		c.must(b.Write(send))
		<-poisoned
		return errors.Join(b.Disable("q", "by hand"), b.Write(send))
	})
	c.expect("queues", Problem, "queue q is disabled: by hand", "1 quarantined conversation", "holds back 1 message")
}

// record adds a run of the job stats.
func (c *clinic) record(run history.Run) {
	run.Job, run.Task, run.Server, run.Instance, run.Trigger = "stats", "update-stats", "prod", c.server.Name(), "schedule"
	c.withStore(func(store *state.Store) error {
		return store.Write(func(tx *state.Tx) error {
			begun := run
			err := history.BeginRun(tx, &begun)
			run.ID = begun.ID
			return errors.Join(err, history.SaveRun(tx, run))
		})
	})
}

func TestWindowsByHistory(t *testing.T) {
	c := newClinic(t, nil)
	closed := time.Now().Add(-time.Hour)
	run := history.Run{Started: closed.Add(-time.Hour), Ended: closed, WindowClose: closed, Outcome: history.Incomplete, Detail: "7 tables are left"}
	c.record(run)
	c.expect("windows", Warning, "left work over in run 1", "7 tables are left")
	run.Outcome = history.Succeeded
	c.record(run)
	c.expect("windows", OK)
	run.Ended = closed.Add(30 * time.Minute)
	c.record(run)
	c.expect("windows", Warning, "30m", "after its time was up in run 3")
}

func TestAStepTooLongByEarlierRunsIsAProblem(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Databases[0].Tables[0].Indexes[0].Pages = 20_000_000 })
	c.edit("window: night,", "time_limit: 1s,")
	c.withStore(func(store *state.Store) error {
		return store.Write(func(tx *state.Tx) error {
			return history.SaveTiming(tx, c.server.Name(), history.Timing{Kind: "any", Object: "other", Pages: 1000, Cores: 1, Elapsed: time.Second}, time.Now())
		})
	})
	c.expect("windows", Problem, "by earlier runs, too long for any window")
	c.edit("time_limit: 1s,", "time_limit: 1s, on_close: finish,")
	c.expect("windows", Warning, "needs about")
}

func TestLeftoverSessions(t *testing.T) {
	c := newClinic(t, nil)
	dead := c.pool()
	c.record(history.Run{Started: time.Now(), Outcome: history.Running, Token: dead.Token()})
	c.session(c.pool(), "Shop") // another run's
	c.expect("sessions", OK)
	left := c.session(dead, "Shop")
	c.expect("sessions", Problem, fmt.Sprint("session ", left.ID), "maintd run --abort stats")
	c.server.Change(func(s *estate.Server) { s.Denied = []string{"VIEW SERVER STATE"} })
	c.expect("sessions", Warning, "may have left sessions")
}

func (c *clinic) remember(kind, key, value string) {
	c.withStore(func(store *state.Store) error {
		return history.New(store).Record(tasks.Fact{Server: c.server.Name(), Database: "Shop", Kind: kind, Key: key, Value: []byte(value)})
	})
}

func TestPausedRebuilds(t *testing.T) {
	const statement = "ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON)"
	c := newClinic(t, func(e *estate.Estate) {
		e.Databases[0].Tables[0].Indexes[0].Resumable = &estate.Resumable{Percent: 40, Statement: statement}
	})
	c.expect("rebuilds", Warning, "someone else", "[PK_T1] ON [Shop].[dbo].[T1], at 40%")
	var table int
	c.must(c.session(c.pool(), "Shop").Row(t.Context(), "SELECT OBJECT_ID(N'T1')", &table))
	c.remember(tasks.Residue, fmt.Sprint(table, "/1"), fmt.Sprintf(`{"job": "indexes", "statement": %q}`, statement))
	c.expect("rebuilds", Warning, "by job indexes")
}

func TestCorruptionOnRecord(t *testing.T) {
	c := newClinic(t, nil)
	c.remember(tasks.Corruption, "whole", "{}")
	c.expect("corruption", Problem, "[Shop]")
}
