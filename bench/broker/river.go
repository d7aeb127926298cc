package main

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

type riverQueue struct {
	db     *sql.DB
	client *river.Client[*sql.Tx]
}

type riverArgs struct{ Body string }

func (riverArgs) Kind() string { return "step" }

func startRiver(dir string, readers int, on events) queue {
	ctx, db, quiet := context.Background(), openPeerDatabase(dir), slog.New(slog.DiscardHandler)
	driver := riversqlite.New(db)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	check(err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	check(err)

	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[riverArgs]) error {
		on.started()
		return nil
	}))
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: peerPollInterval,
		Logger:            quiet,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: readers}},
		Workers:           workers,
	})
	check(err)
	completed, _ := client.SubscribeConfig(&river.SubscribeConfig{ChanSize: 100_000, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	go func() {
		for range completed { // until the client stops
			on.acknowledged()
		}
	}()
	check(client.Start(ctx))
	return &riverQueue{db, client}
}

func (q *riverQueue) send() {
	_, err := q.client.Insert(context.Background(), riverArgs{string(body)}, nil)
	check(err)
}

func (q *riverQueue) close() {
	check(q.client.Stop(context.Background()))
	check(q.db.Close())
}
