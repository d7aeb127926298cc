package main

import (
	"context"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"maragu.dev/goqite"
)

// peerPollInterval is the least that River allows. goqite gets the same.
const peerPollInterval = time.Millisecond

type goqiteQueue struct {
	db      *sql.DB
	queue   *goqite.Queue
	stop    context.CancelFunc
	readers sync.WaitGroup
}

// goqiteSchema reads the schema, which goqite ships as a file and not as code.
var goqiteSchema = sync.OnceValue(func() string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	check(err)
	schema, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema_sqlite.sql"))
	check(err)
	return string(schema)
})

func startGoqite(dir string, readers int, on events) queue {
	db := openPeerDatabase(dir)
	_, err := db.Exec(goqiteSchema())
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	q := &goqiteQueue{db: db, stop: stop, queue: goqite.New(goqite.NewOpts{DB: db, Name: "bench", Timeout: time.Hour})}
	for range readers {
		q.readers.Go(func() { q.read(ctx, on) })
	}
	return q
}

func (q *goqiteQueue) read(ctx context.Context, on events) {
	for {
		m, err := q.queue.ReceiveAndWait(ctx, peerPollInterval)
		if ctx.Err() != nil {
			return
		}
		check(err)
		on.started()
		check(q.queue.Delete(context.Background(), m.ID))
		on.acknowledged()
	}
}

func (q *goqiteQueue) send() { check(q.queue.Send(context.Background(), goqite.Message{Body: body})) }

func (q *goqiteQueue) close() {
	q.stop()
	q.readers.Wait()
	check(q.db.Close())
}
