package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// site is a whole daemon with its simulated server, on a fake clock that begins at midnight UTC.
type site struct {
	*Daemon
	t      *testing.T
	began  time.Time
	dir    string
	server *simulator.Server
	log    history.Log
	owner  *control.Owner
	stop   func() error
}

func atSite(t *testing.T, e estate.Estate, yaml string, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, began: time.Now(), dir: t.TempDir(), server: simtest.Start(t, e, simulator.Options{})}
		s.write(yaml)
		s.start()
		defer func() { s.must(s.stop()) }()
		test(s)
	})
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) write(yaml string) {
	text := fmt.Sprintf("timezone: UTC\nservers: {prod: {dsn: %q, max_readers: 2, max_cores: 2}}\n%s", s.server.DSN(), yaml)
	s.must(os.WriteFile(filepath.Join(s.dir, "maintd.yaml"), []byte(text), 0o600))
}

// start does without the owner's socket, which would stop the fake clock.
func (s *site) start() {
	source, err := config.Read(filepath.Join(s.dir, "maintd.yaml"))
	s.must(err)
	c, err := config.Parse(source, definitions)
	s.must(err)
	o := &control.Owner{}
	o.Store, err = state.Open(filepath.Join(s.dir, "state"))
	s.must(err)
	o.Broker, err = broker.Open(o.Store)
	s.must(err)
	o.Notifier, err = notify.Start(o.Broker, nil, zerolog.Nop())
	s.must(err)
	o.Dispatcher, err = dispatcher.Open(o.Store, o.Broker, dispatcher.Options{Dialer: s.server, Notifier: o.Notifier})
	s.must(err)
	s.Daemon, s.log, s.owner = New(c, definitions, zerolog.Nop()), history.New(o.Store), o

	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx, o) }()
	s.stop = sync.OnceValue(func() error {
		cancel()
		err := <-result
		o.Dispatcher.Close()
		return errors.Join(err, o.Broker.Close(), o.Store.Close())
	})
	synctest.Wait()
}

func (s *site) until(d time.Duration) {
	time.Sleep(time.Until(s.began.Add(d)))
	synctest.Wait()
}

// wantRuns compares all runs, oldest first, each written like "1h0m0s stats schedule succeeded".
func (s *site) wantRuns(want ...string) {
	s.t.Helper()
	runs, err := s.log.Runs(history.Filter{})
	s.must(err)
	var got, details []string
	for _, run := range slices.Backward(runs) {
		got = append(got, fmt.Sprint(run.Started.Sub(s.began).Truncate(time.Minute), " ", run.Job, " ", run.Trigger, " ", run.Outcome))
		details = append(details, run.Detail)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("runs: %q\nwant: %q\ndetails: %q", got, want, details)
	}
}

// updates counts the statements that succeeded, by table.
func (s *site) updates() map[string]int {
	counts := map[string]int{}
	for _, e := range simtest.Ended(s.server) {
		if e.Outcome == "ok" {
			counts[e.Object]++
		}
	}
	return counts
}

// minute is the pages that a full scan reads in a simulated minute on one core.
const minute = 60 * 100 * 128

func TestThreeNightsMaintainAnEstateTooLargeForOne(t *testing.T) {
	// Two readers have 20 minutes a night for 51 minutes of work.
	var pages []int64
	for _, halves := range []int64{14, 12, 10, 9, 8, 8, 7, 6, 6, 5, 4, 3, 3, 2, 2, 1, 1, 1} {
		pages = append(pages, halves*minute/2)
	}
	const yaml = `
windows: {night: {from: "22:00", to: "22:10"}}
jobs: {stats: {task: update-stats, schedule: "0 22 * * *", window: night, options: {sample: full}}}`
	atSite(t, simtest.Shop(pages...), yaml, func(s *site) {
		for night := range time.Duration(3) {
			s.until(night*day + 23*time.Hour)
			// The day's work makes every table stale again, so only going first gets the rest done.
			for i, p := range pages {
				s.server.Write("Shop", fmt.Sprint("dbo.T", i+1), 50*p)
			}
		}
		s.until(3*day + 21*time.Hour)
		s.wantRuns("22h0m0s stats schedule incomplete", "46h0m0s stats schedule incomplete", "70h0m0s stats schedule incomplete")
		if updates := s.updates(); len(updates) != len(pages) {
			t.Errorf("of %d tables these were maintained: %v", len(pages), updates)
		}
		for _, e := range s.server.Events() {
			if at := time.Duration(e.T*float64(time.Second))%day - 22*time.Hour; at < 0 || at > 10*time.Minute+10*time.Second {
				t.Errorf("%v after the opening: %+v", at, e)
			}
		}
		if left := s.server.Sessions(); len(left) > 0 {
			t.Errorf("an idle daemon holds %+v", left)
		}
	})
}

func TestAStatementThatIgnoresTheCloseIsGoneWithinTenSeconds(t *testing.T) {
	e := simtest.Shop(1000)
	e.Faults = []estate.Fault{{Match: "T1", Deaf: true}}
	const yaml = `
windows: {night: {from: "01:00", to: "01:02"}}
jobs: {stats: {task: update-stats, schedule: "0 1 * * *", window: night}}`
	atSite(t, e, yaml, func(s *site) {
		s.until(time.Hour + 2*time.Minute + 10*time.Second)
		s.wantRuns("1h0m0s stats schedule incomplete")
		if left := s.server.Sessions(); len(left) > 0 {
			t.Errorf("still on the server: %+v", left)
		}
	})
}

func TestARestartCarriesOnAndTheChainFollows(t *testing.T) {
	const yaml = `
jobs:
  stats: {task: update-stats, schedule: "0 1 * * *", options: {sample: full, only_modified: false}}
  then: {task: update-stats, after: stats}`
	atSite(t, simtest.Shop(minute, minute, minute, minute, minute, minute), yaml, func(s *site) {
		s.until(time.Hour + 90*time.Second)
		s.must(s.stop())
		if done := len(s.updates()); done == 0 || done == 6 || len(s.server.Sessions()) > 0 {
			t.Errorf("stopped with %d tables done, leaving %+v", done, s.server.Sessions())
		}
		s.until(2 * time.Hour)
		s.start()
		s.until(3 * time.Hour)
		s.wantRuns("1h0m0s stats schedule interrupted", "2h0m0s stats resume succeeded", "2h2m0s then after succeeded")
		if got := fmt.Sprint(s.updates()); got != "map[dbo.T1:1 dbo.T2:1 dbo.T3:1 dbo.T4:1 dbo.T5:1 dbo.T6:1]" {
			t.Errorf("updates: %s", got)
		}
	})
}

func TestReload(t *testing.T) {
	atSite(t, simtest.Shop(5*minute), `jobs: {old: {task: update-stats, schedule: "@hourly", options: {sample: full}}}`, func(s *site) {
		s.write(`jobs: {old: {task: update-stats, schedule: "61 * * * *"}}`)
		if _, err := s.Reload(); err == nil || !strings.Contains(err.Error(), "maintd.yaml:3") {
			t.Errorf("a bad file: %v", err)
		}
		s.until(time.Hour + time.Minute)
		s.write("log: {level: debug}\n" + `jobs: {new: {task: update-stats, schedule: "30 * * * *"}}`)
		result, err := s.Reload()
		if err != nil || !slices.Equal(result.NeedRestart, []string{"log"}) || s.Config().Log.Level != "info" {
			t.Errorf("reloaded %+v, error %v", result, err)
		}
		s.until(2*time.Hour + time.Minute)
		s.wantRuns("1h0m0s old schedule succeeded", "1h30m0s new schedule succeeded")
	})
}

func TestHistoryIsPrunedDaily(t *testing.T) {
	atSite(t, simtest.Shop(100), "history: 2d\n"+`jobs: {stats: {task: update-stats, schedule: "0 1 * * *"}}`, func(s *site) {
		s.until(4*day + 2*time.Hour)
		s.wantRuns("49h0m0s stats schedule succeeded", "73h0m0s stats schedule succeeded", "97h0m0s stats schedule succeeded")
	})
}

func TestAStoreThatFailsEndsTheDaemonWithTheCause(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not delete open files")
	}
	atSite(t, simtest.Shop(100), `jobs: {stats: {task: update-stats, schedule: "@hourly"}}`, func(s *site) {
		s.must(os.RemoveAll(filepath.Join(s.dir, "state")))
		s.until(2 * time.Hour)
		if err := s.stop(); err == nil || !strings.Contains(err.Error(), "was deleted") {
			t.Errorf("error %v", err)
		}
		s.stop = func() error { return nil }
		if sent := simtest.Ended(s.server); len(sent) > 0 {
			t.Errorf("untracked statements: %+v", sent)
		}
	})
}

func TestAHungLogBackupDelaysNoOtherAndBecomesOverdue(t *testing.T) {
	e := estate.Estate{Databases: []estate.Database{{Name: "Sales", Recovery: estate.Full}, {Name: "Stock", Recovery: estate.Full}}}
	const yaml = `
max_age: {log: 3m}
jobs: {logs: {task: backup, schedule: "*/2 * * * *", options: {type: log}}}`
	atSite(t, e, yaml, func(s *site) {
		s.until(11 * time.Minute)
		s.server.AddFault(estate.Fault{Match: "BACKUP LOG [Sales]", Hang: true})
		s.until(15*time.Minute + time.Second)
		backups := map[string]int{}
		for _, e := range simtest.Ended(s.server) {
			if e.T >= 12*60 && e.Kind == simulator.Backup {
				backups[e.Database]++
			}
		}
		alarms, err := recallByKey[alarm](s.log, alarmKind)
		if got := fmt.Sprint(backups, alarms["prod"].Limits); err != nil || got != "map[Stock:2] map[Sales:1]" {
			t.Errorf("backups and overdue databases: %s, error %v", got, err)
		}
	})
}

func TestPausedBackupsDoNotPileUp(t *testing.T) {
	atSite(t, simtest.Shop(100), `jobs: {full: {task: backup, databases: Shop, schedule: "* * * * *"}}`, func(s *site) {
		s.must(s.owner.Dispatcher.Pause(dispatcher.Pause{Until: s.began.Add(210 * time.Second)}))
		s.until(230 * time.Second)
		s.wantRuns("1m0s full schedule succeeded")
	})
}
