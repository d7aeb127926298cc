package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

const (
	scaleReaders = 64
	// instant is a speed at which statements take no time to speak of, so that maintd sets the pace.
	instant = 100_000
	// linear is the most that ten times the tables may cost, in time and in memory.
	linear = 12
)

// shape is an estate of small tables, each of which needs one statement for its three statistics.
type shape struct{ databases, tablesEach int }

func (s shape) tables() int { return s.databases * s.tablesEach }

func (s shape) estate() estate.Estate {
	e := estate.Estate{Server: estate.Server{Cores: scaleReaders, MaxDOP: 8, IOMBPerS: 1e6}}
	for d := range s.databases {
		db := estate.Database{Name: fmt.Sprintf("Tenant%04d", d)}
		for t := range s.tablesEach {
			name, pages := fmt.Sprintf("Table%06d", t), int64(10+t*7919%500)
			db.Tables = append(db.Tables, estate.Table{
				Name: name, Rows: 100 * pages, Modified: pages, ColumnStatistics: 2,
				Indexes: []estate.Index{{Name: "PK_" + name, Kind: estate.Clustered, Storage: estate.Storage{Pages: pages}}},
			})
		}
		e.Databases = append(e.Databases, db)
	}
	return e
}

func scaleJob(server *simulator.Server) []string {
	return []string{"run", "--dsn", server.DSN(), "--task", "update-stats", "--set", "sample=full", "--readers", fmt.Sprint(scaleReaders)}
}

// dispatched is a run at scale.
type dispatched struct {
	ending
	first time.Duration // from the start of the process to its first statement
	rate  float64       // statements a second, from the first to the last
}

func scale(ctx context.Context, m maintd, size float64) error {
	rows := table{{"Databases", "Tables", "First statement", "Statements a second", "Whole run", "maintd's CPU time", "Peak memory"}}
	var first time.Duration
	var memory, timeGrowth, memoryGrowth float64
	rate := 1e9
	tables := int(100_000 * size)
	for _, shapes := range [][2]shape{{{1, tables / 10}, {1, tables}}, {{tables / 500, 50}, {tables / 50, 50}}} {
		var runs [2]dispatched
		for i, s := range shapes {
			log.Printf("scale: %d databases of %d tables", s.databases, s.tablesEach)
			d, err := dispatch(ctx, m, s)
			if err != nil {
				return err
			}
			rows.add(count(s.databases), count(s.tables()), seconds(d.first), count(d.rate), seconds(d.elapsed), seconds(d.cpu), count(d.peakMB)+" MB")
			runs[i], first, rate, memory = d, max(first, d.first), min(rate, d.rate), max(memory, d.peakMB)
		}
		timeGrowth, memoryGrowth = max(timeGrowth, runs[1].elapsed.Seconds()/runs[0].elapsed.Seconds()), max(memoryGrowth, runs[1].peakMB/runs[0].peakMB)
	}
	log.Printf("scale: abort")
	aborting, err := abort(ctx, m, shape{1, tables + scaleReaders})
	if err != nil {
		return err
	}

	heading("Scale (real time, simulated server)")
	rows.print()
	verdicts := newVerdicts()
	verdicts.judge("First statement within 5 s", seconds(first), first <= 5*time.Second)
	verdicts.judge("2,000 statements a second on 64 readers", count(rate), rate >= 2000)
	verdicts.judge("Under 300 MB", count(memory)+" MB", memory > 0 && memory < 300)
	verdicts.judge(fmt.Sprintf("Linear growth: at most %d× for ten times the tables", linear),
		fmt.Sprintf("time %.1f×, memory %.1f×", timeGrowth, memoryGrowth), max(timeGrowth, memoryGrowth) <= linear)
	verdicts.judge(fmt.Sprintf("Abort with %s conversations waiting, under 2 s", count(tables)), seconds(aborting), aborting < 2*time.Second)
	verdicts.print()
	return nil
}

func dispatch(ctx context.Context, m maintd, s shape) (d dispatched, err error) {
	server, err := serve(s.estate(), simulator.Options{Speed: instant})
	if err != nil {
		return d, err
	}
	defer server.Close()
	if m, err = m.fresh(); err != nil {
		return d, err
	}
	began := server.Seconds()
	if d.ending = m.run(ctx, scaleJob(server)...); d.err != nil {
		return d, d.err
	}
	starts := worked(server, "start")
	if len(starts) != s.tables() {
		return d, fmt.Errorf("%d statements ran for %d tables", len(starts), s.tables())
	}
	d.first = time.Duration((starts[0].T - began) / instant * float64(time.Second))
	d.rate = float64(len(starts)-1) / (starts[len(starts)-1].T - starts[0].T) * instant
	return d, nil
}

// abort times `maintd run --abort` once every reader hangs and all other tables wait.
func abort(ctx context.Context, m maintd, s shape) (time.Duration, error) {
	e := s.estate()
	e.Faults = []estate.Fault{{Hang: true}}
	server, err := serve(e, simulator.Options{})
	if err != nil {
		return 0, err
	}
	defer server.Close()
	if m, err = m.fresh(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan ending, 1)
	go func() { ended <- m.run(ctx, scaleJob(server)...) }()
	for waiting := 0; waiting < s.tables(); {
		select {
		case run := <-ended:
			return 0, fmt.Errorf("the run ended before its abort: %w", run.err)
		case <-time.After(500 * time.Millisecond):
		}
		var status struct{ Runs []dispatcher.Progress }
		if json.Unmarshal(m.run(ctx, "status", "--json").output, &status) == nil && len(status.Runs) > 0 {
			waiting = status.Runs[0].Tables
		}
	}
	aborting := m.run(ctx, "run", "--abort")
	if aborting.err != nil {
		return 0, aborting.err
	}
	if run := <-ended; run.code != 3 {
		return 0, fmt.Errorf("the aborted run exited with %d: %w", run.code, run.err)
	}
	return aborting.elapsed, nil
}
