package state

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"time"
)

// batchTime stops a steady stream of writes from putting off their commit.
const batchTime = 20 * time.Millisecond

// writer runs every write on one connection. Writes that arrive during a
// commit share the next one, so the cost of a sync is divided among them.
type writer struct {
	dir        string
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	files      []pinnedFile
	begun      bool // a transaction is open

	requests chan *request
	stopping chan struct{}
	stopped  chan struct{}
	failed   chan struct{}
	failure  error // set before failed is closed
}

type request struct {
	fn   func(*Tx) error
	tx   Tx
	err  error
	done chan struct{}
}

func startWriter(dir string) (*writer, error) {
	db, err := openDatabase(dir, writerSettings)
	if err != nil {
		return nil, err
	}
	w := &writer{
		dir:        dir,
		db:         db,
		statements: map[string]*sql.Stmt{},
		requests:   make(chan *request),
		stopping:   make(chan struct{}),
		stopped:    make(chan struct{}),
		failed:     make(chan struct{}),
	}
	if err := w.connect(context.Background()); err != nil {
		_ = w.release()
		_ = db.Close()
		return nil, err
	}
	go w.loop()
	return w, nil
}

func (w *writer) connect(ctx context.Context) error {
	version, err := readFormat(ctx, w.db)
	if err != nil {
		return err
	}
	w.conn, err = w.db.Conn(ctx)
	if err != nil {
		return err
	}
	if err := w.migrate(ctx, version); err != nil {
		return err
	}
	w.files, err = pinFiles(w.dir)
	return err
}

func (w *writer) stop() error {
	close(w.stopping)
	<-w.stopped
	return errors.Join(w.release(), w.db.Close())
}

// release gives the connection back, if there is one.
func (w *writer) release() error {
	if w.conn == nil {
		return nil
	}
	for _, statement := range w.statements {
		_ = statement.Close()
	}
	return w.conn.Close()
}

func (w *writer) submit(fn func(*Tx) error) error {
	r := &request{fn: fn, tx: Tx{writer: w}, done: make(chan struct{})}
	select {
	case w.requests <- r:
		<-r.done
		return r.err
	case <-w.stopped:
		return ErrClosed
	}
}

func (w *writer) loop() {
	defer close(w.stopped)
	for {
		select {
		case first := <-w.requests:
			batch := w.runBatch(first)
			w.commit()
			for _, r := range batch {
				w.finish(r)
			}
			// Let those just released write again before the next batch forms.
			// Otherwise two writers fall into taking turns, at a sync each.
			runtime.Gosched()
		case <-w.stopping:
			return
		}
	}
}

// runBatch runs r and then whatever else is waiting. It never waits for more.
func (w *writer) runBatch(r *request) (batch []*request) {
	for start := time.Now(); ; {
		w.run(r)
		batch = append(batch, r)
		if time.Since(start) > batchTime {
			return batch
		}
		select {
		case r = <-w.requests:
		default:
			return batch
		}
	}
}

func (w *writer) run(r *request) {
	if w.failure != nil {
		return
	}
	r.err = w.check(r.fn(&r.tx))
	if r.err != nil {
		r.tx.undo()
	} else {
		r.tx.keep()
	}
}

func (w *writer) commit() {
	if !w.begun {
		return
	}
	w.begun = false
	w.control("COMMIT")
	if w.failure != nil {
		// SQLite may have rolled back by itself already.
		_, _ = w.conn.ExecContext(context.Background(), "ROLLBACK")
		return
	}
	w.checkFiles()
}

func (w *writer) checkFiles() {
	for _, file := range w.files {
		w.fail(file.check())
	}
}

func (w *writer) finish(r *request) {
	if w.failure != nil {
		r.err = w.failure
	}
	if r.err == nil {
		for _, hook := range r.tx.afterCommit {
			hook()
		}
	}
	close(r.done)
}

// control runs a statement without which the transaction cannot go on.
func (w *writer) control(query string) {
	statement, err := w.prepare(query)
	if err == nil {
		_, err = statement.Exec()
	}
	w.fail(err)
}

func (w *writer) prepare(query string) (*sql.Stmt, error) {
	if w.failure != nil {
		return nil, w.failure
	}
	if statement := w.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := w.conn.PrepareContext(context.Background(), trimStatement(query))
	if err == nil {
		w.statements[query] = statement
	}
	return statement, w.check(err)
}

// check fails the store if err is a fault of the file, and returns err.
func (w *writer) check(err error) error {
	if isFault(err) {
		w.fail(err)
	}
	return err
}

func (w *writer) fail(err error) {
	if err != nil && w.failure == nil {
		w.failure = explain(w.dir, err)
		close(w.failed)
	}
}
