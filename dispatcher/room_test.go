package dispatcher_test

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

const megabyte = 128 // pages

// inShop runs something on a session of its own.
func (w *world) inShop(use func(*sqlserver.Session) error) {
	w.Helper()
	s, err := tasktest.Connect(w, w.server.DSN(), w.server).Base.Pool.Get(w.Context(), "Shop")
	w.must(err)
	defer s.Close()
	w.must(use(s))
}

// backUpShop takes a backup of the DATABASE, after which only one of the LOG truncates the log.
func (w *world) backUpShop(what string) {
	w.Helper()
	w.inShop(func(s *sqlserver.Session) error {
		_, err := s.Work(w.Context(), "BACKUP "+what+" Shop TO DISK = 'NUL'")
		return err
	})
}

func (w *world) expectNoneRefused() {
	w.Helper()
	for _, e := range tasktest.Refused(w.server) {
		if e.Maintenance() {
			w.Errorf("refused: %+v", e)
		}
	}
}

func (w *world) volumeFreeMB() (mb int64) {
	w.Helper()
	w.inShop(func(s *sqlserver.Session) error {
		return s.Row(w.Context(), "SELECT available_bytes / 1048576 FROM sys.dm_os_volume_stats(DB_ID(), 1)", &mb)
	})
	return mb
}

// tightLogs each leave a rebuild of 460 MB too little room for its log.
var tightLogs = map[string]func(*estate.Estate){
	"shared volume": func(e *estate.Estate) { e.Server.FreeMB = 600 },
	"own volume":    func(e *estate.Estate) { e.Server.LogFreeMB = 100 },
	"no server state": func(e *estate.Estate) {
		e.Server.Denied, e.Databases[0].LogMaxMB = []string{"VIEW SERVER STATE"}, 100
	},
	"no server state, on Standard": func(e *estate.Estate) {
		e.Server.Edition, e.Server.Denied, e.Databases[0].LogMaxMB = estate.Standard, []string{"VIEW SERVER STATE"}, 100
	},
}

func tightLog(name string) estate.Estate {
	e := simtest.Shop(460 * megabyte)
	e.Databases[0].LogMB = 100
	tightLogs[name](&e)
	return e
}

func TestIndexWorkWaitsForLogBackupsWhereverItsLogIsTight(t *testing.T) {
	for name := range tightLogs {
		t.Run(name, func(t *testing.T) {
			inWorld(t, tightLog(name), func(w *world) {
				w.backUpShop("DATABASE")
				run := w.start("indexes", "task: reindex")
				for range 7 {
					w.pass(time.Minute)
					w.backUpShop("LOG")
				}
				w.expect(run, history.Succeeded, history.Counts{Done: 1})
				w.expectEvent(run, history.Held, "transaction log")
				w.expectNoneRefused()
				if name == "shared volume" && w.volumeFreeMB() < 80 {
					w.Errorf("the volume is left with %d MB", w.volumeFreeMB())
				}
			})
		})
	}
}

func TestALogThatNobodyBacksUpEndsARunAfterAnHour(t *testing.T) {
	for name, keys := range map[string]string{"shared volume": "", "no server state": ", guards: off"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, tightLog(name), func(w *world) {
				w.backUpShop("DATABASE")
				record := w.expect(w.start("indexes", "task: reindex"+keys), history.Incomplete, history.Counts{Deferred: 1})
				took := record.Ended.Sub(record.Started)
				if took.Round(time.Minute) != time.Hour || !strings.Contains(record.Detail, "transaction log") || w.index().Resumable == nil {
					w.Errorf("after %v: %s", took, record.Detail)
				}
				w.expectNoneRefused()
			})
		})
	}
}

func TestAFixStopsAtTheLogGuardsThreshold(t *testing.T) {
	e := simtest.Shop(1000 * megabyte)
	e.Databases[0].LogMB, e.Databases[0].LogMaxMB = 100, 100
	inWorld(t, e, func(w *world) {
		w.backUpShop("DATABASE")
		w.start("indexes", "task: reindex, guards: {log_percent: 50}")
		w.pass(time.Minute)
		if percent := w.index().Resumable.Percent; percent < 5 || percent > 5.5 {
			w.Errorf("it wrote %.0f MB of the log's 100", 10*percent)
		}
	})
}

func TestTheLogGuardNeedsNoPermission(t *testing.T) {
	e := shop(nil, second)
	e.Server.Denied = []string{"VIEW SERVER STATE"}
	inWorld(t, e, func(w *world) {
		pressures["transaction log"](w, 1)
		run := w.start("stats", fullScan)
		w.pass(time.Minute)
		if started := w.started(""); len(started) > 0 {
			w.Errorf("%+v", started)
		}
		pressures["transaction log"](w, 0)
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
	})
}
