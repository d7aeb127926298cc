package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/maintd/maintd/bench/workload"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/sqlserver"
)

const (
	// speed magnifies real overhead too, so it is no higher.
	speed = 20
	// mostStatements is how many all trials together may send in a real second,
	// on average. Much more, and they would wait for each other's processor time.
	mostStatements = 500
)

// problem is one task on one estate.
type problem struct {
	name, task       string
	world            workload.World
	job              workload.Job
	floor, oneReader float64
}

func newProblem(name, task string, world workload.World) *problem {
	p := &problem{name: name, task: task, world: world, job: world.Job(task)}
	p.floor, p.oneReader = p.job.Bounds()
	return p
}

// pieces counts the statistics and indexes to be worked on, by kind of statement.
func (p *problem) pieces() (kinds map[string]int, total int) {
	kinds = map[string]int{}
	for _, table := range p.job.Tables() {
		for _, s := range table.All() {
			kinds[s.Kind]++
			total++
		}
	}
	return kinds, total
}

// trial is one way to solve a problem, on a server of its own.
type trial struct {
	*problem
	way     string
	readers int
	solve   func(ctx context.Context, dsn string) error
	// seconds are simulated, from the first login to the end of the last statement.
	seconds float64
}

func (p *problem) byMaintd(m maintd, readers int) *trial {
	return &trial{problem: p, way: "maintd", readers: readers, solve: func(ctx context.Context, dsn string) error {
		m, err := m.fresh()
		if err != nil {
			return err
		}
		args := []string{"run", "--dsn", dsn, "--task", p.task, "--readers", fmt.Sprint(readers)}
		if p.task == "update-stats" {
			args = append(args, "--set", "sample=full")
		}
		return m.run(ctx, args...).err
	}}
}

func (p *problem) byBaseline(b workload.Baseline) *trial {
	return &trial{problem: p, way: "a baseline", readers: b.Readers, solve: func(ctx context.Context, dsn string) error {
		db, err := sql.Open("sqlserver", dsn)
		if err != nil {
			return err
		}
		defer db.Close()
		batches := make(chan []workload.Table, len(b.Batches))
		for _, batch := range b.Batches {
			batches <- batch
		}
		close(batches)
		group, ctx := errgroup.WithContext(ctx)
		for range b.Readers {
			group.Go(func() error { return read(ctx, db, batches) })
		}
		return group.Wait()
	}}
}

// read is a baseline's reader: one plain connection that keeps no record.
func read(ctx context.Context, db *sql.DB, batches <-chan []workload.Table) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	prefix := sqlserver.SessionSettings
	for batch := range batches {
		prefix += " USE " + sqlserver.Name(batch[0].Database) + "; "
		for _, table := range batch {
			for _, s := range table.All() {
				if _, err := conn.ExecContext(ctx, prefix+s.SQL); err != nil {
					return fmt.Errorf("%s: %w", s.SQL, err)
				}
				prefix = ""
			}
		}
	}
	return nil
}

// run fails unless the journal shows exactly the problem's work.
func (t *trial) run(ctx context.Context) error {
	server, err := serve(t.world.Estate, simulator.Options{Speed: speed, Rates: t.world.Rates, Noise: t.world.Noise})
	if err != nil {
		return err
	}
	defer server.Close()
	if err := t.solve(ctx, server.DSN()); err != nil {
		return err
	}
	done := map[string]int{}
	for _, e := range worked(server, "end") {
		t.seconds = e.T - server.Events()[0].T
		if done[e.Kind]++; e.Kind == simulator.UpdateStatistics {
			done[e.Kind] += strings.Count(e.SQL, "], [") // it names several
		}
	}
	if want, _ := t.pieces(); !maps.Equal(done, want) {
		return fmt.Errorf("did %v, and not %v", done, want)
	}
	if t.seconds < t.floor {
		return fmt.Errorf("took %.1f s, under the floor of %.1f s", t.seconds, t.floor)
	}
	return nil
}

// soonest is the fewest real seconds that the trial can take.
func (t *trial) soonest() float64 { return max(t.floor, t.oneReader/float64(t.readers)) / speed }

// runAll runs trials side by side, since they mostly sleep. The longest start first.
func runAll(ctx context.Context, trials []*trial) error {
	trials = slices.SortedFunc(slices.Values(trials), func(a, b *trial) int { return cmp.Compare(b.soonest(), a.soonest()) })
	group, ctx := errgroup.WithContext(ctx)
	load := semaphore.NewWeighted(mostStatements)
	for _, t := range trials {
		_, statements := t.pieces()
		weight := min(int64(float64(statements)/t.soonest())+1, mostStatements)
		if err := load.Acquire(ctx, weight); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer load.Release(weight)
			what := fmt.Sprintf("%s %s by %s on %d readers", t.name, t.task, t.way, t.readers)
			if err := t.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			log.Printf("%s: %s the floor", what, times(t.overFloor()))
			return nil
		})
	}
	return group.Wait()
}

func (t *trial) overFloor() float64 { return t.seconds / t.floor }
